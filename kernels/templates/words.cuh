// Any value as 32-bit words, which is how it moves between lanes and between blocks.

template <class T> union Words {
  enum { COUNT = (sizeof(T) + 3) / 4 };
  T value;
  u32 word[COUNT];
};

// Leaves a value for another block. The padding is written too, since it will be read.
template <class T> INLINE void leave(Words<T>* place, const T& value) {
  const Words<T> words = {value};
  UNROLLED for (int i = 0; i < words.COUNT; i++) __stcg(place->word + i, words.word[i]);
}

// What another block has left, past the first-level cache.
template <class T> INLINE T collect(const Words<T>* place) {
  Words<T> words;
  UNROLLED for (int i = 0; i < words.COUNT; i++) words.word[i] = __ldcg(place->word + i);
  return words.value;
}
