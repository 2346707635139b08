// Several vectors in lockstep. One alone leaves the processor waiting on each round's result.
#pragma once

#include "generators/stream.h"

namespace keyrng::KEYRNG_TARGET {

// A sparse bundle uses only its even lanes, which are those that x86's wide multiplication reads.
// A product then needs one multiplication and one shuffle, which saves more than idle lanes cost.
template <int kSize, bool kSparse = false>
struct Bundle {
  static constexpr int kVectors = kSize;
  static constexpr int kWordsPerVector = kSparse ? kLanes / 2 : kLanes;
  U32 vector[kSize];

  // The bundle whose vector i is `make(i)`.
  template <class Make>
  static KEYRNG_INLINE Bundle of(Make make) {
    Bundle made;
    KEYRNG_UNROLL
    for (int i = 0; i < kSize; ++i) made.vector[i] = make(i);
    return made;
  }

  friend KEYRNG_INLINE Bundle operator+(const Bundle& a, const Bundle& b) {
    return of([&](int i) { return a.vector[i] + b.vector[i]; });
  }
  friend KEYRNG_INLINE Bundle operator+(const Bundle& a, uint32_t b) {
    return of([&](int i) { return a.vector[i] + b; });
  }
  friend KEYRNG_INLINE Bundle operator^(const Bundle& a, const Bundle& b) {
    return of([&](int i) { return a.vector[i] ^ b.vector[i]; });
  }
  friend KEYRNG_INLINE Bundle operator^(const Bundle& a, uint32_t b) {
    return of([&](int i) { return a.vector[i] ^ b; });
  }
};

template <int kSize>
KEYRNG_INLINE Bundle<kSize> rotate_left(Bundle<kSize> a, int distance) {
  return Bundle<kSize>::of([&](int i) { return rotate_left(a.vector[i], distance); });
}

template <class B>
KEYRNG_INLINE void set_vector(Halves<B>& halves, int number, Halves<U32> value) {
  halves.high.vector[number] = value.high;
  halves.low.vector[number] = value.low;
}

struct SwapNeighbours {
  static constexpr int source(int lane) { return lane ^ 1; }
};

template <int kSize, bool kSparse>
KEYRNG_INLINE auto mul_wide(const Bundle<kSize, kSparse>& a, uint32_t factor) {
  Halves<Bundle<kSize, kSparse>> product;
  KEYRNG_UNROLL
  for (int i = 0; i < kSize; ++i) {
    if constexpr (kSparse) {
      const U32 both = U32(mul_low_words(U64(a.vector[i]), splat<U64>(uint64_t{factor})));
      set_vector(product, i, {shuffle<SwapNeighbours>(both, both), both});
    } else {
      set_vector(product, i, mul_wide(a.vector[i], factor));
    }
  }
  return product;
}

// One vector of each word.
template <class B, int kCount>
KEYRNG_INLINE Words<U32, kCount> vector_of(const Words<B, kCount>& words, int number) {
  Words<U32, kCount> picked;
  KEYRNG_UNROLL
  for (int i = 0; i < kCount; ++i) picked.word[i] = words.word[i].vector[number];
  return picked;
}

template <class B, int kCount>
KEYRNG_INLINE void set_vector(Words<B, kCount>& words, int number,
                              const Words<U32, kCount>& value) {
  KEYRNG_UNROLL
  for (int i = 0; i < kCount; ++i) words.word[i].vector[number] = value.word[i];
}

}  // namespace keyrng::KEYRNG_TARGET
