// The arrays that a user's kernel indexes.

template <class D, int RANK> struct Memory {
  typedef typename D::Value Value;
  typename D::Bits* start;
  u64 len[RANK];
  i64 stride[RANK];
  typename D::Bits* tally;  // takes the atomic updates, unless it is null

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
    if constexpr (ACCESS == Write) start[offset] = D::bits(x);
    else if (tally != nullptr) accumulate<D, ACCESS, true>(tally + offset, x);
    else accumulate<D, ACCESS, false>(start + offset, x);
  }
};
