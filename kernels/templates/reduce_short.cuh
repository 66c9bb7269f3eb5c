// A reduction of a few evenly spaced items. A thread works on UNROLL results at once, so that its loads overlap.
//
// Offset 0 is the output's in `kept`, and the position's in `stride`.

struct Args {
  i64 start[OPERANDS], stride[OPERANDS];
  i64 len;
  f64 parameter;
  Space<OPERANDS> kept;
};

KERNEL {
  const u32 first = blockIdx.x * UNROLL * blockDim.x + threadIdx.x;
  if (first >= args.kept.size) return;
  i64 offset[UNROLL][OPERANDS];
  State state[UNROLL];
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    UNROLLED for (int i = 0; i < OPERANDS; i++) offset[u][i] = args.start[i];
    args.kept.locate(min(first + u * blockDim.x, args.kept.size - 1), offset[u]);
    state[u] = identity();
  }

  int item = 0;
  ROLLED for (; item + 4 <= (int)args.len; item += 4) {
    In in[UNROLL][4];
#define X(field, at, D)                                                                           \
    UNROLLED for (int u = 0; u < UNROLL; u++) {                                                   \
      UNROLLED for (int i = 0; i < 4; i++, offset[u][at] += args.stride[at])                      \
        in[u][i].field = load<D>(offset[u][at]);                                                  \
    }
    EACH_INPUT(X)
#undef X
    UNROLLED for (int u = 0; u < UNROLL; u++)
      step4(state[u], in[u][0], in[u][1], in[u][2], in[u][3], item * args.stride[0], args.stride[0]);
  }
  ROLLED for (; item < (int)args.len; item++) {
    In in[UNROLL];
#define X(field, at, D) \
    UNROLLED for (int u = 0; u < UNROLL; u++) in[u].field = load<D>(offset[u][at]), offset[u][at] += args.stride[at];
    EACH_INPUT(X)
#undef X
    UNROLLED for (int u = 0; u < UNROLL; u++) step(state[u], in[u], item * args.stride[0]);
  }

  UNROLLED for (int u = 0; u < UNROLL; u++) {
    if (first + u * blockDim.x < args.kept.size)
      store<Operand0>(offset[u][0], finish(state[u], args.len, args.parameter).v0);
  }
}
