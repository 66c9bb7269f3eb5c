// The best linear score of each row. A block has SIDE rows and takes SIDE classes at a time, in slices of DEPTH terms
// that pass through shared memory. Its threads are 16 by 16, and each has EACH rows of EACH classes, in packs.

typedef Element::Value Value;
enum { PACK = 16 / sizeof(Value), EACH = 2 * PACK, SIDE = 16 * EACH, DEPTH = 32, PITCH = SIDE + PACK };

struct alignas(16) Values {
  Value at[PACK];
};

struct Args {
  u64 x, weights, offsets, positions, scores;
  u64 rows, depth, classes;
  u64 is_packed;  // whether each row of x and of the weights is whole, aligned packs
};

// Transposes a slice of SIDE rows from `first` on. Past the end the last row repeats, and past the depth is `spare`.
INLINE void stage(const Args& args, Value (*slice)[PITCH], u64 matrix, u64 first, u64 rows, u64 done, Value spare) {
  enum { LANES = 2, ROUNDS = SIDE * DEPTH / PACK / BLOCK, ROWS = BLOCK / LANES, ACROSS = ROWS / SIDE * LANES };
  const u32 row = threadIdx.x / LANES % SIDE, pack = threadIdx.x / (LANES * SIDE) * LANES + threadIdx.x % LANES;
  const Value* const from = array<Value>(matrix) + min(first + row, rows - 1) * args.depth + done;
  const u32 left = min(args.depth - done, (u64)DEPTH);
  Values values[ROUNDS];
  UNROLLED for (int round = 0; round < ROUNDS; round++) {
    const u32 at = (round * ACROSS + pack) * PACK;
    if (args.is_packed && at < left) {
      values[round] = *(const Values*)(from + at);
    } else {
      UNROLLED for (int i = 0; i < PACK; i++) values[round].at[i] = at + i < left ? from[at + i] : spare;
    }
  }
  UNROLLED for (int round = 0; round < ROUNDS; round++) {
    UNROLLED for (int i = 0; i < PACK; i++) slice[(round * ACROSS + pack) * PACK + i][row] = values[round].at[i];
  }
}

// The place in a side of a thread's `at`th row or class.
INLINE u32 member(u32 thread, int at) { return at / PACK * (SIDE / 2) + thread * PACK + at % PACK; }

extern "C" __global__ __launch_bounds__(BLOCK, 2) void run(const __grid_constant__ Args args) {
  __shared__ alignas(16) Value xs[DEPTH][PITCH], ws[DEPTH][PITCH];
  const u32 down = threadIdx.x / 16, across = threadIdx.x % 16, classes = args.classes;
  const u64 first_row = (u64)blockIdx.x * SIDE;
  const Value lowest = __int_as_float(0xff800000), nan = __int_as_float(0x7fc00000);
  Value best[EACH];
  u32 winner[EACH];
  UNROLLED for (int r = 0; r < EACH; r++) best[r] = lowest, winner[r] = 0;

  ROLLED for (u32 first = 0; first < classes; first += SIDE) {
    Value score[EACH][EACH];
    UNROLLED for (int c = 0; c < EACH; c++) {
      const u32 own = first + member(across, c);
      const Value offset = own < classes ? __ldg(array<Value>(args.offsets) + own) : nan;
      UNROLLED for (int r = 0; r < EACH; r++) score[r][c] = offset;
    }
    ROLLED for (u64 done = 0; done < args.depth; done += DEPTH) {
      __syncthreads();
      // A spare term is −0, which changes no sum.
      if (first == 0 || args.depth > DEPTH) stage(args, xs, args.x, first_row, args.rows, done, 0.0);
      stage(args, ws, args.weights, first, classes, done, -0.0);
      __syncthreads();
      const u32 left = min(args.depth - done, (u64)DEPTH);
      ROLLED for (u32 start = 0; start < left; start += UNROLL) {
        UNROLLED for (int u = 0; u < UNROLL; u++) {
          Values x[2], w[2];
          UNROLLED for (int half = 0; half < 2; half++) {
            x[half] = *(const Values*)&xs[start + u][member(down, half * PACK)];
            w[half] = *(const Values*)&ws[start + u][member(across, half * PACK)];
          }
          UNROLLED for (int r = 0; r < EACH; r++) {
            UNROLLED for (int c = 0; c < EACH; c++) {
              score[r][c] = fma(x[r / PACK].at[r % PACK], w[c / PACK].at[c % PACK], score[r][c]);
            }
          }
        }
      }
    }
    UNROLLED for (int c = 0; c < EACH; c++) {
      UNROLLED for (int r = 0; r < EACH; r++) {
        if (score[r][c] > best[r]) best[r] = score[r][c], winner[r] = first + member(across, c);
      }
    }
  }

  // Lanes trade halves of their rows until each has one, and then compare on.
  int kept = EACH;
  UNROLLED for (int gap = 1; gap < 16; gap *= 2, kept = (kept + 1) / 2) {
    const bool is_upper = across & gap;
    UNROLLED for (int r = 0; r < (kept + 1) / 2; r++) {
      const int low = 2 * r, high = kept > 1 ? low + 1 : low;
      const Value other = __shfl_xor_sync(~0u, is_upper ? best[low] : best[high], gap);
      const u32 rival = __shfl_xor_sync(~0u, is_upper ? winner[low] : winner[high], gap);
      best[r] = is_upper ? best[high] : best[low], winner[r] = is_upper ? winner[high] : winner[low];
      if (other > best[r] || (other == best[r] && rival < winner[r])) best[r] = other, winner[r] = rival;
    }
  }
  const u64 row = first_row + member(down, across);
  if (across >= EACH || row >= args.rows) return;
  array<i64>(args.positions)[row] = winner[0];
  array<Value>(args.scores)[row] = best[0] > lowest ? best[0] : nan;
}
