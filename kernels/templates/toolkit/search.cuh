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
  u64 start = 0;
  ROLLED for (u64 left = args.len; left > 0;) {
    const Bits other = args.order.key(sorted[start + left / 2]);
    const bool is_below = other < key || (args.counts_equal && other == key);
    start += is_below ? left / 2 + 1 : 0, left = (left - is_below) / 2;
  }
  array<i64>(args.output)[own] = start;
}
