// The parts of a fused reduction, whose kernel is generated. A block has SLOTS items, each with MEMBERS threads that
// share its first level. Deeper levels are a loop in one thread.

enum { SLOTS = BLOCK / MEMBERS };

INLINE u32 own_member() { return ALONG ? threadIdx.x % MEMBERS : threadIdx.x / SLOTS; }
INLINE u32 own_slot() { return ALONG ? threadIdx.x / MEMBERS : threadIdx.x % SLOTS; }

// A chunk of a level, of which each of SHARERS threads has PER elements in groups of four. A group is neighbours if
// PACKED. Elements past the end repeat the last one, so that only folds and stores need to know of it.
template <int SHARERS, int PER, bool PACKED> struct Walk {
  enum { CHUNK = SHARERS * PER, GAP = PACKED ? 1 : SHARERS };
  i64 first;
  int room;

  __device__ __forceinline__ int place(int element) const {
    const int member = SHARERS == 1 ? 0 : own_member();
    return PACKED ? (element / 4 * SHARERS + member) * 4 + element % 4 : element * SHARERS + member;
  }
  __device__ __forceinline__ bool has(int element) const { return place(element) < room; }
  __device__ __forceinline__ int at(int element) const { return min(place(element), room - 1); }

  template <class D, bool IN_PACKS, class Address>
  __device__ __forceinline__ void fetch(typename D::Value (&values)[PER], Address address) const {
    UNROLLED for (int group = 0; group < PER; group += 4) {
      if (has(group + 3)) {
        Pack<D, 4> pack;
        if (IN_PACKS) pack = *global<Pack<D, 4>>(address(place(group)));
        UNROLLED for (int i = 0; i < 4; i++) values[group + i] = IN_PACKS ? pack.get(i) : load<D>(address(place(group + i)));
      } else if (!(WHOLE_GROUPS && SHARERS > 1) && has(group)) {
        UNROLLED for (int i = 0; i < 4; i++) values[group + i] = load<D>(address(at(group + i)));
      }
    }
  }

  template <class D, bool IN_PACKS, class Get, class Address>
  __device__ __forceinline__ void put(int group, Get value, Address address) const {
    if (IN_PACKS && is_whole(group)) {
      Pack<D, 4> pack;
      UNROLLED for (int i = 0; i < 4; i++) pack.set(i, value(group + i));
      *global<Pack<D, 4>>(address(place(group))) = pack;
    } else {
      UNROLLED for (int i = group; i < group + 4; i++) {
        if (has(i)) store<D>(address(place(i)), value(i));
      }
    }
  }

  // Takes in a group with `step4(in, first position, stride)`, or one by one with `step(in, position)`.
  template <bool EVENLY, class Get, class Position, class Step4, class Step>
  __device__ __forceinline__ void fold(int group, Get item, Position position, Step4 step4, Step step) const {
    decltype(item(0)) in[4];
    UNROLLED for (int i = 0; i < 4; i++) in[i] = item(group + i);
    if (EVENLY && is_whole(group)) return step4(in, position(place(group)), position(GAP) - position(0));
    ROLLED for (int at = place(group), left = 4; at < room && left > 0; at += GAP, left--) {
      step(in[0], position(at));
      in[0] = in[1], in[1] = in[2], in[2] = in[3];
    }
  }

  // For a group that has an element.
  __device__ __forceinline__ bool is_whole(int group) const { return (WHOLE_GROUPS && SHARERS > 1) || has(group + 3); }
};

// Leaves the same merged state with all members of an item. Every thread of the block takes part.
template <class State, class Merge> INLINE void merge_members(State& state, Merge merge) {
  constexpr int APART = ALONG ? 1 : SLOTS, IN_WARP = APART >= 32 ? 1 : MEMBERS * APART < 32 ? MEMBERS : 32 / APART;
  if constexpr (IN_WARP > 1) {
    Words<State> other;
    UNROLLED for (int gap = APART; gap < APART * IN_WARP; gap *= 2) {
      other.value = state;
      UNROLLED for (int i = 0; i < other.COUNT; i++) other.word[i] = __shfl_xor_sync(~0u, other.word[i], gap);
      merge(state, other.value);
    }
    // A merge may round differently with its operands swapped.
    other.value = state;
    const int first = threadIdx.x & 31 & ~(APART * (IN_WARP - 1));
    UNROLLED for (int i = 0; i < other.COUNT; i++) other.word[i] = __shfl_sync(~0u, other.word[i], first);
    state = other.value;
  }
  if constexpr (IN_WARP < MEMBERS) {
    __shared__ State shared[BLOCK / IN_WARP];
    if (own_member() % IN_WARP == 0) shared[own_member() / IN_WARP * SLOTS + own_slot()] = state;
    __syncthreads();
    state = shared[own_slot()];
    ROLLED for (int warp = 1; warp < MEMBERS / IN_WARP; warp++) merge(state, shared[warp * SLOTS + own_slot()]);
  }
}

// The same for the members in gridDim.y blocks. Returns whether this block has the state, being the last to arrive.
template <class State, class Merge>
INLINE bool merge_blocks(State& state, const State& identity, Merge merge, u64 partials, u64 tickets) {
  // A loop, so that the code of a merge exists once.
  ROLLED for (u32 blocks = gridDim.y;; blocks = 1) {
    merge_members(state, merge);
    if (blocks == 1) return true;
    Words<State>* const own = global<Words<State>>(partials) + (u64)blockIdx.x * blocks * SLOTS + own_slot();
    if (own_member() == 0) leave(own + blockIdx.y * SLOTS, state);
    if (!arrives_last(own_member() == 0, tickets, blocks)) return false;
    state = identity;
    ROLLED for (u32 block = own_member(); block < blocks; block += MEMBERS) merge(state, collect(own + block * SLOTS));
  }
}
