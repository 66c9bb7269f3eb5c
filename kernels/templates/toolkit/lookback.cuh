// The prefix of a tile in a scan that reads its input once. It needs `State`, `identity` and `merge`.
//
// Each tile publishes its total, the last of 32 that of those, the last of 1024 that of 32 of those, and so on. A prefix
// is made of the totals before the tile at each level, so its bits do not depend on timing.

// A word of a state, beside a mark that it has been written. One store has both, so nothing needs a fence.
typedef u64 Marked;
enum { STATE_WORDS = Words<State>::COUNT };

INLINE void publish(Marked* level, u32 entry, State state) {
  const Words<State> words = {state};
  UNROLLED for (int i = 0; i < STATE_WORDS; i++) {
    if (own_lane() == i) ((volatile Marked*)level)[(u64)entry * STATE_WORDS + i] = 1ull << 32 | words.word[i];
  }
}

// The total of the entries before this one in its group of 32.
INLINE State siblings(const Marked* level, u32 entry) {
  Words<State> words = {identity()};
  const volatile Marked* const own = level + (u64)(entry / 32 * 32 + own_lane()) * STATE_WORDS;
  ROLLED for (bool is_missing = own_lane() < entry % 32; is_missing;) {
    is_missing = false;
    UNROLLED for (int i = 0; i < STATE_WORDS; i++) {
      const Marked marked = own[i];
      words.word[i] = marked, is_missing |= marked >> 32 == 0;
    }
  }
  __syncwarp();
  State total = words.value;
  ROLLED for (int gap = 1; gap < 32; gap *= 2) merge(total, of_lane(total, own_lane() ^ gap));
  return of_lane(total, 0);
}

// The state before this warp's part of a tile, given that part's own. `entries` are zeros, 2 * `tiles` states of them.
INLINE State before_warp(State own, Marked* entries, u32 tile, u32 tiles) {
  __shared__ State parts[WARPS], levels[WARPS];
  if (own_lane() == 0) parts[own_warp()] = own;
  __syncthreads();
  State before = identity();
  if (tiles > 1) {
    // The last warp publishes, and each other one gathers a level.
    const bool publishes = own_warp() == WARPS - 1;
    State total = identity();
    ROLLED for (int warp = 0; publishes && warp < WARPS; warp++) merge(total, parts[warp]);
    ROLLED for (u32 level = 0, entry = tile, count = tiles; count > 1; level++) {
      if (publishes) publish(entries, entry, total);
      if (publishes && entry % 32 != 31) break;
      if (publishes || level == own_warp()) {
        State earlier = siblings(entries, entry);
        merge(earlier, total);
        total = earlier;
      }
      entries += (u64)count * STATE_WORDS, entry /= 32, count = (count + 31) / 32;
    }
    if (own_lane() == 0) levels[own_warp()] = total;
    __syncthreads();
    ROLLED for (int level = (31 - __clz(tiles - 1)) / 5; level >= 0; level--) merge(before, levels[level]);
  }
  ROLLED for (int warp = 0; warp < own_warp(); warp++) merge(before, parts[warp]);
  return before;
}
