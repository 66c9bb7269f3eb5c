#!/usr/bin/env bash
# Runs the GPU tests of some test binaries under compute-sanitizer, several at once, with a line for each as it ends.
#
# Usage: scripts/sanitize.sh memcheck|initcheck|racecheck LOG_FOLDER TEST_BINARY...
# A test whose log in that folder is clean is not run again. JOBS sets how many run at once.
set -euo pipefail
export tool=$1 logs=$2 ND_REQUIRE_CUDA=1 ND_THREADS=2
shift 2
mkdir -p "$logs"

# These repeat a few launches tens of thousands of times, which a sanitizer takes many minutes for.
repetitive='^cuda$|periods_that_seldom_meet|a_kernel_on_many_small_arrays|a_huge_expression'

run_test() {
  local log
  log=$logs/$tool.$(basename "$1").$2
  if ! grep -qsx clean "$log"; then
    compute-sanitizer --tool "$tool" --report-api-errors no --error-exitcode 1 "$1" --exact "$2" >"$log" 2>&1 ||
      { echo "FAILED $log" && return 1; }
    echo clean >>"$log"
  fi
  echo "clean $2 (${SECONDS} s)"
}
export -f run_test

for binary; do
  comm -23 <("$binary" --list | sort) <("$binary" --list --ignored | sort) |
    sed -nE 's/^(.*(cuda|gpu).*): test$/\1/p' | grep -vE "$repetitive" | sed "s|^|$binary |" || true
done | xargs --max-procs "${JOBS:-12}" --max-args 2 --no-run-if-empty bash -c 'run_test "$@"' _
