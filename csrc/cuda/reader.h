// Two ways for a thread to read on along a stream, one block's worth of elements at a time.
#pragma once

#include "generators/stream.h"

namespace keyrng::KEYRNG_TARGET {

// For a run that begins with a block and keeps the counter's high word, which lets the compiler
// take much of the first rounds out of a loop.
template <class Gen, Form kForm>
class AlignedReader {
 public:
  using Key = Words<uint32_t, Gen::kKeyWords>;
  static constexpr int kShift = Gen::shift(kForm);

  static KEYRNG_INLINE bool can_read(uint64_t index, uint32_t elements) {
    return index % (1 << kShift) == 0 && uint32_t(index >> kShift) <= ~(elements >> kShift);
  }

  KEYRNG_INLINE AlignedReader(const Key& key, uint64_t index)
      : key_(key), counter_{uint32_t(index >> kShift >> 32), uint32_t(index >> kShift)} {}

  KEYRNG_INLINE auto next() {
    const Key block = Gen::block(key_, counter_);
    ++counter_.low;
    return Gen::template elements<kForm>(block);
  }

  KEYRNG_INLINE void skip(uint32_t elements) { counter_.low += elements >> kShift; }

 private:
  Key key_;
  Halves<uint32_t> counter_;
};

// For a run that begins anywhere.
template <class Gen, Form kForm>
class Reader {
 public:
  using Key = Words<uint32_t, Gen::kKeyWords>;
  static constexpr int kShift = Gen::shift(kForm), kWords = Gen::words_per_block(kForm);
  using Elements = Words<uint32_t, kWords>;

  KEYRNG_INLINE Reader(const Key& key, uint64_t index)
      : key_(key), counter_(index >> kShift), lead_(index % (1 << kShift) * (kWords >> kShift)) {
    if (lead_ != 0) held_ = next_block();
  }

  KEYRNG_INLINE Elements next() {
    const Elements fresh = next_block();
    if (lead_ == 0) return fresh;
    uint32_t both[2 * kWords];
    KEYRNG_UNROLL
    for (int i = 0; i < kWords; ++i) {
      both[i] = held_.word[i];
      both[kWords + i] = fresh.word[i];
    }
    held_ = fresh;
    // Registers cannot be indexed, so the words move down by each bit of the lead in turn.
    KEYRNG_UNROLL
    for (int bit = 1; bit < kWords; bit *= 2) {
      KEYRNG_UNROLL
      for (int i = 0; i + bit < 2 * kWords; ++i) both[i] = lead_ & bit ? both[i + bit] : both[i];
    }
    Elements elements;
    KEYRNG_UNROLL
    for (int i = 0; i < kWords; ++i) elements.word[i] = both[i];
    return elements;
  }

 private:
  KEYRNG_INLINE Elements next_block() {
    const Halves<uint32_t> counter = {uint32_t(counter_ >> 32), uint32_t(counter_)};
    ++counter_;
    return Gen::template elements<kForm>(Gen::block(key_, counter));
  }

  Key key_;
  uint64_t counter_;
  uint32_t lead_;  // words of the first block that lie before the run
  Elements held_ = {};
};

}  // namespace keyrng::KEYRNG_TARGET
