
// Several launches of the kernel above as one. blockIdx.z picks a member: how many blocks it has, and then its `Args`.
struct Group {
  u64 members, pitch;
};

extern "C" __global__ __launch_bounds__(BLOCK) void run(const Group group) {
  const u64* const own = global<const u64>(group.members) + blockIdx.z * group.pitch;
  if (blockIdx.x < own[0]) member(*(const Args*)(own + 1));
}
