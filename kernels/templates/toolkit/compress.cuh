// Copies the elements that a mask picks, or with VARIANT 1 writes their positions. A block has one tile.

struct Args {
  u64 output, source, mask, len;
  u64 ticket, entries;
};

KERNEL {
  const u32 tile = gridDim.x > 1 ? draw_ticket(args.ticket) : 0;
  const u64 first = (u64)tile * (BLOCK * UNROLL) + own_warp() * (32 * UNROLL) + own_lane();
  const int room = min((i64)(args.len - first), (i64)(32 * UNROLL));
  u8 picks[UNROLL];
  Bits element[UNROLL];
  UNROLLED for (int u = 0; u < UNROLL; u++) picks[u] = 32 * u < room ? (array<u8>(args.mask) + first)[32 * u] : 0;
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    if (VARIANT == 1) element[u] = first + 32 * u;
    else if (32 * u < room) element[u] = (array<Bits>(args.source) + first)[32 * u];
  }
  u32 own = 0, count = 0;
  UNROLLED for (int u = 0; u < UNROLL; u++) own |= picks[u] << u, count += __popc(__ballot_sync(~0u, picks[u]));
  Bits* const output = array<Bits>(args.output) + before_warp(count, array<Marked>(args.entries), tile, gridDim.x);
  u32 next = 0;
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    const u32 picked = __ballot_sync(~0u, own >> u & 1);
    if (own >> u & 1) output[next + __popc(picked & lower_lanes())] = element[u];
    next += __popc(picked);
  }
}
