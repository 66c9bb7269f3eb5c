// Copies units of VARIANT elements from computed positions. The offsets are the output's, the source's and the index's.

struct Args {
  i64 start[3];
  u64 len;
  i64 stride;
  u64 flags;
  Space<3> space;
};

KERNEL {
  typedef Pack<Element, VARIANT> Unit;
  i64 offset[UNROLL][3];
  u64 index[UNROLL];
  Unit unit[UNROLL];
  const u32 first = blockIdx.x * (BLOCK * UNROLL) + threadIdx.x;
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    UNROLLED for (int i = 0; i < 3; i++) offset[u][i] = args.start[i];
    args.space.locate(min(first + u * BLOCK, args.space.size - 1), offset[u]);
    index[u] = *global<i64>(offset[u][2]);
  }
  bool is_outside = false;
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    const u64 at = from_start(index[u], args.len);
    is_outside |= at >= args.len;
    unit[u] = *global<Unit>(offset[u][1] + (at < args.len ? at : 0) * args.stride);
  }
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    if (first + u * BLOCK < args.space.size) *global<Unit>(offset[u][0]) = unit[u];
  }
  if (is_outside) report(args.flags, INDEX_OUT_OF_RANGE);
}
