// One pass of a radix sort, by one byte of the keys. With VARIANT 1 the elements' positions move with them.
//
// A block sorts a tile, and has a thread for each value of the byte. That learns how many the tiles before have by
// looking back, as in Adinets and Merrill's Onesweep.

struct Args {
  u64 input, origins;  // without origins, an element's position is its own
  u64 values, positions;
  u64 len, keep;
  u32 tiles, pass;
  u64 ticket, counts, progress;
  Order order;
};

// An entry of `progress` is a count, and above that what it is of: of one tile in pass p if it is 2p + 1, of all tiles
// up to that one if it is 2p + 2.
enum : u64 { TILE = BLOCK * UNROLL, MARK_SHIFT = 56, COUNT_MASK = (1ull << MARK_SHIFT) - 1 };

// The sum over the threads before this one.
template <class T> INLINE T sum_before(T own) {
  __shared__ T totals[WARPS];
  T sum = own;
  UNROLLED for (u32 gap = 1; gap < 32; gap *= 2) {
    const T earlier = of_lane(sum, own_lane() - gap);
    if (own_lane() >= gap) sum += earlier;
  }
  if (own_lane() == 31) totals[own_warp()] = sum;
  __syncthreads();
  UNROLLED for (int warp = 0; warp < WARPS - 1; warp++) sum += warp < own_warp() ? totals[warp] : 0;
  return sum - own;
}

KERNEL {
  static_assert(BLOCK == 256, "there is a thread for each value of a byte");
  __shared__ u32 counts[WARPS][BLOCK];
  __shared__ u64 shifts[BLOCK];
  __shared__ union {
    u32 lanes[WARPS][BLOCK];  // those that have each digit
    Bits elements[TILE];
    i64 positions[VARIANT == 1 ? TILE : 1];
  } sorted;
  UNROLLED for (int warp = 0; warp < WARPS; warp++) counts[warp][threadIdx.x] = sorted.lanes[warp][threadIdx.x] = 0;
  const u32 ticket = draw_ticket(args.ticket), row = ticket / args.tiles, tile = ticket % args.tiles;
  const u64 start = (u64)tile * TILE, source = row * args.len + start;
  const u32 len = min(args.len - start, (u64)TILE), first = own_warp() * (32 * UNROLL) + own_lane();
  const auto digit_of = [&](Bits element) { return (u32)(args.order.key(element) >> 8 * args.pass) & 255; };

  const Bits* const input = array<Bits>(args.input) + source;
  Bits element[UNROLL];
  UNROLLED for (int u = 0; u < UNROLL; u++) element[u] = input[min(first + 32 * u, len - 1)];
  const u64 in_row = array<u64>(args.counts)[((u64)row * sizeof(Bits) + args.pass) * BLOCK + threadIdx.x];
  // The digit, and above it the rank among the warp's elements with that digit. What lies past the end sorts last.
  u32 place[UNROLL];
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    const u32 digit = first + 32 * u < len ? digit_of(element[u]) : 255;
    u32 &lanes = sorted.lanes[own_warp()][digit], &seen = counts[own_warp()][digit];
    atomicOr(&lanes, 1u << own_lane());
    __syncwarp();
    const u32 same = lanes, rank = seen + __popc(same & lower_lanes());
    __syncwarp();
    if (same >> own_lane() == 1) seen = rank + 1, lanes = 0;
    __syncwarp();
    place[u] = rank << 8 | digit;
  }
  __syncthreads();

  u32 count = 0;
  UNROLLED for (int warp = 0; warp < WARPS; warp++) count += counts[warp][threadIdx.x];
  volatile u64* const progress = array<u64>(args.progress) + (u64)ticket * BLOCK + threadIdx.x;
  const u64 partial = (u64)(2 * args.pass + 1) << MARK_SHIFT, whole = (u64)(2 * args.pass + 2) << MARK_SHIFT;
  *progress = (tile == 0 ? whole : partial) | count;
  const u32 in_tile = sum_before(count);
  const u64 before_digit = sum_before(in_row);
  UNROLLED for (u32 warp = 0, next = in_tile; warp < WARPS; warp++) {
    const u32 own = counts[warp][threadIdx.x];
    counts[warp][threadIdx.x] = next, next += own;
  }
  __syncthreads();
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    place[u] = counts[own_warp()][place[u] & 255] + (place[u] >> 8);
    sorted.elements[place[u]] = element[u];
  }

  u64 before_tile = 0;
  const volatile u64* earlier = progress - BLOCK;
  ROLLED for (u64 entry = tile == 0 ? whole : 0; entry < whole;) {
    entry = *earlier;
    if (entry >= partial) before_tile += entry & COUNT_MASK, earlier -= BLOCK;
  }
  *progress = whole | before_tile + count;
  shifts[threadIdx.x] = before_digit + before_tile - in_tile;
  __syncthreads();

  u8* const digits = (u8*)counts;
  _Pragma("unroll 4") for (u32 at = threadIdx.x; at < len; at += BLOCK) {
    const Bits own = sorted.elements[at];
    const u32 digit = digit_of(own);
    const u64 to = shifts[digit] + at;
    if (VARIANT == 1) digits[at] = digit;
    if (to < args.keep && args.values != 0) array<Bits>(args.values)[row * args.keep + to] = own;
  }
  if (VARIANT == 0) return;
  __syncthreads();
  if (args.origins != 0) {
    const i64* const origins = array<i64>(args.origins) + source;
    UNROLLED for (int u = 0; u < UNROLL; u++) sorted.positions[place[u]] = origins[min(first + 32 * u, len - 1)];
  } else {
    UNROLLED for (int u = 0; u < UNROLL; u++) sorted.positions[place[u]] = start + first + 32 * u;
  }
  __syncthreads();
  _Pragma("unroll 4") for (u32 at = threadIdx.x; at < len; at += BLOCK) {
    const u64 to = shifts[digits[at]] + at;
    if (to < args.keep) array<i64>(args.positions)[row * args.keep + to] = sorted.positions[at];
  }
}
