// What the templates of the toolkit share. `Element` is their dtype.

typedef Element::Bits Bits;
enum { WARPS = BLOCK / 32 };

INLINE u32 own_lane() { return threadIdx.x % 32; }
INLINE u32 own_warp() { return threadIdx.x / 32; }
INLINE u64 own_thread() { return (u64)blockIdx.x * BLOCK + threadIdx.x; }
INLINE u32 lower_lanes() { return (1u << own_lane()) - 1; }

// An index counted from the start. It is below `len` only if it is in range.
INLINE u64 from_start(i64 index, u64 len) { return index < 0 ? index + len : index; }

// The value of another lane. The whole warp takes part.
template <class T> INLINE T of_lane(T own, u32 lane) {
  Words<T> words = {own};
  UNROLLED for (int i = 0; i < words.COUNT; i++) words.word[i] = __shfl_sync(~0u, words.word[i], lane);
  return words.value;
}

// The block's number in the order in which blocks start. A block may wait for those before it, which are running.
INLINE u32 draw_ticket(u64 counter) {
  __shared__ u32 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(array<u32>(counter), 1);
  __syncthreads();
  return ticket;
}

// A `SortKey`.
struct Order {
  u64 sign, infinity, flip;

  __device__ __forceinline__ Bits key(Bits x) const {
    typedef decltype(x + 0u) Word;
    const Word float_sign = infinity != 0 ? sign : 0, largest = infinity != 0 ? infinity : -1, size = x & ~float_sign;
    const Word key = size == x ? x ^ (Word)sign : (Word)sign - size;
    return (size > largest ? ~(Word)0 : key) ^ (Word)flip;
  }
};

// A key with its position, which breaks ties.
struct Ranked {
  Bits key;
  u32 at;

  INLINE Ranked last() { return {(Bits)-1, ~0u}; }
  __device__ __forceinline__ bool operator<(Ranked other) const {
    if constexpr (sizeof(Bits) < 8) return ((u64)key << 32 | at) < ((u64)other.key << 32 | other.at);
    else return (key < other.key) | ((key == other.key) & (at < other.at));
  }
};
