// A scatter of at most BLOCK * UNROLL indices, all of which the thread of each element of the target looks at.

struct Args : Scatter {};

KERNEL {
  __shared__ u32 indices[BLOCK * UNROLL];
  ROLLED for (u32 at = threadIdx.x; at < args.count; at += BLOCK) {
    const u64 index = from_start(array<i64>(args.indices)[at], args.len);
    if (index >= args.len) report(args.flags, INDEX_OUT_OF_RANGE);
    indices[at] = index;
  }
  __syncthreads();
  const u32 own = own_thread(), inner = args.inner, len = args.len, count = args.count;
  if (own >= args.outer * len * inner) return;
  const u32 index = own / inner % len;
  const u64 first = own / inner / len * args.count * inner + own % inner;
  Sum sum = nothing();
  bool is_hit = false;
  ROLLED for (u32 start = 0; start < count; start += 32) {
    u32 hits = 0;
    UNROLLED for (u32 at = 0; at < 32; at++) hits |= (u32)(start + at < count && indices[start + at] == index) << at;
    is_hit |= hits != 0;
    ROLLED for (; hits != 0; hits &= hits - 1) sum = combined(sum, term(args.value(first + (u64)(start + __ffs(hits) - 1) * inner)));
  }
  if (is_hit) apply(array<Bits>(args.target) + own, sum);
}
