// A tree of sums, and one step of a draw down it.
//
// Entry i of a level pairs with entry i + size / 2. If the size is odd, entry 0 is alone.
#pragma once

#include "cpu/picks/scores.h"
#include "math/scramble.h"

namespace keyrng::KEYRNG_TARGET::picks {

constexpr int kMaxDepth = 31;

// The levels of a tree. Level 0 holds the leaves, and level `depth` the total.
struct Levels {
  explicit Levels(int64_t leaves)
      : last(leaves - 1), depth(last ? 64 - __builtin_clzll(last) : 0) {}

  int64_t size(int level) const { return (last >> level) + 1; }
  int64_t half(int level) const { return size(level) / 2; }
  bool is_odd(int level) const { return size(level) % 2; }

  int64_t last;
  int depth;
};

// The partner's share of a pair, as a threshold for a random word. The lesser share is the one that
// is rounded, so that both keep their precision. The largest word stands for certainty.
template <class V>
KEYRNG_INLINE auto share_of(V own, V partner) {
  using T = Real<V>;
  const V least = lesser(own, partner) / (own + partner) * T(0x1p32) + T(0.5);
  const V words = lesser(least, splat<V>(T(0x1p31 - 0x1p7)));
  return view<uint32_t>(convert<int32_t>(partner > own ? -greater(words, splat<V>(T(1))) : words));
}

// A draw's random word for each level: scramble(scramble(first + level * step) + second). The
// multiplications that all levels share are done once.
template <class U>
struct LevelWords {
  static KEYRNG_INLINE LevelWords of(U first, U second) {
    return {first * kScrambleFirst, second * kScrambleFirst};
  }

  KEYRNG_INLINE auto takes_partner(uint32_t level, U share) const {
    U word = first + level * 0xC2B2AE35u * kScrambleFirst;
    word = (word ^ (word >> kScrambleShift)) * (kScrambleSecond * kScrambleFirst) + second;
    word = (word ^ (word >> kScrambleShift)) * kScrambleSecond;
    return lesser(word, splat<U>(0xFFFFFFFEu)) < share;
  }

  U first, second;
};

// Writes the next level's sums, and its shares if asked. Entry i of `width` rows lies at
// [i * width, (i + 1) * width). `sums` may be `level_sums`.
template <bool kWithShares, class T>
void add_pairs(const T* level_sums, int64_t size, int64_t width, T* sums, uint32_t* shares) {
  using V = Vector<T>;
  const int64_t distance = size / 2 * width, count = size * width - distance;
  const auto add = [&](int64_t i, V partner) __attribute__((always_inline)) {
    const V own = load<V>(level_sums + i);
    store(sums + i, own + partner);
    if constexpr (kWithShares) store(shares + i, share_of(own, partner));
  };
  int64_t i = 0;
  if (size % 2 && width == 1) {
    V partner = load<V>(level_sums + distance);
    partner[0] = 0;
    add(0, partner);
    i = kLanesIn<V>;
  } else if (size % 2) {
    for (; i < width; i += kLanesIn<V>) add(i, V{});
  }
  for (; i < count; i += kLanesIn<V>) add(i, load<V>(level_sums + i + distance));
}

}  // namespace keyrng::KEYRNG_TARGET::picks
