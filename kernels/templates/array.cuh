// As `global`, for a pointer that a loop moves or indexes: NVRTC 12.0 can hang on such a one from that.
template <class T> INLINE T* array(u64 address) {
  T* const pointer = (T*)address;
  __builtin_assume(__isGlobal((const void*)pointer));
  return pointer;
}
