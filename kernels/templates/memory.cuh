// The arrays that a user's kernel indexes.

enum Access { Read, Write, Add, Min, Max };

// Applies `update` to an element atomically. It gives up once that would change nothing.
template <class D, class Update> INLINE void exchange(typename D::Bits* place, Update update) {
  for (typename D::Bits old = *(volatile typename D::Bits*)place;;) {
    const typename D::Bits next = D::bits(update(D::value(old))), seen = next == old ? old : atomicCAS(place, old, next);
    if (seen == old) return;
    old = seen;
  }
}

// Equal floats differ only as zeros, of which the negative has the higher bits.
template <class D> INLINE bool is_below(typename D::Value a, typename D::Value b) {
  return a < b || (a == b && D::bits(a) > D::bits(b));
}

template <class D, int RANK> struct Memory {
  typedef typename D::Value Value;
  typename D::Bits* start;
  u64 len[RANK];
  i64 stride[RANK];

  __device__ __forceinline__ bool locate(const u64 (&index)[RANK], i64& offset, u32& faults) const {
    bool is_inside = true;
    UNROLLED for (int axis = 0; axis < RANK; axis++) is_inside &= index[axis] < len[axis], offset += index[axis] * stride[axis];
    if (!is_inside) faults |= INDEX_OUT_OF_RANGE;
    return is_inside;
  }

  __device__ __forceinline__ Value get(const u64 (&index)[RANK], u32& faults) const {
    i64 offset = 0;
    return D::value(locate(index, offset, faults) ? start[offset] : 0);
  }

  template <Access ACCESS> __device__ __forceinline__ void put(const u64 (&index)[RANK], Value x, u32& faults) const {
    i64 offset = 0;
    if (!locate(index, offset, faults)) return;
    typename D::Bits* const place = start + offset;
    constexpr bool IS_FLOAT = (Value)0.5 != (Value)0 && (Value)0.5 != (Value)1;
    if constexpr (ACCESS == Write) *place = D::bits(x);
    else if constexpr (!IS_FLOAT && ACCESS == Add) atomicAdd(place, D::bits(x));
    else if constexpr (!IS_FLOAT && ACCESS == Min) atomicMin((Value*)place, x);
    else if constexpr (!IS_FLOAT) atomicMax((Value*)place, x);
    else if constexpr (ACCESS == Min) exchange<D>(place, [=](Value old) { return x != x || is_below<D>(x, old) ? x : old; });
    else if constexpr (ACCESS == Max) exchange<D>(place, [=](Value old) { return x != x || is_below<D>(old, x) ? x : old; });
    // The instruction for f32 flushes subnormals, which can matter only if the term is tiny.
    else if (sizeof(Value) == 4 && x < 0x1p-100f && x > -0x1p-100f) exchange<D>(place, [=](Value old) { return old + x; });
    else atomicAdd((Value*)place, x);
  }
};
