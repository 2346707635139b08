// A keyed bijection on [0, n), for n up to 2^32: a Feistel network with cycle walking (Black and
// Rogaway, 2002). Twin of keyrng/_src/laws/permutation.py.
#pragma once

#include "laws/staged.h"
#include "math/scramble.h"

namespace keyrng::KEYRNG_TARGET {

template <class W>
struct FeistelNetwork {
  static constexpr uint32_t kRounds = 12;
  W key, key_step, last, low_bits;

  KEYRNG_INLINE W two_rounds(W index, uint32_t done) const {
    const W high_count = (last >> low_bits) + 1, first_key = key + key_step * done;
    W high = index >> low_bits;
    const W low = (index + (scramble(high + first_key) >> (32 - low_bits))) &
                  ((splat<W>(1u) << low_bits) - 1);
    high += mul_high(scramble(low + (first_key + key_step)), high_count);
    high = high - high_count < high ? high - high_count : high;
    return high << low_bits | low;
  }

  // Maps an image again until it is at most `last`. Lanes that are `outside` are mapped at once.
  KEYRNG_INLINE W walk(W image, MaskOf<W> outside) const {
    for (; any(outside); outside = image > last) {
      W next = image;
      for (uint32_t done = 0; done < kRounds; done += 2) next = two_rounds(next, done);
      image = outside ? next : image;
    }
    return image;
  }
};

// The parameters are n - 1 and half of its bit length.
struct Permuted : Staged<uint32_t, uint32_t, uint32_t> {
  static constexpr const char* kName = "permuted";
  static constexpr int kCost = 2;
  using Outputs = Types<int32_t, uint32_t>;
  using Reads = Types<KeyWord<0>, KeyWord<1>, LowIndex>;

  template <class W>
  struct Domain {
    W last, low_bits;
  };

  template <class W>
  static KEYRNG_INLINE Domain<W> prepare(W last, W low_bits) {
    return {last, low_bits};
  }

  template <class Output, class W>
  static KEYRNG_INLINE W finish(const Domain<W>& domain, W key, W key_step, W index) {
    const W start = index < domain.last ? index : domain.last;
    return FeistelNetwork<W>{key, key_step, domain.last, domain.low_bits}.walk(start, W{} == W{});
  }
};

}  // namespace keyrng::KEYRNG_TARGET
