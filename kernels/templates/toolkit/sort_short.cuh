// A bitonic sort of rows that fit in a block. A row has `members` threads, a power of two, with UNROLL items each.

struct Args {
  u64 input, values, positions;
  u64 rows;
  u32 len, keep;
  u64 members;
  Order order;
};

INLINE void put_in_order(Ranked& low, Ranked& high) {
  const Ranked a = low, b = high;
  const bool swaps = b < a;
  low = swaps ? b : a, high = swaps ? a : b;
}

// Compares each item with one of the thread `partner` away in binary: the same one, or its mirror image.
template <bool MIRRORS> INLINE void exchange(Ranked (&item)[UNROLL], Ranked (*shared)[BLOCK], u32 partner) {
  const bool is_low = threadIdx.x < (threadIdx.x ^ partner);
  Ranked other[UNROLL];
  if (partner < 32) {
    UNROLLED for (int i = 0; i < UNROLL; i++) other[i] = of_lane(item[MIRRORS ? UNROLL - 1 - i : i], threadIdx.x ^ partner);
  } else {
    UNROLLED for (int i = 0; i < UNROLL; i++) shared[i][threadIdx.x] = item[i];
    __syncthreads();
    UNROLLED for (int i = 0; i < UNROLL; i++) other[i] = shared[MIRRORS ? UNROLL - 1 - i : i][threadIdx.x ^ partner];
    __syncthreads();
  }
  UNROLLED for (int i = 0; i < UNROLL; i++) item[i] = (other[i] < item[i]) == is_low ? other[i] : item[i];
}

// Compares each of a thread's items with that which is PARTNER away in binary.
template <int PARTNER> INLINE void exchange_own(Ranked (&item)[UNROLL]) {
  UNROLLED for (int i = 0; i < UNROLL; i++) {
    if (i < (i ^ PARTNER)) put_in_order(item[i], item[i ^ PARTNER]);
  }
}

KERNEL {
  static_assert(UNROLL == 8, "the steps within a thread are spelt out");
  __shared__ Ranked shared[UNROLL][BLOCK];
  const u32 members = args.members, slots = BLOCK / members, member = threadIdx.x % members, slot = threadIdx.x / members;
  const u64 first_row = (u64)blockIdx.x * slots;
  const u32 rows = min(args.rows - first_row, (u64)slots);
  const Bits* const input = array<Bits>(args.input) + first_row * args.len;
  Ranked item[UNROLL];
  UNROLLED for (int i = 0; i < UNROLL; i++) {
    const u32 at = i * members + member;
    item[i] = slot < rows && at < args.len ? Ranked{args.order.key(input[slot * args.len + at]), at} : Ranked::last();
  }
  exchange_own<1>(item), exchange_own<3>(item), exchange_own<1>(item);
  exchange_own<7>(item), exchange_own<2>(item), exchange_own<1>(item);
  ROLLED for (u32 size = 2; size <= members; size *= 2) {
    exchange<true>(item, shared, size - 1);
    ROLLED for (u32 partner = size / 4; partner > 0; partner /= 2) exchange<false>(item, shared, partner);
    exchange_own<4>(item), exchange_own<2>(item), exchange_own<1>(item);
  }
  // By way of shared memory, so that neighbouring threads write neighbours.
  u16* const sorted = (u16*)shared;
  UNROLLED for (int i = 0; i < UNROLL; i++) sorted[threadIdx.x * UNROLL + i] = item[i].at;
  __syncthreads();
  _Pragma("unroll 4") for (u32 place = threadIdx.x; place < rows * args.keep; place += BLOCK) {
    const u32 row = place / args.keep, at = sorted[row * members * UNROLL + place % args.keep];
    if (args.positions != 0) array<i64>(args.positions)[first_row * args.keep + place] = at;
    if (args.values != 0) array<Bits>(args.values)[first_row * args.keep + place] = input[row * args.len + at];
  }
}
