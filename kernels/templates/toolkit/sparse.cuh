// What the launches on a sparse matrix share.

typedef Element::Value Value;

struct Sparse {
  u64 rows, starts, columns, values;

  __device__ __forceinline__ i64 start(u64 row) const { return __ldg(array<i64>(starts) + row); }
  __device__ __forceinline__ u32 column(i64 entry) const { return __ldg(array<u32>(columns) + entry); }
  __device__ __forceinline__ Value value(i64 entry) const { return __ldg(array<Value>(values) + entry); }
};
