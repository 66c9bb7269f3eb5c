// Adds integers, whose order does not matter. A block adds up a small target in shared memory first.

struct Args : Scatter {};

KERNEL {
  __shared__ Bits sums[BLOCK * UNROLL];
  Bits* const target = array<Bits>(args.target);
  const u64 size = args.outer * args.len * args.inner, total = args.outer * args.count * args.inner;
  const bool is_small = size <= BLOCK * UNROLL;
  ROLLED for (u32 at = threadIdx.x; is_small && at < size; at += BLOCK) sums[at] = 0;
  __syncthreads();
  ROLLED for (u64 own = own_thread(); own < total; own += (u64)gridDim.x * BLOCK) {
    const u64 row = args.inner == 1 ? own : own / args.inner, outer = row < args.count ? 0 : row / args.count;
    const u64 index = from_start(array<i64>(args.indices)[row - outer * args.count], args.len);
    const u64 at = (outer * args.len + index - row) * args.inner + own;
    const Bits value = args.value(own);
    if (index >= args.len) report(args.flags, INDEX_OUT_OF_RANGE);
    else if (is_small) add_shared(sums + at, value);
    else atomicAdd(target + at, value);
  }
  __syncthreads();
  ROLLED for (u32 at = threadIdx.x; is_small && at < size; at += BLOCK) {
    if (sums[at] != 0) atomicAdd(target + at, sums[at]);
  }
}
