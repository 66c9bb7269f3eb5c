// Products of small matrices. A thread has ROWS × WIDTH results, and shares its terms with its neighbours through the
// cache. If WIDTH is above 1, that many elements of a row of y or of the output are one aligned pack.

enum { ROWS = 4 / WIDTH };
enum { OUT, X, Y, TOP, OFFSETS };

// Strides are in bytes.
struct Args {
  i64 start[OFFSETS];
  i64 rows, depth, out_row, x_row, x_term, y_term;
  Space<OFFSETS> threads;
};

typedef Pack<Item, WIDTH> Strip;

KERNEL {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= args.threads.size) return;
  i64 at[OFFSETS] = {args.start[OUT], args.start[X], args.start[Y], args.start[TOP]};
  args.threads.locate(thread, at);
  // Rows past the end repeat the last, and are not stored.
  const int rows = ROWS == 1 ? 1 : min((i64)ROWS, args.rows - at[TOP]);
  i64 down[ROWS];
  UNROLLED for (int i = 0; i < ROWS; i++) down[i] = min(i, rows - 1) * args.x_row;

  Sum sums[ROWS][WIDTH] = {};
  // The loads of four terms are in flight together. Those past the end are zero.
  ROLLED for (i64 left = args.depth; left > 0; left -= 4) {
    Strip ys[4] = {};
    typename Item::Bits xs[4][ROWS] = {};
    UNROLLED for (int k = 0; k < 4; k++, at[X] += args.x_term, at[Y] += args.y_term) {
      if (k >= left) continue;
      ys[k] = *global<Strip>(at[Y]);
      UNROLLED for (int i = 0; i < ROWS; i++) xs[k][i] = *global<typename Item::Bits>(at[X] + down[i]);
    }
    UNROLLED for (int k = 0; k < 4; k++) {
      UNROLLED for (int i = 0; i < ROWS; i++) {
        UNROLLED for (int j = 0; j < WIDTH; j++) sums[i][j] = add(sums[i][j], Item::value(xs[k][i]), ys[k].get(j));
      }
    }
  }

  UNROLLED for (int i = 0; i < ROWS; i++) {
    Strip results;
    UNROLLED for (int j = 0; j < WIDTH; j++) results.set(j, sums[i][j]);
    if (i < rows) *global<Strip>(at[OUT] + i * args.out_row) = results;
  }
}
