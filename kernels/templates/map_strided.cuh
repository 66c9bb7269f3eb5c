// An elementwise loop over any strides. A thread finds its place once, and takes up to UNROLL evenly spaced elements.
// The host shapes the space of threads so that warps coalesce. It may overshoot two axes, so two more offsets count
// down the room that is left on those. It may also start before the second, so that warps store whole lines.

enum { ROOM = OPERANDS, SIDE_ROOM, OFFSETS };

struct Args {
  Uniforms uniforms;
  u64 constants;  // a bit for each operand that is a value, not an address
  u64 side;       // the length of that second axis
  i64 start[OFFSETS], step[OFFSETS];
  Space<OFFSETS> threads;
};

KERNEL {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= args.threads.size) return;
  i64 offset[OFFSETS];
  UNROLLED for (int i = 0; i < OFFSETS; i++) offset[i] = args.start[i];
  args.threads.locate(thread, offset);
  if ((u64)(offset[SIDE_ROOM] - 1) >= args.side) return;
  int count = UNROLL;
  if (offset[ROOM] + (UNROLL - 1) * args.step[ROOM] <= 0) {
    ROLLED for (count = 0; offset[ROOM] > 0; count++) offset[ROOM] += args.step[ROOM];
  }

#define X(field, at, D)                                                             \
  D::Bits field[UNROLL];                                                            \
  UNROLLED for (int u = 0; u < UNROLL; u++, offset[at] += args.step[at]) {          \
    if (IS_CONSTANT(at)) field[u] = args.start[at];                                 \
    else if (u < count) field[u] = *global<D::Bits>(offset[at]);                    \
  }
  EACH_INPUT(X)
#undef X

  UNROLLED for (int u = 0; u < UNROLL; u++) {
    if (u >= count) return;
    In in;
#define X(field, at, D) in.field = D::value(field[u]);
    EACH_INPUT(X)
#undef X
    const Out out = formula(in, args.uniforms);
#define X(field, at, D) store<D>(offset[at], out.field), offset[at] += args.step[at];
    EACH_OUTPUT(X)
#undef X
  }
}
