// All pairs of rows, blocked like a matrix product. A block of 16 × 16 threads keeps DEPTH terms of its rows of x and
// y in shared memory, and each thread keeps ROWS × COLUMNS sums, whose rows and columns are 16 apart.

typedef Operand0::Value Item;
enum { ROWS = UNROLL, COLUMNS = 4, DEPTH = 16 };

struct Matrix {
  i64 start, rows, row_stride, column_stride;
};

struct Args {
  Matrix out, x, y;
  i64 depth;
};

// A thread's rows lie in fours, so that it reads them as vectors.
INLINE int place(int thread, int at) { return at / 4 * 64 + thread * 4 + at % 4; }

// Terms and rows past the end are zero.
template <int N> INLINE void fetch(Item (&items)[N], const Matrix& matrix, i64 first_row, i64 term, i64 depth) {
  const int rows = term < depth ? min(matrix.rows - first_row, (i64)(16 * N)) : 0;
  i64 address = matrix.start + first_row * matrix.row_stride + term * matrix.column_stride;
  UNROLLED for (int at = 0; at < N; at++, address += 16 * matrix.row_stride)
    items[at] = 16 * at < rows ? load<Operand0>(address) : 0;
}

static __device__ __noinline__ Item redo(i64 x, i64 x_stride, i64 y, i64 y_stride, i64 depth) {
  State state = identity();
  ROLLED for (i64 at = 0; at < depth; at++)
    step(state, In{load<Operand0>(x + at * x_stride), load<Operand0>(y + at * y_stride)}, 0);
  return finish(state, depth, 0).v0;
}

#if WEIGHTED
// The weight of a row whose sum with itself is spread over 16 neighbouring threads.
static __device__ __noinline__ Item weigh(Item own) {
  UNROLLED for (int gap = 8; gap > 0; gap /= 2) own += __shfl_xor_sync(~0u, own, gap);
  return weight(own).v0;
}
#endif

KERNEL {
  __shared__ alignas(16) Item xs[DEPTH][16 * ROWS + 4], ys[DEPTH][16 * COLUMNS + 4];
  const u32 across = (args.y.rows + 16 * COLUMNS - 1) / (16 * COLUMNS);
  const int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
  const i64 top = (i64)(blockIdx.x / across) * 16 * ROWS + ty, left = (i64)(blockIdx.x % across) * 16 * COLUMNS;
  Item sums[ROWS][COLUMNS] = {}, next_x[ROWS], next_y[COLUMNS], own_x[ROWS] = {}, own_y[COLUMNS] = {};

  // Each round fetches the next terms while it adds the last ones.
  ROLLED for (i64 term = 0;; term += DEPTH) {
    if (term < args.depth) {
      fetch(next_x, args.x, top, term + tx, args.depth);
      fetch(next_y, args.y, left + ty, term + tx, args.depth);
    }
    const int terms = term == 0 ? 0 : min((i64)DEPTH, args.depth + DEPTH - term);
    ROLLED for (int first = 0; first < terms; first += 4) {
      UNROLLED for (int k = 0; k < 4; k++) {
        UNROLLED for (int i = 0; i < ROWS; i++) {
          UNROLLED for (int j = 0; j < COLUMNS; j++)
            sums[i][j] = add(sums[i][j], xs[first + k][place(ty, i)], ys[first + k][place(tx, j)]).v0;
        }
      }
    }
    if (term >= args.depth) break;
    __syncthreads();
    UNROLLED for (int i = 0; i < ROWS; i++) {
      xs[tx][place(ty, i)] = next_x[i];
      own_x[i] = add(own_x[i], next_x[i], next_x[i]).v0;
    }
    UNROLLED for (int j = 0; j < COLUMNS; j++) {
      ys[tx][place(ty, j)] = next_y[j];
      own_y[j] = add(own_y[j], next_y[j], next_y[j]).v0;
    }
    __syncthreads();
  }

#if WEIGHTED
  __shared__ Item y_weights[16 * COLUMNS];
  UNROLLED for (int j = 0; j < COLUMNS; j++) {
    const Item y_weight = weigh(own_y[j]);
    if (tx == 0) y_weights[place(ty, j)] = y_weight;
  }
  __syncthreads();
  UNROLLED for (int i = 0; i < ROWS; i++) {
    const Item x_weight = weigh(own_x[i]);
    UNROLLED for (int j = 0; j < COLUMNS; j++) sums[i][j] = sums[i][j] * x_weight * y_weights[place(tx, j)];
  }
#endif

  const int rows = min((i64)(16 * ROWS), args.x.rows - top);
  const int columns = min((i64)(16 * COLUMNS), args.y.rows - left - tx);
  const i64 corner = args.out.start + top * args.out.row_stride + (left + tx) * args.out.column_stride;
  u32 unreliable = 0;
  // Four rows at a time, after which the others move up, since the code for all would be slow to load.
  ROLLED for (int first = 0; first < ROWS; first += 4) {
    UNROLLED for (int i = 0; i < 4; i++) {
      if (16 * (first + i) >= rows) break;
      i64 address = corner + 16 * (first + i) * args.out.row_stride;
      UNROLLED for (int j = 0; j < COLUMNS; j++, address += 16 * args.out.column_stride) {
        const Checked result = conclude(sums[i][j]);
        if (16 * j < columns) store<Operand0>(address, result.v0);
        if (result.v1) unreliable |= 1u << ((first + i) * COLUMNS + j);
        sums[i][j] = sums[(i + 4) % ROWS][j];
      }
    }
  }
  ROLLED for (; unreliable != 0; unreliable &= unreliable - 1) {
    const int bit = __ffs(unreliable) - 1, down = bit / COLUMNS * 16, right = bit % COLUMNS * 16;
    if (right >= columns) continue;
    const i64 x = args.x.start + (top + down) * args.x.row_stride;
    const i64 y = args.y.start + (left + tx + right) * args.y.row_stride;
    const Item exact = redo(x, args.x.column_stride, y, args.y.column_stride, args.depth);
    store<Operand0>(corner + down * args.out.row_stride + right * args.out.column_stride, exact);
  }
}
