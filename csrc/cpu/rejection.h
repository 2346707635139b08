// Rejection sampling over a tile. The rejected elements are packed together before each further
// attempt, so that no lane idles while another retries. Twin of keyrng/_src/laws/rejection.py.
#pragma once

#include "cpu/staged_inputs.h"

namespace keyrng::KEYRNG_TARGET {

template <class Law, class = std::make_index_sequence<Law::kStreamsPerAttempt>>
class Rejection;

template <class Law, size_t... kStream>
class Rejection<Law, std::index_sequence<kStream...>> {
  using T = typename Law::Lane;
  using F = Vector<T>;
  static constexpr int kStreams = Law::kStreamsPerAttempt, kWidth = kLanesIn<F>;
  static_assert(Law::kAttempts > 1 && !(Law::kHasSqueeze && Law::kStartsInOwnStream));

 public:
  // Stores each element's first accepted value. All of a law's output dtypes share this code.
  __attribute__((flatten, noinline)) static void run(const Tile& tile, Preparer<Law> preparer,
                                                     const void* prefetch, T* accepted) {
    WordBuffer buffers[kStreams];
    const uint32_t* first_words[kStreams];
    for (int turn = 0; turn < kStreams; ++turn, prefetch = nullptr) {
      first_words[turn] = turn == 0 && Law::kStartsInOwnStream
                              ? tile.draw(Form::kWide, buffers[turn], prefetch)
                              : tile.draw_child({kAttemptTag, subkey_of(turn)}, Form::kWide,
                                                buffers[turn], prefetch);
    }
    const auto draw = [&](auto prepared_at, auto attempt) {
      TileArray<uint32_t> pending;
      const int count =
          first_pass(tile, first_words, accepted, pending.at, [&](int i, auto... wides) {
            if constexpr (Law::kHasSqueeze) return Law::squeeze(prepared_at(i), wides...);
            else return attempt(i, wides...);
          });
      retry(tile, accepted, pending.at, count, attempt);
    };
    const auto draw_plainly = [&](auto prepared_at) {
      draw(prepared_at,
           [&](auto where, auto... wides) { return Law::attempt(prepared_at(where), wides...); });
    };

    // One vector does not repay a law's work on shared parameters.
    if (!preparer.shared() || tile.size() <= kLanes) {
      return draw_plainly([&](auto where) { return preparer.at(where); });
    }
    const auto prepared = preparer.at(0);
    const auto prepared_at = [&](auto) { return prepared; };
    if constexpr (Law::kHasWithShared) {
      Law::with_shared(prepared, [&](auto attempt) {
        draw(prepared_at, [&](auto, auto... wides) { return attempt(wides...); });
      });
    } else {
      draw_plainly(prepared_at);
    }
  }

 private:
  static constexpr uint32_t subkey_of(uint32_t turn) { return turn - Law::kStartsInOwnStream; }

  // The mask of kLanes elements, from `mask_at(offset)` for each register that they fill.
  template <class MaskAt>
  static KEYRNG_INLINE I32 joined(MaskAt mask_at) {
    const U32 first = U32(mask_at(0));
    if constexpr (kWidth == kLanes) return I32(first);
    else return I32(shuffle<Unzip<0>>(first, U32(mask_at(kWidth))));
  }

  // Tries every element in place. Lists the positions of those rejected, and returns their number.
  template <class Attempt>
  static KEYRNG_INLINE int first_pass(const Tile& tile, const uint32_t* const* words, T* accepted,
                                      uint32_t* pending, Attempt attempt) {
    const int size = tile.size();
    int count = 0;
    for (int i = 0; i < size; i += kLanes) {
      const I32 rejected = joined([&](int offset) {
        const int at = i + offset;
        const Proposal<F> proposal = attempt(at, words_at<Form::kWide, F>(words[kStream], at)...);
        store(accepted + at, proposal.value);
        return proposal.rejected;
      });
      const U32 positions = lane_numbers() + uint32_t(i);
      count += store_where(pending + count, positions, rejected & (I32(positions) < size));
    }
    return count;
  }

  static KEYRNG_INLINE WideOf<F> wide_from(const uint32_t* high, const uint32_t* low) {
    const Halves<WordOf<F>> halves = {load<WordOf<F>>(high), load<WordOf<F>>(low)};
    if constexpr (kWidth == kLanes) return halves;
    else return widen<uint64_t>(halves.high) << 32 | widen<uint64_t>(halves.low);
  }

  template <class Attempt>
  static KEYRNG_INLINE void retry(const Tile& tile, T* accepted, uint32_t* pending, int count,
                                  Attempt attempt) {
    TileArray<uint32_t> high[kStreams], low[kStreams];
    for (uint32_t number = Law::kHasSqueeze ? 0 : 1; number < Law::kAttempts && count > 0;
         ++number) {
      const int tried = count;
      // Spare lanes repeat a position, so they store the same value again.
      store(pending + tried, splat<U32>(pending[tried - 1]));
      for (int stream = 0; stream < kStreams; ++stream) {
        tile.draw_attempt_at(subkey_of(number * kStreams + stream), pending, tried, high[stream].at,
                             low[stream].at);
      }
      count = 0;
      for (int i = 0; i < tried; i += kLanes) {
        const I32 rejected = joined([&](int offset) {
          const int at = i + offset;
          const uint32_t* positions = pending + at;
          const Proposal<F> proposal =
              attempt(positions, wide_from(high[kStream].at + at, low[kStream].at + at)...);
          const F kept = proposal.rejected ? F{} : proposal.value;
          KEYRNG_UNROLL
          for (int lane = 0; lane < kWidth; ++lane) accepted[positions[lane]] = kept[lane];
          return proposal.rejected;
        });
        count += store_where(pending + count, load<U32>(pending + i),
                             rejected & (I32(lane_numbers()) < tried - i));
      }
    }
  }
};

}  // namespace keyrng::KEYRNG_TARGET
