// Events along the rows that have fired. A warp of the first blocks looks at `share` rows, and sends each that has. A
// thread of the others moves a sum that is due out of the ring.

struct Args : Sparse {
  u64 fired, sums, due, arrived, blank;
  u64 len, targets, share, sending_blocks;
};

KERNEL {
  u64 *const sums = array<u64>(args.sums), *const arrived = array<u64>(args.arrived);
  const u64 due = *array<u64>(args.due);
  if (blockIdx.x >= args.sending_blocks) {
    const u64 target = own_thread() - args.sending_blocks * BLOCK;
    if (target >= args.targets) return;
    const u64 sum = sums[due + target];
    array<u64>(args.blank)[target] = 0;
    if (sum != 0) atomicAdd(arrived + target, sum), sums[due + target] = 0;
    return;
  }
  const u64 row = own_thread() / 32 * args.share + own_lane();
  // Asking for all rows' entries at once spares those that have fired a trip to memory.
  const bool exists = own_lane() < args.share && row < args.rows;
  const i64 own_start = exists ? args.start(row) : 0, own_end = exists ? args.start(row + 1) : 0;
  ROLLED for (u32 left = __ballot_sync(~0u, exists && array<u8>(args.fired)[row]); left != 0; left &= left - 1) {
    const i64 start = of_lane(own_start, __ffs(left) - 1), end = of_lane(own_end, __ffs(left) - 1);
    ROLLED for (i64 first = start + own_lane(); first < end; first += UNROLL * 32) {
      u32 column[UNROLL];
      Value value[UNROLL];
      UNROLLED for (int u = 0; u < UNROLL; u++) {
        if (first + u * 32 < end) column[u] = args.column(first + u * 32), value[u] = args.value(first + u * 32);
      }
      UNROLLED for (int u = 0; u < UNROLL; u++) {
        if (first + u * 32 >= end) break;
        const u64 place = due + column[u];
        u64* const sum = column[u] < args.targets ? arrived + column[u] : sums + (place < args.len ? place : place - args.len);
        atomicAdd(sum, (i64)value[u]);
      }
    }
  }
}
