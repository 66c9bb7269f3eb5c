// Puts values without sorting their indices. VARIANT 0 finds where each index is last, and VARIANT 1 puts those values.

struct Args : Scatter {
  u64 ends;  // for each row of the target, one more than the last position of its index; zeros at first
};

KERNEL {
  u64* const ends = array<u64>(args.ends);
  const u64 own = own_thread();
  if (VARIANT == 0) {
    if (own >= args.count) return;
    // From the last, so that an index that repeats seldom needs the atomic.
    const u64 end = args.count - own, index = from_start(array<i64>(args.indices)[end - 1], args.len);
    if (index >= args.len) report(args.flags, INDEX_OUT_OF_RANGE);
    else if (*(volatile u64*)(ends + index) < end) atomicMax(ends + index, end);
    return;
  }
  const u64 row = args.inner == 1 ? own : own / args.inner, outer = row < args.count ? 0 : row / args.count;
  if (outer >= args.outer) return;
  const u64 position = row - outer * args.count, index = from_start(array<i64>(args.indices)[position], args.len);
  const Bits value = args.value(own);
  if (index >= args.len || ends[index] != position + 1) return;
  array<Bits>(args.target)[(outer * args.len + index - row) * args.inner + own] = value;
}
