// Atomic updates, and the tallies in shared memory by which a block keeps them off a small array until it ends.

enum Access { Read, Write, Add, Min, Max };

// Applies `update` to an element atomically. It gives up once that would change nothing.
template <class D, bool IS_SHARED, class Update> INLINE void exchange(typename D::Bits* place, Update update) {
  for (typename D::Bits old = IS_SHARED ? atomicCAS(place, 0, 0) : *(volatile typename D::Bits*)place;;) {
    const typename D::Bits next = D::bits(update(D::value(old))), seen = next == old ? old : atomicCAS(place, old, next);
    if (seen == old) return;
    old = seen;
  }
}

// Equal floats differ only as zeros, of which the negative has the higher bits.
template <class D> INLINE bool is_below(typename D::Value a, typename D::Value b) {
  return a < b || (a == b && D::bits(a) > D::bits(b));
}

template <class D, Access ACCESS, bool IS_SHARED> INLINE void accumulate(typename D::Bits* place, typename D::Value x) {
  typedef typename D::Value Value;
  constexpr bool IS_FLOAT = (Value)0.5 != (Value)0 && (Value)0.5 != (Value)1;
  const auto least = [=](Value old) { return x != x || is_below<D>(x, old) ? x : old; };
  const auto greatest = [=](Value old) { return x != x || is_below<D>(old, x) ? x : old; };
  if constexpr (!IS_FLOAT && ACCESS == Add && IS_SHARED) add_shared(place, D::bits(x));
  else if constexpr (!IS_FLOAT && ACCESS == Add) atomicAdd(place, D::bits(x));
  else if constexpr (!IS_FLOAT && ACCESS == Min) atomicMin((Value*)place, x);
  else if constexpr (!IS_FLOAT) atomicMax((Value*)place, x);
  else if constexpr (ACCESS == Min) exchange<D, IS_SHARED>(place, least);
  else if constexpr (ACCESS == Max) exchange<D, IS_SHARED>(place, greatest);
  // The instruction for f32 flushes subnormals, which can matter only if the term is tiny.
  else if (sizeof(Value) == 4 && x < 0x1p-100f && x > -0x1p-100f) exchange<D, IS_SHARED>(place, [=](Value old) { return old + x; });
  else atomicAdd((Value*)place, x);
}

// An array's `len` elements from the word `first` of a block's tallies. They start as what changes nothing.
struct Tally {
  u32 first, len;

  // Null if the array has none.
  template <class Bits> __device__ __forceinline__ Bits* begin(u64* tallies, Bits neutral) const {
    Bits* const tally = (Bits*)(tallies + first);
    ROLLED for (u32 at = threadIdx.x; at < len; at += blockDim.x) tally[at] = neutral;
    return len > 0 ? tally : nullptr;
  }

  // The elements that are still neutral include those between the array's own.
  template <class D, Access ACCESS, class Bits>
  __device__ __forceinline__ void end(const Bits* tally, Bits neutral, Bits* array) const {
    ROLLED for (u32 at = threadIdx.x; at < len; at += blockDim.x) {
      if (tally[at] != neutral) accumulate<D, ACCESS, false>(array + at, D::value(tally[at]));
    }
  }
};
