// Random numbers. A thread takes `rounds` groups of WIDTH neighbouring elements, which share a block of Philox and one
// store. Unless VARIED, all parameters are constants, and what follows from them is computed once for a thread.

struct Args {
  u64 len, rounds, seed, draw, flags;
  u64 is_stored;  // whether `seed` and `draw` are the addresses of those
  u64 constants;  // a bit for each operand that is a value, not an address
  u64 operand[OPERANDS];
};

KERNEL {
  const u64 seed = args.is_stored ? *global<u64>(args.seed) : args.seed;
  const u64 draw = args.is_stored ? *global<u64>(args.draw) : args.draw;
  u64 number = (u64)blockIdx.x * (blockDim.x * (u32)args.rounds) + threadIdx.x;
  ROLLED for (u32 left = args.rounds; left > 0; left--, number += blockDim.x) {
    const u64 first = number * WIDTH;
    if (first >= args.len) return;
    const Raws raws = group(seed, draw, number);
    const Raw raw[] = {raws.v0, raws.v1, raws.v2, raws.v3};
    Pack<Operand0, WIDTH> pack;
    UNROLLED for (int i = 0; i < WIDTH; i++) {
      In in;
      // Past the end, the last element's parameters stand in.
#define X(field, at, D)                                                                              \
      in.field = !VARIED || IS_CONSTANT(at) ? D::value(args.operand[at])                             \
                                            : load<D>(args.operand[at] + min(first + i, args.len - 1) * sizeof(D::Bits));
      EACH_INPUT(X)
#undef X
      pack.set(i, element(seed, draw, first + i, raw[i], in, args.flags).v0);
    }
    if (first + WIDTH <= args.len) {
      global<Pack<Operand0, WIDTH>>(args.operand[0])[number] = pack;
    } else {
      UNROLLED for (int i = 0; i < WIDTH - 1; i++) {
        if (first + i < args.len) store<Operand0>(args.operand[0] + (first + i) * sizeof(Operand0::Bits), pack.get(i));
      }
    }
  }
}
