// Counts each byte of each row's keys, for a radix sort. `parts` blocks share a row.

struct Args {
  u64 input, counts;
  u64 len, parts;
  Order order;
};

KERNEL {
  __shared__ u32 counts[sizeof(Bits)][BLOCK];
  const u32 row = blockIdx.x / (u32)args.parts, part = blockIdx.x % (u32)args.parts;
  const Bits* const input = array<Bits>(args.input) + row * args.len;
  UNROLLED for (int pass = 0; pass < sizeof(Bits); pass++) counts[pass][threadIdx.x] = 0;
  __syncthreads();
  ROLLED for (u64 first = (u64)part * BLOCK * UNROLL + threadIdx.x; first < args.len; first += args.parts * BLOCK * UNROLL) {
    Bits element[UNROLL];
    UNROLLED for (int u = 0; u < UNROLL; u++) element[u] = input[min(first + u * BLOCK, args.len - 1)];
    UNROLLED for (int u = 0; u < UNROLL; u++) {
      if (first + u * BLOCK >= args.len) break;
      const Bits key = args.order.key(element[u]);
      UNROLLED for (int pass = 0; pass < sizeof(Bits); pass++) atomicAdd(&counts[pass][key >> 8 * pass & 255], 1);
    }
  }
  __syncthreads();
  UNROLLED for (int pass = 0; pass < sizeof(Bits); pass++) {
    const u32 count = counts[pass][threadIdx.x];
    if (count != 0) atomicAdd(array<u64>(args.counts) + ((u64)row * sizeof(Bits) + pass) * BLOCK + threadIdx.x, count);
  }
}
