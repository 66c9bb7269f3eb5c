// What the scatters share. With VARIANT 0 each value replaces the one before, and else they are added.

struct Scatter {
  u64 target, indices, values, constant;  // without values, each is the constant
  u64 outer, len, inner, count;
  u64 flags;

  __device__ __forceinline__ Bits value(u64 at) const { return values != 0 ? array<Bits>(values)[at] : (Bits)constant; }
};

// Values on their way to one element.
#if IS_FLOAT
typedef f64 Sum;
#else
typedef u64 Sum;
#endif

INLINE Sum term(Bits x) { return Element::value(x); }
INLINE Sum nothing() { return -(Sum)0; }
INLINE Sum combined(Sum earlier, Sum later) { return VARIANT == 0 ? later : earlier + later; }
INLINE void apply(Bits* element, Sum sum) { *element = Element::bits(combined(term(*element), sum)); }
