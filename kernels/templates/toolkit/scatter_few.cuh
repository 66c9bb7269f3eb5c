// A scatter with a thread for each element of the target and each chunk of BLOCK * UNROLL indices. A block marks which
// of those indices name each of its rows. The last block to arrive adds up the chunks' sums in order.

struct Args : Scatter {
  u64 sums, tickets;
};

KERNEL {
  enum { CHUNK = BLOCK * UNROLL, WORDS = CHUNK / 32 };
  __shared__ u32 marks[WORDS * BLOCK];
  const u32 own = own_thread(), inner = args.inner, len = args.len, size = args.outer * len * inner;
  const u32 first_row = blockIdx.x * BLOCK / inner, rows = min((blockIdx.x * BLOCK + BLOCK - 1) / inner - first_row + 1, len);
  const u32 start = blockIdx.y * CHUNK, count = min((u32)args.count - start, CHUNK), first_index = first_row % len;
  const auto slot_of = [=](u32 index) { return index >= first_index ? index - first_index : index + len - first_index; };
  i64 index[UNROLL];
  UNROLLED for (int u = 0; u < UNROLL; u++) index[u] = array<i64>(args.indices)[start + min(u * BLOCK + threadIdx.x, count - 1)];
  ROLLED for (u32 at = threadIdx.x; at < WORDS * rows; at += BLOCK) marks[at] = 0;
  __syncthreads();
  UNROLLED for (int u = 0; u < UNROLL; u++) {
    const u32 at = u * BLOCK + threadIdx.x;
    const u64 named = from_start(index[u], len);
    if (named >= len) report(args.flags, INDEX_OUT_OF_RANGE);
    else if (at < count && slot_of(named) < rows) atomicOr(marks + at / 32 * rows + slot_of(named), 1u << at % 32);
  }
  __syncthreads();

  const bool exists = own < size;
  const u32 slot = slot_of(own / inner % len);
  const u64 first = (own / inner / len * args.count + start) * inner + own % inner;
  u32 marked_words = 0;
  UNROLLED for (u32 word = 0; word < WORDS; word++) marked_words |= (u32)(marks[word * rows + slot] != 0) << word;
  const bool is_hit = exists && marked_words != 0;
  Sum sum = nothing();
  // Four values are asked for at a time.
  ROLLED for (u32 word = 0, bits = 0; exists && (marked_words | bits) != 0;) {
    Bits value[4];
    bool is_there[4];
    UNROLLED for (int i = 0; i < 4; i++) {
      if (bits == 0 && marked_words != 0) {
        word = __ffs(marked_words) - 1, marked_words &= marked_words - 1, bits = marks[word * rows + slot];
      }
      is_there[i] = bits != 0;
      if (is_there[i]) value[i] = args.value(first + (u64)(32 * word + __ffs(bits) - 1) * inner);
      bits &= bits - 1;
    }
    UNROLLED for (int i = 0; i < 4; i++) sum = is_there[i] ? combined(sum, term(value[i])) : sum;
  }
  if (VARIANT == 1 && gridDim.y > 1) {
    Sum* const sums = array<Sum>(args.sums) + own;
    if (exists) sums[(u64)blockIdx.y * size] = sum;
    if (!arrives_last(exists, args.tickets, gridDim.y) || !exists) return;
    sum = nothing();
    _Pragma("unroll 16") for (u32 chunk = 0; chunk < gridDim.y; chunk++) sum += __ldcg(sums + (u64)chunk * size);
  } else if (!is_hit) {
    return;
  }
  apply(array<Bits>(args.target) + own, sum);
}
