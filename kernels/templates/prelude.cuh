// Types and helpers for every unit. Nothing here needs a header.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define IS_CONSTANT(at) (HAS_CONSTANTS && (u32)args.constants >> at % 32 & 1)
#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK) void run(const __grid_constant__ Args args)

// A dtype in memory: the `Bits` that are stored, and how they become a `Value` to compute with and back.
#define DTYPE(name, B, V, to_value, to_bits)     \
  struct name##_t {                              \
    typedef B Bits;                              \
    typedef V Value;                             \
    INLINE V value(B x) { return to_value; }     \
    INLINE B bits(V x) { return to_bits; }       \
  };

INLINE f32 widen_f16(u16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}

INLINE u16 round_to_f16(f32 x) {
  u16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
}

// To nearest, ties to even.
INLINE u16 round_to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
  u16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
#else
  u32 bits = __float_as_uint(x);
  return (x != x ? 0x7fc00000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
#endif
}

// Out of line, because it is long.
static __device__ __noinline__ f32 float_rem(f32 a, f32 b) { return fmodf(a, b); }
static __device__ __noinline__ f64 float_rem(f64 a, f64 b) { return fmod(a, b); }

DTYPE(bool, u8, bool, x != 0, x)
DTYPE(f16, u16, f32, widen_f16(x), round_to_f16(x))
DTYPE(bf16, u16, f32, __uint_as_float((u32)x << 16), round_to_bf16(x))
DTYPE(f32, u32, f32, __uint_as_float(x), __float_as_uint(x))
DTYPE(f64, u64, f64, __longlong_as_double(x), __double_as_longlong(x))
DTYPE(i8, u8, i8, x, x)
DTYPE(i16, u16, i16, x, x)
DTYPE(i32, u32, i32, x, x)
DTYPE(i64, u64, i64, x, x)
DTYPE(u8, u8, u8, x, x)
DTYPE(u16, u16, u16, x, x)
DTYPE(u32, u32, u32, x, x)
DTYPE(u64, u64, u64, x, x)

// Addresses travel as integers. Saying that they are global spares each access the test of which space it is in.
template <class T> INLINE T* global(u64 address) { return (T*)__cvta_global_to_generic(address); }

template <class D> INLINE typename D::Value load(u64 address) { return D::value(*global<typename D::Bits>(address)); }
template <class D> INLINE void store(u64 address, typename D::Value x) {
  *global<typename D::Bits>(address) = D::bits(x);
}

// Sets the launch's flag for each bit of `faults`.
INLINE void report(u64 flags, u32 faults) {
  ROLLED for (; faults != 0; faults &= faults - 1) global<volatile u8>(flags)[__ffs(faults) - 1] = 1;
}

// Whether this is the last of `blocks` blocks with its blockIdx.x to get here. It then sees what the others' threads
// with `has_written` wrote. The ticket wraps back to zero for the next launch.
INLINE bool arrives_last(bool has_written, u64 tickets, u32 blocks) {
  if (has_written) __threadfence();
  __syncthreads();
  const bool draws = threadIdx.x == 0 && threadIdx.y == 0;
  if (!__syncthreads_or(draws && atomicInc(global<u32>(tickets) + blockIdx.x, blocks - 1) == blocks - 1)) return false;
  __threadfence();
  return true;
}

template <int BYTES> struct WordOf { typedef u32 Type; };
template <> struct WordOf<1> { typedef u8 Type; };
template <> struct WordOf<2> { typedef u16 Type; };

// N neighbouring elements, which move as one aligned access.
template <class D, int N> struct alignas(N * sizeof(typename D::Bits)) Pack {
  typedef typename D::Bits Bits;
  enum { SIZE = sizeof(Bits) };
  typename WordOf<N * SIZE>::Type word[(N * SIZE + 3) / 4];

  __device__ __forceinline__ typename D::Value get(int at) const {
    if constexpr (SIZE == 8) return D::value((u64)word[2 * at + 1] << 32 | word[2 * at]);
    else return D::value((Bits)(word[at * SIZE / 4] >> at * SIZE % 4 * 8));
  }

  __device__ __forceinline__ void fill(u64 pattern) {
    UNROLLED for (int at = 0; at < sizeof(word) / sizeof(word[0]); at++) word[at] = pattern >> at % 2 * 32;
  }

  // Elements are set in order.
  __device__ __forceinline__ void set(int at, typename D::Value x) {
    Bits bits = D::bits(x);
    if constexpr (SIZE == 8) word[2 * at] = (u32)bits, word[2 * at + 1] = (u32)(bits >> 32);
    else word[at * SIZE / 4] = at * SIZE % 4 == 0 ? bits : word[at * SIZE / 4] | (u32)bits << at * SIZE % 4 * 8;
  }
};

// One digit of a mixed-radix index below 2^31. Dividing by `len` is a multiplication by `magic` and a shift.
template <int N> struct Digit {
  u32 len, magic;
  u64 shift;
  i64 stride[N];

  __device__ __forceinline__ void peel(u32& index, i64 (&offset)[N]) const {
    u32 rest = (__umulhi(index, magic) + index) >> (u32)shift, digit = index - rest * len;
    UNROLLED for (int i = 0; i < N; i++) offset[i] += (u64)digit * stride[i];
    index = rest;
  }
};

// Nested loops, innermost first, that move N offsets. The few that have more than NEAR_DIGITS keep the rest in memory.
template <int N> struct Space {
  u32 rank, size;
  u64 far;
  Digit<N> near[NEAR_DIGITS];

  __device__ __forceinline__ void locate(u32 index, i64 (&offset)[N]) const {
    UNROLLED for (int at = 0; at < NEAR_DIGITS; at++) {
      if (at >= rank) return;
      near[at].peel(index, offset);
    }
    ROLLED for (u32 at = NEAR_DIGITS; at < rank; at++) global<Digit<N>>(far)[at - NEAR_DIGITS].peel(index, offset);
  }
};
