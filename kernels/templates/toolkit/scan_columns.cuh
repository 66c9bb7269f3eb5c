// A scan with a thread for each part of a line. If there are several, a launch before has left their totals.

struct Args {
  u64 output, input;
  u64 lines, len, inner;
  u64 part_len, totals, only_totals;
};

KERNEL {
  const u64 line = own_thread(), first = blockIdx.y * args.part_len, stride = args.inner * sizeof(Bits);
  if (line >= args.lines) return;
  State* const totals = array<State>(args.totals) + line;
  State state = identity();
  _Pragma("unroll 4") for (u32 part = 0; !args.only_totals && part < blockIdx.y; part++) merge(state, totals[part * args.lines]);
  u64 offset = (line / args.inner * args.len + first) * stride + line % args.inner * sizeof(Bits);
  ROLLED for (i64 left = min(args.part_len, args.len - first); left > 0; left -= UNROLL, offset += UNROLL * stride) {
    Element::Value item[UNROLL];
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      if (u < left) item[u] = load<Element>(args.input + offset + u * stride);
    }
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      if (u >= left) break;
      step(state, {item[u]}, 0);
      if (!args.only_totals) store<Element>(args.output + offset + u * stride, finish(state, 0, 0).v0);
    }
  }
  if (args.only_totals) totals[blockIdx.y * args.lines] = state;
}
