// Checks indices, and narrows them for sorting.

struct Args {
  u64 keys, indices, count, len, flags;
};

KERNEL {
  if (own_thread() >= args.count) return;
  const u64 index = from_start(array<i64>(args.indices)[own_thread()], args.len);
  if (index >= args.len) report(args.flags, INDEX_OUT_OF_RANGE);
  array<Bits>(args.keys)[own_thread()] = index < args.len ? index : 0;
}
