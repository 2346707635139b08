// Makes a CPU kernel of a staged law. laws/staged.h describes the form.
#pragma once

#include "cpu/rejection.h"

namespace keyrng::KEYRNG_TARGET {

template <class Law>
class StagedTiles {
  using T = typename Law::Lane;
  using F = Vector<T>;
  static constexpr int kWidth = kLanesIn<F>;

 public:
  static void run(const Job& job, const Tiling& tiling, int64_t first_tile, int64_t end_tile) {
    run_as(typename Law::Outputs{}, job, tiling, first_tile, end_tile);
  }

 private:
  template <class... Output, class... Range>
  static void run_as(Types<Output...>, const Job& job, const Range&... range) {
    (..., (job.output_dtype == Dtype<Output>::kCode ? for_each_tile<fill<Output>>(job, range...)
                                                    : void()));
  }

  template <class Output>
  static void fill(const Tile& tile) {
    typename Preparer<Law>::Storage storage;
    const Preparer<Law> preparer(tile, storage);
    const void* prefetch = tile.output<Stored<Output>>();
    TileArray<T> accepted;
    if constexpr (Law::kAttempts > 0) {
      Rejection<Law>::run(tile, preparer, std::exchange(prefetch, nullptr), accepted.at);
    }
    const auto finish_with = [&](const auto&... reads) {
      finish<Output>(tile, preparer, accepted.at, reads...);
    };
    if constexpr (Law::kReadsAreOptional) {
      if (!wants_reads(tile, preparer)) return finish_with();
    }
    with_reads(tile, prefetch, typename Law::Reads{}, finish_with);
  }

  static KEYRNG_INLINE bool wants_reads(const Tile& tile, const Preparer<Law>& preparer) {
    const int end = preparer.shared() ? 1 : tile.size();
    for (int i = 0; i < end; i += kWidth) {
      if (any(Law::wants_reads(preparer.at(i)))) return true;
    }
    return false;
  }

  template <class Output, class... Reads>
  __attribute__((flatten)) static void finish(const Tile& tile, const Preparer<Law> preparer,
                                              const T* accepted, const Reads&... reads) {
    Stored<Output>* output = tile.output<Stored<Output>>();
    const int size = tile.size();
    const auto write = [&](auto prepared_at) {
      const auto values_at = [&](int i) {
        if constexpr (Law::kAttempts == 0) {
          return Law::template finish<Output>(prepared_at(i), reads.template at<F>(i)...);
        } else {
          return Law::template finish<Output>(prepared_at(i), load<F>(accepted + i),
                                              reads.template at<F>(i)...);
        }
      };
      for (int i = 0; i < size; i += kWidth) {
        store_values(output + i, values_at(i), size - i);
      }
    };
    if (preparer.shared()) write([prepared = preparer.at(0)](int) { return prepared; });
    else write([&](int i) { return preparer.at(i); });
  }

  template <int kFirst, class V, int... kLane>
  static KEYRNG_INLINE auto register_of(const V& lanes, std::integer_sequence<int, kLane...>) {
    return Vector<LaneType<V>>{lanes[kFirst + kLane]...};
  }

  template <class Output, class V>
  static KEYRNG_INLINE void store_values(Output* target, const V& lanes, int room) {
    static_assert(kLanesIn<V> == kWidth && sizeof(LaneType<V>) >= sizeof(Output));
    if constexpr (sizeof(LaneType<V>) > sizeof(Output)) {
      store_up_to(target, narrow<std::make_unsigned_t<Output>>(lanes), room);
    } else if constexpr (sizeof(V) <= sizeof(F)) {
      store_up_to(target, lanes, room);
    } else {
      // GCC would move a vector of two registers eight bytes at a time.
      constexpr int kHalf = kWidth / 2;
      constexpr auto half = std::make_integer_sequence<int, kHalf>{};
      store_up_to(target, register_of<0>(lanes, half), room);
      if (room > kHalf) store_up_to(target + kHalf, register_of<kHalf>(lanes, half), room - kHalf);
    }
  }
};

template <class Law>
constexpr Kernel staged_kernel() {
  return {staged_signature<Law>(), StagedTiles<Law>::run, Law::kCost};
}

}  // namespace keyrng::KEYRNG_TARGET
