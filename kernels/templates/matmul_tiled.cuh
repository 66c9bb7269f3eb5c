// Products of large matrices. A block of 16 × 16 threads has SIDE × SIDE results, and keeps DEPTH terms of their rows of
// x and columns of y in shared memory. Each thread has 4 × 4 neighbouring results.

enum { SIDE = 64, DEPTH = 16, SHARE = SIDE * DEPTH / BLOCK };
enum { OUT, X, Y, TOP, LEFT, OFFSETS };

// The rows of x or the columns of y. Strides are in bytes.
struct Lines {
  i64 count, line_stride, term_stride;
};

struct Args {
  i64 start[OFFSETS];
  i64 depth;
  Lines x, y;
  Space<OFFSETS> blocks;
};

typedef Sum Panel[DEPTH][SIDE + 4];

// A thread's part in filling a panel. Neighbouring threads take neighbours in memory.
struct Loader {
  i64 address, step;
  int line, term, line_step, term_step, lines;
  Sum next[SHARE];

  __device__ __forceinline__ Loader(const Lines& of, i64 start, i64 first) {
    const bool along_terms = llabs(of.term_stride) <= llabs(of.line_stride);
    line = along_terms ? threadIdx.x / DEPTH : threadIdx.x % SIDE;
    term = along_terms ? threadIdx.x % DEPTH : threadIdx.x / SIDE;
    line_step = along_terms ? BLOCK / DEPTH : 0;
    term_step = along_terms ? 0 : BLOCK / SIDE;
    lines = min((i64)SIDE, of.count - first);
    address = start + line * of.line_stride + term * of.term_stride;
    step = line_step * of.line_stride + term_step * of.term_stride;
  }

  // Terms and lines past the end are zero.
  __device__ __forceinline__ void fetch(const Lines& of, i64 terms) {
    UNROLLED for (int at = 0; at < SHARE; at++) {
      const bool is_inside = line + at * line_step < lines && term + at * term_step < terms;
      next[at] = is_inside ? load<Item>(address + at * step) : 0;
    }
    address += DEPTH * of.term_stride;
  }

  __device__ __forceinline__ void put(Panel& panel) const {
    UNROLLED for (int at = 0; at < SHARE; at++) panel[term + at * term_step][line + at * line_step] = next[at];
  }
};

KERNEL {
  __shared__ alignas(16) Panel xs, ys;
  i64 at[OFFSETS] = {args.start[OUT], args.start[X], args.start[Y], args.start[TOP], args.start[LEFT]};
  args.blocks.locate(blockIdx.x, at);
  Loader x(args.x, at[X], at[TOP]), y(args.y, at[Y], at[LEFT]);
  const int top = threadIdx.x / 16 * 4, left = threadIdx.x % 16 * 4;
  Sum sums[4][4] = {};

  x.fetch(args.x, args.depth);
  y.fetch(args.y, args.depth);
  // Each round fetches the next terms while it adds the last ones.
  ROLLED for (i64 terms = args.depth; terms > 0; terms -= DEPTH) {
    __syncthreads();
    x.put(xs);
    y.put(ys);
    __syncthreads();
    x.fetch(args.x, terms - DEPTH);
    y.fetch(args.y, terms - DEPTH);
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      UNROLLED for (int i = 0; i < 4; i++) {
        UNROLLED for (int j = 0; j < 4; j++) sums[i][j] = add(sums[i][j], xs[k][top + i], ys[k][left + j]);
      }
    }
  }

  UNROLLED for (int i = 0; i < 4; i++) {
    UNROLLED for (int j = 0; j < 4; j++) {
      const i64 place = (top + i) * args.y.count + left + j;
      if (top + i < x.lines && left + j < y.lines) store<Item>(at[OUT] + place * sizeof(typename Item::Bits), sums[i][j]);
    }
  }
}
