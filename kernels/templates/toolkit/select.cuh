// The first `keep` in order, at most 32, of each segment of each row. A warp holds its best so far, one in each lane.

struct Args {
  u64 input, values, positions;
  u64 origins;  // the position that each element stands for, if not its own
  u64 rows, len, segments, keep;
  Order order;
};

KERNEL {
  const u64 task = own_thread() / 32, row = task / args.segments, segment = task % args.segments;
  if (row >= args.rows) return;
  const u64 start = args.len / args.segments * segment;
  const u32 len = segment + 1 == args.segments ? args.len - start : args.len / args.segments;
  const Bits* const input = array<Bits>(args.input) + row * args.len + start;
  Ranked best = Ranked::last(), worst = best;
  ROLLED for (u32 first = 0; first < len; first += 32 * UNROLL) {
    Bits element[UNROLL];
    UNROLLED for (int u = 0; u < UNROLL; u++) element[u] = input[min(first + 32 * u + own_lane(), len - 1)];
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      const Ranked own = {args.order.key(element[u]), first + 32 * u + own_lane()};
      ROLLED for (u32 better = __ballot_sync(~0u, own.at < len && own < worst); better != 0;) {
        const Ranked next = of_lane(own, __ffs(better) - 1), above = of_lane(best, own_lane() - 1);
        if (next < best) best = own_lane() > 0 && next < above ? above : next;
        worst = of_lane(best, args.keep - 1);
        better &= better - 1 & __ballot_sync(~0u, own < worst);
      }
    }
  }
  if (own_lane() >= args.keep) return;
  const u64 place = task * args.keep + own_lane(), at = start + best.at;
  if (args.values != 0) array<Bits>(args.values)[place] = input[best.at];
  if (args.positions != 0) array<i64>(args.positions)[place] = args.origins != 0 ? array<i64>(args.origins)[row * args.len + at] : at;
}
