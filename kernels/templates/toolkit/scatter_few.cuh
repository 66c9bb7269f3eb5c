// A scatter with a thread for each COLUMNS elements of a row of the target, and each span of indices. A block takes a
// chunk of its span at a time, and marks which of those indices name each of its rows. If many name one row, the block
// adds them in teams. The last block to arrive adds up the spans' sums in order.

struct Args : Scatter {
  u64 initial;
  u64 span, chunk;  // a chunk is whole groups of 1024 indices, and at most BLOCK of those for all rows of a block
  u64 sums, tickets;
};

extern "C" __global__ __launch_bounds__(BLOCK, 4) void run(const __grid_constant__ Args args) {
  enum { AT_ONCE = COLUMNS == 1 ? 8 : sizeof(Bits) < 8 ? 4 : 2, SPANS = COLUMNS > 1 ? 4 : 22, CROWD = 32 * AT_ONCE };
  // For each row, a bit for each index, and a bit for each word of those that is not zero.
  __shared__ u32 marks[32 * BLOCK], marked_words[BLOCK];
  // How many indices name each row, and the rows for which those are too many.
  __shared__ u32 counts[BLOCK], crowded[UNROLL * BLOCK / CROWD], crowds;
  __shared__ Sum team_sums[COLUMNS][BLOCK];
  const u32 inner = args.inner, len = args.len, size = args.outer * len * inner, lanes = (inner + COLUMNS - 1) / COLUMNS;
  const u32 first_row = blockIdx.x * BLOCK / lanes, rows = min((blockIdx.x * BLOCK + BLOCK - 1) / lanes - first_row + 1, len);
  const u32 row = (u32)own_thread() / lanes, column = (u32)own_thread() % lanes * COLUMNS, own = row * inner + column;
  const u32 first_index = first_row % len;
  const auto slot_of = [=](u32 index) { return index >= first_index ? index - first_index : index + len - first_index; };
  const u32 slot = slot_of(row % len);
  const u64 end = min((blockIdx.y + 1) * args.span, args.count);
  const bool exists = own < size;
  const auto has = [=](u32 column, int at) { return at == 0 || column + at < inner; };
  bool is_hit = false, is_outside = false;
  if (exists) asm("prefetch.global.L1 [%0];" ::"l"(args.initial + own * sizeof(Bits)));
  Sum sum[COLUMNS];
  UNROLLED for (int at = 0; at < COLUMNS; at++) sum[at] = nothing();
  ROLLED for (u64 start = blockIdx.y * args.span; start < end; start += args.chunk) {
    const u32 count = min(end - start, args.chunk), groups = (count + 1023) / 1024, most = CROWD + 2 * count / len;
    const i64* const indices = array<i64>(args.indices) + start + threadIdx.x;
    i64 index[UNROLL];
    UNROLLED for (int u = 0; u < UNROLL; u++) index[u] = u * BLOCK + threadIdx.x < count ? indices[u * BLOCK] : 0;
    __syncthreads();
    marked_words[threadIdx.x] = counts[threadIdx.x] = 0;
    if (threadIdx.x == 0) crowds = 0;
    ROLLED for (u32 at = threadIdx.x; at < 32 * groups * rows; at += BLOCK) marks[at] = 0;
    __syncthreads();
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      const u32 at = u * BLOCK + threadIdx.x;
      const u64 named = from_start(index[u], len);
      is_outside |= named >= len;
      if (named < len && at < count && slot_of(named) < rows) {
        atomicOr(marks + at / 32 * rows + slot_of(named), 1u << at % 32);
        atomicOr(marked_words + at / 1024 * rows + slot_of(named), 1u << at / 32 % 32);
        if (atomicAdd(counts + slot_of(named), 1) == most) crowded[atomicAdd(&crowds, 1)] = slot_of(named);
      }
    }
    __syncthreads();

    // Takes in some columns of the values that name a row, from those words of each group that `share` has.
    const auto take = [&](Sum (&sum)[COLUMNS], u32 row, u32 slot, u32 column, u32 share) {
      const u64 first = (row / len * args.count + start) * inner + column;
      ROLLED for (u32 group = 0, words = 0, word = 0, bits = 0; group < groups || (words | bits) != 0;) {
        Bits value[AT_ONCE][COLUMNS];
        bool is_there[AT_ONCE];
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
          if ((words | bits) == 0 && group < groups) words = marked_words[group++ * rows + slot] & share;
          if (bits == 0 && words != 0) word = 32 * group + __ffs(words) - 33, words &= words - 1, bits = marks[word * rows + slot];
          is_there[i] = bits != 0;
          const u64 place = first + (u64)(32 * word + __ffs(bits) - 1) * inner;
          UNROLLED for (int at = 0; at < COLUMNS; at++) if (is_there[i] && has(column, at)) value[i][at] = args.value(place + at);
          bits &= bits - 1;
        }
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
          UNROLLED for (int at = 0; at < COLUMNS; at++) if (is_there[i]) sum[at] = combined(sum[at], term(value[i][at]));
        }
      }
    };
    // Of several rows with one index, only the block's first is helped.
    if (exists && !(VARIANT != 0 && slot == row - first_row && counts[slot] > most)) take(sum, row, slot, column, ~0u);
    is_hit |= exists && counts[slot] != 0;
    ROLLED for (u32 turn = 0; VARIANT != 0 && turn < crowds; turn++) {
      const u32 their_slot = crowded[turn], their_row = first_row + their_slot;
      const u32 skipped = their_slot == 0 ? blockIdx.x * BLOCK % lanes : 0, first_owner = their_row * lanes + skipped - blockIdx.x * BLOCK;
      const u32 owners = min(lanes - skipped, BLOCK - first_owner), teams = min(BLOCK / owners, 32), team = threadIdx.x / owners;
      Sum part[COLUMNS];
      UNROLLED for (int at = 0; at < COLUMNS; at++) part[at] = nothing();
      if (team < teams && their_row < args.outer * len) {
        const u32 share = (1ull << 32 * (team + 1) / teams) - (1ull << 32 * team / teams);
        take(part, their_row, their_slot, (skipped + threadIdx.x % owners) * COLUMNS, share);
      }
      UNROLLED for (int at = 0; at < COLUMNS; at++) team_sums[at][threadIdx.x] = part[at];
      __syncthreads();
      ROLLED for (u32 other = 0; threadIdx.x - first_owner < owners && other < teams; other++) {
        UNROLLED for (int at = 0; at < COLUMNS; at++) sum[at] += team_sums[at][other * owners + threadIdx.x - first_owner];
      }
      __syncthreads();
    }
  }
  if (is_outside) report(args.flags, INDEX_OUT_OF_RANGE);
  if (VARIANT != 0 && gridDim.y > 1) {
    Sum* const sums = array<Sum>(args.sums) + own;
    UNROLLED for (int at = 0; at < COLUMNS; at++) {
      if (exists && has(column, at)) sums[(u64)blockIdx.y * size + at] = sum[at];
      sum[at] = nothing();
    }
    if (!arrives_last(exists, args.tickets, gridDim.y)) return;
    ROLLED for (u32 first = 0; exists && first < gridDim.y; first += SPANS) {
      Sum part[SPANS][COLUMNS];
      UNROLLED for (int i = 0; i < SPANS; i++) {
        const Sum* const place = sums + min(first + i, gridDim.y - 1) * size;
        UNROLLED for (int at = 0; at < COLUMNS; at++) part[i][at] = __ldcg(place + (has(column, at) ? at : 0));
      }
      UNROLLED for (int i = 0; i < SPANS; i++) {
        UNROLLED for (int at = 0; at < COLUMNS; at++) sum[at] += first + i < gridDim.y ? part[i][at] : nothing();
      }
    }
    is_hit = true;
  }
  UNROLLED for (int at = 0; at < COLUMNS; at++) {
    if (!exists || !has(column, at) || (!is_hit && args.initial == args.target)) return;
    Bits element = array<Bits>(args.initial)[own + at];
    if (is_hit) apply(&element, sum[at]);
    array<Bits>(args.target)[own + at] = element;
  }
}
