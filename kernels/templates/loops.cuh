// Nested loops of a known depth, innermost first, that move OFFSETS offsets. Several have under 2^31 points in all.

template <int RANK> struct Loops {
  i64 len;
  Digit<OFFSETS> digit[RANK];

  // How far one offset has moved at the point `first + at`.
  __device__ __forceinline__ i64 offset(int which, i64 first, int at) const {
    const i64 outermost = digit[RANK - 1].stride[which];
    if (RANK == 1) return first * outermost + at * outermost;
    u32 index = first + at;
    i64 offset[OFFSETS] = {};
    UNROLLED for (int axis = 0; axis < RANK - 1; axis++) digit[axis].peel(index, offset);
    return offset[which] + index * outermost;
  }
};
