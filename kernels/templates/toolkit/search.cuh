// A binary search in each thread.

struct Args {
  u64 output, sorted, values;
  u64 len, count, per_row, counts_equal;
  Order order;
};

KERNEL {
  const u64 own = own_thread();
  if (own >= args.count) return;
  const Bits* const sorted = array<Bits>(args.sorted) + (own < args.per_row ? 0 : own / args.per_row * args.len);
  const Bits key = args.order.key(array<Bits>(args.values)[own]);
  // The place is from `start` to `start + left`. All threads have the same `left`, so a warp computes that once.
  const Bits* start = sorted;
  ROLLED for (u64 left = args.len; left > 0; left /= 2) {
    const Bits* const middle = start + (left - left / 2);
    const Bits other = args.order.key(middle[-1]);
    start = (other < key) | ((args.counts_equal != 0) & (other == key)) ? middle : start;
  }
  array<i64>(args.output)[own] = start - sorted;
}
