// Many draws down stored trees, one in each lane.
#pragma once

#include "cpu/picks/levels.h"

namespace keyrng::KEYRNG_TARGET::picks {

KEYRNG_INLINE U32 gather_shares(const uint32_t* shares, U32 places) {
#if defined(__AVX512F__)
  // No place is negative. With a constant mask, GCC would make each gather wait for the last.
  const __mmask16 all = _mm512_cmpge_epi32_mask(__m512i(places), __m512i{});
  return U32(_mm512_mask_i32gather_epi32(__m512i{}, all, __m512i(places), shares, 4));
#else
  return gather(shares, places);
#endif
}

// `gather_shares` from a table of so many vectors.
template <int kVectors>
KEYRNG_INLINE U32 look_up(const uint32_t* shares, U32 places) {
  if constexpr (kVectors == 1) {
    return gather_near(shares, places & (kLanes - 1));
#if defined(__AVX512F__)
  } else if constexpr (kVectors == 2) {
    return U32(_mm512_permutex2var_epi32(load<__m512i>(shares), __m512i(places),
                                         load<__m512i>(shares + kLanes)));
#endif
  } else {
    constexpr uint32_t kHalf = kVectors / 2 * kLanes;
    const U32 low = look_up<kVectors / 2>(shares, places),
              high = look_up<kVectors / 2>(shares + kHalf, places);
    return (places & kHalf) != 0 ? high : low;
  }
}

// The shares of every pair in the trees of 2^width_bits interleaved rows.
class ShareTable {
 public:
  static constexpr int kDrawsAtOnce = 256;

  static int64_t size_for(int64_t leaves, int width_bits) {
    return ((leaves + kMaxDepth) << width_bits) + 8 * kLanes;
  }

  // Leaves the rows' totals at the start of `weights`.
  template <class T>
  ShareTable(Levels levels, int width_bits, T* weights, uint32_t* storage)
      : levels_(levels), width_bits_(width_bits) {
    for (int level = 0; level < levels.depth; ++level) {
      add_pairs<true>(weights, levels.size(level), int64_t{1} << width_bits, weights, storage);
      shares_[level] = storage;
      storage += levels.size(level + 1) << width_bits;
    }
  }

  static int64_t quad_words_for(int64_t leaves) { return leaves * 4 / 3 + 4 * kMaxDepth * kLanes; }

  // For many draws from one row. A quad holds a pair's share, those of the two pairs below it, and
  // a spare word. One load then serves two levels, which halves the gathers and the cache misses.
  void make_quads(const RowJob& job, uint32_t* storage) {
    for (int& level = levels_in_quads_; levels_.size(level + 2) > 4 * kLanes; level += 2) {
      const uint32_t *upper = shares_[level + 1], *lower = shares_[level];
      const int64_t vectors = divide_up(levels_.size(level + 2), kLanes);
      const int64_t half = levels_.half(level + 1);
      share(job, vectors, levels_.size(level + 1), [=](int64_t first, int64_t end) {
        for (int64_t i = first * kLanes; i < end * kLanes; i += kLanes) {
          const Halves<U32> even = zip(load<U32>(upper + i), load<U32>(lower + i + half));
          const Halves<U32> odd = zip(load<U32>(lower + i), U32{});
          const Halves<U32> front = zip(even.low, odd.low), back = zip(even.high, odd.high);
          const U32 quads[] = {front.low, front.high, back.low, back.high};
          KEYRNG_UNROLL
          for (int v = 0; v < 4; ++v) store(storage + 4 * i + v * kLanes, quads[v]);
        }
      });
      shares_[level] = storage;
      storage += 4 * vectors * kLanes;
    }
  }

  // Makes up to kDrawsAtOnce draws. `places` holds each draw's row, up to a whole vector.
  void walk(const uint32_t* words, int count, uint32_t* places, int32_t* output) const {
    LevelWords<U32> level_words[kDrawsAtOnce / kLanes];
    for (int i = 0; i < count; i += kLanes) {
      const uint32_t* source = words + 2 * i;
      alignas(64) uint32_t padded[2 * kLanes];
      if (count - i < kLanes) {
        memset(padded, 0, sizeof padded);
        memcpy(padded, source, (count - i) * 2 * sizeof(uint32_t));
        source = padded;
      }
      const Halves<U32> pair = load_halves(source);
      level_words[i / kLanes] = LevelWords<U32>::of(pair.low, pair.high);
    }
    // One level at a time for all draws, so that their cache misses overlap.
    for (int level = levels_.depth - 1; level >= levels_in_quads_; --level) {
      const uint32_t* shares = shares_[level];
      const uint32_t distance = levels_.half(level) << width_bits_;
      const auto step = [&](auto share_at) __attribute__((always_inline)) {
        for (unsigned vector = 0; vector * kLanes < unsigned(count); ++vector) {
          const U32 place = load<U32>(places + vector * kLanes);
          const I32 steps = level_words[vector].takes_partner(level, share_at(place));
          store(places + vector * kLanes, steps ? place + distance : place);
        }
      };
      // A level that fits in a few registers needs no gather.
      const int64_t pairs = levels_.size(level + 1) << width_bits_;
      if (pairs <= kLanes) step([=](U32 place) { return look_up<1>(shares, place); });
      else if (kLanes > 4 && pairs <= 2 * kLanes)
        step([=](U32 place) { return look_up<2>(shares, place); });
      else if (kLanes > 8 && pairs <= 4 * kLanes)
        step([=](U32 place) { return look_up<4>(shares, place); });
      else if (kLanes > 8 && pairs <= 8 * kLanes)
        step([=](U32 place) { return look_up<8>(shares, place); });
      else step([=](U32 place) { return gather_shares(shares, place); });
    }
    for (int level = levels_in_quads_ - 2; level >= 0; level -= 2) {
      step_through_quads(level, level_words, divide_up(count, kLanes), places);
    }
    for (int i = 0; i < count; i += kLanes) store(places + i, load<U32>(places + i) >> width_bits_);
    memcpy(output, places, count * sizeof(int32_t));
  }

 private:
  void step_through_quads(int level, const LevelWords<U32>* level_words, int vectors,
                          uint32_t* places) const {
    alignas(64) uint32_t quads[kDrawsAtOnce][4];
    const uint32_t* const table = shares_[level];
    _Pragma("GCC unroll 4") for (int i = 0; i < vectors * kLanes; ++i) {
      memcpy(quads[i], table + size_t{4} * places[i], sizeof quads[i]);
    }
    const uint32_t upper_half = levels_.half(level + 1), lower_half = levels_.half(level);
    for (int v = 0; v < vectors; ++v) {
      const Halves<U32> front = load_halves(quads[v * kLanes]);
      const Halves<U32> back = load_halves(quads[v * kLanes + kLanes / 2]);
      const U32 upper = shuffle<Unzip<0>>(front.low, back.low);
      const U32 below_own = shuffle<Unzip<0>>(front.high, back.high);
      const U32 below_partner = shuffle<Unzip<1>>(front.low, back.low);
      const I32 first = level_words[v].takes_partner(level + 1, upper);
      const I32 second = level_words[v].takes_partner(level, first ? below_partner : below_own);
      U32 place = load<U32>(places + v * kLanes);
      place = first ? place + upper_half : place;
      store(places + v * kLanes, second ? place + lower_half : place);
    }
  }

  const Levels levels_;
  const int width_bits_;
  const uint32_t* shares_[kMaxDepth];
  int levels_in_quads_ = 0;
};

}  // namespace keyrng::KEYRNG_TARGET::picks
