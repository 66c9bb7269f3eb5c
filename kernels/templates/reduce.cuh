// A reduction in one launch. The threads of a result are the `members` of gridDim.y blocks. They fold their shares,
// merge within the block, and leave partial states for the last block to arrive, which merges those in a fixed order.
//
// If PACKED, the inputs' runs are contiguous and aligned alike, and a result's members are a power of two of
// neighbouring threads. Offset 0 is the output's in `kept`, and the position's in `runs` and `stride`.

struct Args {
  i64 start[OPERANDS], stride[OPERANDS];
  i64 len;           // of a run
  u32 width, teams;  // how many threads share a run, and how many runs are worked on at once
  u64 along;         // whether a result's members differ in threadIdx.x, and not in threadIdx.y
  f64 count, parameter;
  u64 partials, tickets;
  Space<OPERANDS> kept, runs;
};

// Folds this thread's share of a run. A group is four items: neighbours if PACKED, else a quarter of the run apart.
INLINE void fold_run(const Args& args, State& state, const i64 (&offset)[OPERANDS], u32 lane) {
  const i64 head = PACKED ? min(args.len, (i64)(-(u64)offset[1] / sizeof(Operand1::Bits) % 4)) : 0;
  const i64 groups = (args.len - head) >> 2, apart = PACKED ? 1 : groups;
  const int gap = args.width, spares = args.len - 4 * groups;
  // The few items outside the groups are folded last, but asked for first.
  const i64 first_spare = lane < head ? lane : lane + 4 * groups;
#define X(field, at, D) \
  if (lane < spares) asm("prefetch.global.L1 [%0];" ::"l"(offset[at] + first_spare * args.stride[at]));
  EACH_INPUT(X)
#undef X
  ROLLED for (i64 group = lane; group < groups; group += UNROLL * gap) {
    const int room = min(groups - group, (i64)(UNROLL * gap));
#if PACKED
#define X(field, at, D)                                                                                          \
    Pack<D, 4> field[UNROLL];                                                                                    \
    UNROLLED for (int u = 0; u < UNROLL; u++) {                                                                  \
      if (u * gap < room) field[u] = (global<Pack<D, 4>>(offset[at] + head * sizeof(D::Bits)) + group)[u * gap]; \
    }
#define ITEM(field, D) field[u].get(i)
#else
#define X(field, at, D)                                                                                          \
    D::Bits field[UNROLL][4];                                                                                    \
    UNROLLED for (int u = 0; u < UNROLL; u++) {                                                                  \
      i64 address = offset[at] + (group + u * gap) * args.stride[at];                                            \
      UNROLLED for (int i = 0; i < 4; i++, address += groups * args.stride[at]) {                                \
        if (u * gap < room) field[u][i] = *global<D::Bits>(address);                                             \
      }                                                                                                          \
    }
#define ITEM(field, D) D::value(field[u][i])
#endif
    EACH_INPUT(X)
#undef X
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      if (u * gap >= room) break;
      In in[4];
#define X(field, at, D) UNROLLED for (int i = 0; i < 4; i++) in[i].field = ITEM(field, D);
      EACH_INPUT(X)
#undef X
      const i64 first = PACKED ? head + 4 * (group + u * gap) : group + u * gap;
      step4(state, in[0], in[1], in[2], in[3], offset[0] + first * args.stride[0], apart * args.stride[0]);
    }
  }
  ROLLED for (int spare = lane; spare < spares; spare += gap) {
    const i64 item = spare < head ? spare : spare + 4 * groups;
    In in;
#define X(field, at, D) in.field = load<D>(offset[at] + item * args.stride[at]);
    EACH_INPUT(X)
#undef X
    step(state, in, offset[0] + item * args.stride[0]);
  }
}

// Leaves the merged state of a result's members with member 0. Every thread of the block takes part.
INLINE void merge_members(State& state, u32 member, u32 members, bool along) {
  __shared__ State shared[PACKED ? BLOCK / 32 : BLOCK];
  const u32 thread = threadIdx.y * blockDim.x + threadIdx.x;
  ROLLED for (u32 left = members; left > 1;) {
    const u32 half = (left + 1) / 2;
    Words<State> other = {state};
    bool has_other = true;
    if (PACKED) {
      // The members within each warp come first. Then each warp's first takes the place of a lane of the first warp.
      if (left * 32 == members) {
        if (member % 32 == 0) shared[thread / 32] = state;
        __syncthreads();
        other.value = state = shared[(thread - member) / 32 + member % left];
      }
      const u32 gap = members <= 32 || left * 32 <= members ? half : half * 32 >> 31 - __clz(members);
      UNROLLED for (int i = 0; i < other.COUNT; i++) other.word[i] = __shfl_xor_sync(~0u, other.word[i], gap);
    } else {
      if (member >= half && member < left) shared[thread] = state;
      __syncthreads();
      has_other = member + half < left;
      if (has_other) other.value = shared[thread + half * (along ? 1 : blockDim.x)];
    }
    if (has_other) merge(state, other.value);
    left = half;
  }
}

KERNEL {
  const bool along = PACKED || args.along;
  const u32 member = along ? threadIdx.x : threadIdx.y, members = along ? blockDim.x : blockDim.y;
  const u32 slot = along ? threadIdx.y : threadIdx.x, slots = along ? blockDim.y : blockDim.x;
  const u32 result = blockIdx.x * slots + slot;
  const bool exists = result < args.kept.size;
  i64 base[OPERANDS];
  UNROLLED for (int i = 0; i < OPERANDS; i++) base[i] = args.start[i];
  args.kept.locate(result, base);

  State state = identity();
  const u32 own = blockIdx.y * members + member, team = own < args.width ? 0 : own / args.width;
  ROLLED for (u32 run = exists && team < args.teams ? team : ~0u; run < args.runs.size; run += args.teams) {
    i64 offset[OPERANDS];
    UNROLLED for (int i = 0; i < OPERANDS; i++) offset[i] = i == 0 ? 0 : base[i];
    args.runs.locate(run, offset);
    fold_run(args, state, offset, own - team * args.width);
  }

  // A loop, so that the code of a merge exists once.
  ROLLED for (u32 blocks = gridDim.y;; blocks = 1) {
    merge_members(state, member, members, along);
    if (blocks == 1) break;
    Words<State>* const partials = global<Words<State>>(args.partials) + (u64)blockIdx.x * blocks * slots + slot;
    if (member == 0) leave(partials + blockIdx.y * slots, state);
    if (!arrives_last(member == 0, args.tickets, blocks)) return;
    state = identity();
    ROLLED for (u32 block = member; block < blocks; block += members) merge(state, collect(partials + block * slots));
  }
  if (exists && member == 0) store<Operand0>(base[0], finish(state, args.count, args.parameter).v0);
}
