// Swaps the rows of matrices with contiguous columns, as an LU factorisation's pivots say. A thread has a column.

struct Args {
  u64 matrices, pivots, pivot_step, swaps, rows, columns, all_columns;
};

KERNEL {
  const u64 threads = (u64)gridDim.x * blockDim.x;
  ROLLED for (u64 at = (u64)blockIdx.x * blockDim.x + threadIdx.x; at < args.all_columns; at += threads) {
    typename Item::Bits* const column = global<typename Item::Bits>(args.matrices) + at * args.rows;
    const u32* const pivots = global<u32>(args.pivots) + at / args.columns * args.pivot_step;
    ROLLED for (u64 row = 0; row < args.swaps; row++) {
      // A factorisation that overflowed may have left any pivot.
      const u32 other = pivots[row] - 1;
      if (other == row || other >= args.rows) continue;
      const typename Item::Bits moved = column[row];
      column[row] = column[other];
      column[other] = moved;
    }
  }
}
