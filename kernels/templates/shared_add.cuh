// Adds atomically in shared memory, where only 32 bits have an instruction: more would take a loop of exchanges.
INLINE void add_shared(u32* sum, u32 term) { atomicAdd(sum, term); }
INLINE void add_shared(u64* sum, u64 term) {
  const u32 low = term, carry = atomicAdd((u32*)sum, low) > ~low, high = (u32)(term >> 32) + carry;
  if (high != 0) atomicAdd((u32*)sum + 1, high);
}
