// A scatter whose indices are sorted. A thread combines the runs of one chunk of them, in one column.
//
// A chunk's first and last run may go on in its neighbours. They become two entries of a shorter list for the next
// launch, until there is one chunk.

struct Args : Scatter {
  u64 key_bytes;
  u64 order;  // the row of values for each index; without it the values are the sums that the last launch has left
  u64 chunk_len, chunks;
  u64 next_indices, next_sums;
};

INLINE u64 index_at(const Args& args, u64 at) {
  if (args.key_bytes == 1) return array<u8>(args.indices)[at];
  if (args.key_bytes == 2) return array<u16>(args.indices)[at];
  return args.key_bytes == 4 ? array<u32>(args.indices)[at] : array<u64>(args.indices)[at];
}

KERNEL {
  const u64 task = own_thread() / args.inner, column = own_thread() - task * args.inner;
  const u64 outer = task / args.chunks, chunk = task - outer * args.chunks;
  if (outer >= args.outer) return;
  const u64 start = chunk * args.chunk_len, end = min(start + args.chunk_len, args.count);
  const u64 values = outer * args.count * args.inner + column;
  Bits* const target = array<Bits>(args.target) + outer * args.len * args.inner + column;
  const auto hand_on = [&](u32 entry, u64 index, Sum sum) {
    array<Sum>(args.next_sums)[(2 * task + entry) * args.inner + column] = sum;
    if (outer == 0 && column == 0) array<u64>(args.next_indices)[2 * chunk + entry] = index;
  };
  u64 current = index_at(args, start);
  Sum sum = nothing();
  bool is_first = args.chunks > 1;
  ROLLED for (u64 first = start; first < end; first += UNROLL) {
    u64 index[UNROLL], row[UNROLL];
    Sum terms[UNROLL];
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      const u64 at = min(first + u, end - 1);
      index[u] = index_at(args, at), row[u] = args.order != 0 ? array<i64>(args.order)[at] : at;
    }
    if (args.order != 0) {
      Bits bits[UNROLL];
      UNROLLED for (int u = 0; u < UNROLL; u++) bits[u] = args.value(values + row[u] * args.inner);
      UNROLLED for (int u = 0; u < UNROLL; u++) terms[u] = term(bits[u]);
    } else {
      UNROLLED for (int u = 0; u < UNROLL; u++) terms[u] = array<Sum>(args.values)[values + row[u] * args.inner];
    }
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      if (first + u >= end) break;
      if (index[u] != current) {
        if (is_first) hand_on(0, current, sum);
        else apply(target + current * args.inner, sum);
        current = index[u], sum = nothing(), is_first = false;
      }
      sum = combined(sum, terms[u]);
    }
  }
  if (args.chunks == 1) return apply(target + current * args.inner, sum);
  if (is_first) hand_on(0, current, nothing());
  hand_on(1, current, sum);
}
