// A scan along lines, each by a warp, or with VARIANT 1 by a block for each tile.

struct Args {
  u64 output, input;
  u64 lines, len, inner;
  u64 tiles, ticket, entries;
};

// A warp's part of a line. In each round a lane has four neighbours.
template <int ROUNDS> struct Part {
  Element::Value item[ROUNDS][4];
  State before[ROUNDS], total;
  i64 offset, stride;
  int room;

  __device__ __forceinline__ bool is_packed(u64 start, int round) const {
    return stride == sizeof(Bits) && (start + offset) % (4 * sizeof(Bits)) == 0 && 128 * round + 4 <= room;
  }

  __device__ __forceinline__ Part(const Args& args, u64 line_start, u64 first) {
    first += 4 * own_lane(), stride = args.inner * sizeof(Bits);
    offset = line_start * sizeof(Bits) + first * stride;
    room = max(min((i64)(args.len - first), (i64)(128 * ROUNDS)), 0ll);
    UNROLLED for (int round = 0; round < ROUNDS; round++) {
      if (is_packed(args.input, round)) {
        const Pack<Element, 4> pack = global<Pack<Element, 4>>(args.input + offset)[32 * round];
        UNROLLED for (int i = 0; i < 4; i++) item[round][i] = pack.get(i);
      } else {
        // What lies past the end reaches no result.
        UNROLLED for (int i = 0, at = 128 * round; i < 4; i++, at++) {
          item[round][i] = at < room ? load<Element>(args.input + offset + at * stride) : 0;
        }
      }
    }
    State own[ROUNDS];
    UNROLLED for (int round = 0; round < ROUNDS; round++) {
      own[round] = identity();
      UNROLLED for (int i = 0; i < 4; i++) step(own[round], {item[round][i]}, 0);
    }
    ROLLED for (u32 gap = 1; gap < 32; gap *= 2) {
      UNROLLED for (int round = 0; round < ROUNDS; round++) {
        const State earlier = of_lane(own[round], own_lane() - gap);
        if (own_lane() >= gap) merge(own[round], earlier);
      }
    }
    total = identity();
    UNROLLED for (int round = 0; round < ROUNDS; round++) {
      const State earlier = of_lane(own[round], own_lane() - 1);
      before[round] = total;
      if (own_lane() > 0) merge(before[round], earlier);
      merge(total, of_lane(own[round], 31));
    }
  }

  __device__ __forceinline__ void write(const Args& args, State start) const {
    UNROLLED for (int round = 0; round < ROUNDS; round++) {
      State state = start;
      merge(state, before[round]);
      Pack<Element, 4> pack;
      UNROLLED for (int i = 0; i < 4; i++) step(state, {item[round][i]}, 0), pack.set(i, finish(state, 0, 0).v0);
      if (is_packed(args.output, round)) {
        global<Pack<Element, 4>>(args.output + offset)[32 * round] = pack;
      } else {
        UNROLLED for (int i = 0, at = 128 * round; i < 4; i++, at++) {
          if (at < room) store<Element>(args.output + offset + at * stride, pack.get(i));
        }
      }
    }
  }
};

KERNEL {
  if (VARIANT == 0) {
    const u64 line = own_thread() / 32;
    State state = identity();
    ROLLED for (u64 first = 0; line < args.lines && first < args.len; first += 128 * UNROLL) {
      const Part<UNROLL> part(args, line * args.len, first);
      part.write(args, state);
      merge(state, part.total);
    }
  } else {
    // Interleaved lines take turns, so that they share their cache lines.
    const u32 tiles = args.tiles, inner = args.inner, ticket = tiles > 1 ? draw_ticket(args.ticket) : blockIdx.x;
    const u32 column = ticket % inner, tile = ticket / inner % tiles, outer = ticket / inner / tiles;
    // Main memory works on a later tile while this one waits for its prefix.
    const u64 later = outer * args.len + (((u64)tile + 128) * BLOCK + threadIdx.x) * (4 * UNROLL);
    if (inner == 1 && later < args.lines * args.len) asm("prefetch.global.L2 [%0];" ::"l"(args.input + later * sizeof(Bits)));
    const Part<UNROLL> part(args, outer * args.len * inner + column, ((u64)tile * WARPS + own_warp()) * (128 * UNROLL));
    Marked* const entries = array<Marked>(args.entries) + ((u64)outer * inner + column) * 2 * tiles * STATE_WORDS;
    part.write(args, before_warp(part.total, entries, tile, tiles));
  }
}
