#!/usr/bin/env bash
# Runs the GPU tests of some test binaries under compute-sanitizer, several at once, with a line for each as it ends.
#
# Usage: scripts/sanitize.sh memcheck|initcheck|racecheck LOG_FOLDER TEST_BINARY...
# A test is not run again if its log in that folder is clean and newer than its binary. JOBS sets how many run at once.
set -euo pipefail
export tool=$1 logs=$2 ND_SANITIZER=$1 ND_REQUIRE_CUDA=1 ND_THREADS=2
shift 2
mkdir -p "$logs"

# These repeat a few launches tens of thousands of times, which a sanitizer takes many minutes for.
skipped='^cuda$|periods_that_seldom_meet'
# These use no GPU.
skipped+='|::cpu$|no_name_reaches_the_cuda_source'
# On Hopper both tools misjudge large f16 products of cuBLAS, in PyTorch too: racecheck crashes, and initcheck misses the stores.
[ "$tool" = memcheck ] || skipped+='|large_odd_products'

run_test() {
  local log options=()
  # Only our own kernels: racecheck takes minutes for a test that calls cuSOLVER.
  # Unless each launch is awaited, it loses track of those from several threads.
  [ "$tool" != racecheck ] || options=(--kernel-name kne=run --force-synchronization-limit 1)
  log=$logs/$tool.$(basename "$1").$2
  if ! { [ "$log" -nt "$1" ] && grep -qx clean "$log"; }; then
    compute-sanitizer --tool "$tool" "${options[@]}" --report-api-errors no --error-exitcode 1 \
      "$1" --exact "$2" >"$log" 2>&1 || { echo "FAILED $log" && return 1; }
    echo clean >>"$log"
  fi
  echo "clean $2 (${SECONDS} s) under $tool"
}
export -f run_test

jobs=()
for binary; do
  all=$("$binary" --list | sort)
  for name in $(comm -23 - <("$binary" --list --ignored | sort) <<<"$all" | sed -nE 's/^(.*(cuda|gpu).*): test$/\1/p'); do
    [[ $name =~ $skipped ]] || jobs+=("$binary" "$name")
  done
done
[ "${#jobs[@]}" -gt 0 ] || { echo "these binaries have no GPU test" >&2 && exit 1; }
printf '%s\0' "${jobs[@]}" | xargs --null --max-procs "${JOBS:-12}" --max-args 2 bash -c 'run_test "$@"' _
echo "$((${#jobs[@]} / 2)) tests are clean under $tool"
