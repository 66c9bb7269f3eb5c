// A sparse matrix times a dense one. A team of neighbouring lanes has a row and 2^across of the dense columns, and
// 2^along lanes take turns at the row's entries for each of those.

struct Args : Sparse {
  u64 dense, output, width, parts;  // a row has `parts` teams
  u32 across, along;
};

KERNEL {
  const u64 team = own_thread() >> (args.across + args.along), row = args.parts == 1 ? team : team / args.parts;
  const u32 turns = 1u << args.along, turn = threadIdx.x >> args.across & turns - 1;
  const u64 column = (team - row * args.parts << args.across) + (threadIdx.x & (1u << args.across) - 1);
  const bool exists = row < args.rows && column < args.width;
  const i64 end = exists ? args.start(row + 1) : 0;
  const Value* const dense = array<Value>(args.dense) + column;
  f64 sum = 0;
  ROLLED for (i64 first = exists ? args.start(row) + turn : 0; first < end; first += UNROLL * turns) {
    Value value[UNROLL], factor[UNROLL];
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      const i64 entry = first + u * turns;
      value[u] = entry < end ? args.value(entry) : 0;
      factor[u] = entry < end ? __ldg(dense + args.column(entry) * args.width) : 0;
    }
    UNROLLED for (int u = 0; u < UNROLL; u++) sum = __dadd_rn(sum, __dmul_rn(value[u], factor[u]));
  }
  ROLLED for (u32 gap = turns / 2; gap > 0; gap /= 2) sum = __dadd_rn(sum, of_lane(sum, own_lane() ^ gap << args.across));
  if (exists && turn == 0) array<Value>(args.output)[row * args.width + column] = sum;
}
