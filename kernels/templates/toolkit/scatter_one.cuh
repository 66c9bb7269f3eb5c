// Puts values at a single index, which nothing can repeat. A thread has one value.

struct Args : Scatter {};

KERNEL {
  const u64 own = own_thread(), outer = args.outer == 1 ? 0 : own / args.inner;
  if (own >= args.outer * args.inner) return;
  const Bits value = args.value(own);
  const u64 index = from_start(*array<i64>(args.indices), args.len);
  if (index >= args.len) return report(args.flags, INDEX_OUT_OF_RANGE);
  array<Bits>(args.target)[(outer * (args.len - 1) + index) * args.inner + own] = value;
}
