// An elementwise loop over contiguous, aligned operands and constants.
// A thread takes UNROLL packs of WIDTH elements. If elements are left over, one more block takes those.

struct Args {
  u64 len;
  Uniforms uniforms;
  u64 constants;          // a bit for each operand that is a value, repeated to fill its word
  u64 operand[OPERANDS];
};

KERNEL {
  const u64 packs = args.len / WIDTH, start = (u64)blockIdx.x * UNROLL * blockDim.x;
  if (start >= packs) {
    const u64 index = packs * WIDTH + threadIdx.x;
    if (index >= args.len) return;
    In in;
#define X(field, at, D) \
    in.field = IS_CONSTANT(at) ? D::value(args.operand[at]) : load<D>(args.operand[at] + index * sizeof(D::Bits));
    EACH_INPUT(X)
#undef X
    const Out out = formula(in, args.uniforms);
#define X(field, at, D) store<D>(args.operand[at] + index * sizeof(D::Bits), out.field);
    EACH_OUTPUT(X)
#undef X
    return;
  }

  const u64 first = start + threadIdx.x;
  const int room = (int)min(packs - start, (u64)UNROLL * BLOCK) - threadIdx.x, gap = blockDim.x;
#define X(field, at, D)                                                                                             \
  Pack<D, WIDTH> field[UNROLL];                                                                                     \
  UNROLLED for (int u = 0; u < UNROLL; u++) {                                                                       \
    if (IS_CONSTANT(at)) field[u].fill(args.operand[at]);                                                           \
    else if (u * gap < room) field[u] = (global<Pack<D, WIDTH>>(args.operand[at]) + first)[u * gap];                \
  }
  EACH_INPUT(X)
#undef X

  UNROLLED for (int u = 0; u < UNROLL; u++) {
    if (u * gap >= room) return;
#define X(field, at, D) Pack<D, WIDTH> result_##field;
    EACH_OUTPUT(X)
#undef X
    UNROLLED for (int i = 0; i < WIDTH; i++) {
      In in;
#define X(field, at, D) in.field = field[u].get(i);
      EACH_INPUT(X)
#undef X
      const Out out = formula(in, args.uniforms);
#define X(field, at, D) result_##field.set(i, out.field);
      EACH_OUTPUT(X)
#undef X
    }
#define X(field, at, D) (global<Pack<D, WIDTH>>(args.operand[at]) + first)[u * gap] = result_##field;
    EACH_OUTPUT(X)
#undef X
  }
}
