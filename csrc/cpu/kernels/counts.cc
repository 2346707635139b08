// Kernels for Poisson and binomial counts.
#include "laws/counts.h"

#include <limits>

#include "cpu/rejection.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

// Each count is the sum of two whole numbers, or invalid if the first is NaN.
using Sums = Halves<TileArray<float>>;

struct Outcome {
  Halves<F32> sum;
  I32 rejected;
};

KEYRNG_INLINE Outcome outcome_of(const Count<F32>& count, Excursion<F32> excursion) {
  const F32 kept = excursion.rejected ? F32{} : excursion.value;
  return {{count.origin.high, mul_add(count.sign, kept, count.origin.low)}, excursion.rejected};
}

// The search for elements that share their parameters, with the thresholds worked out once.
class SharedSearch {
 public:
  template <class Law>
  explicit SharedSearch(Thresholds<Law, F32> thresholds) {
    for (int k = 0; k < kSearchTerms; ++k) {
      thresholds_[k] = thresholds.next(k)[0];
      usual_ += thresholds_[k] > 0x1p-10f;
    }
  }

  KEYRNG_INLINE Excursion<F32> attempt(Halves<U32> wide) const {
    const F32 uniform = fine_uniform(wide);
    I32 excursion{};
    int k = 0;
    for (; k < usual_; ++k) excursion = uniform < thresholds_[k] ? excursion + 1 : excursion;
    for (; k < kSearchTerms && any(uniform < thresholds_[k]); ++k) {
      excursion -= uniform < thresholds_[k];
    }
    return {convert<float>(excursion), excursion == kSearchTerms};
  }

 private:
  float thresholds_[kSearchTerms];
  int usual_ = 0;  // so many are always compared, which makes the next loop predictable
};

// Calls `attempt(where, wides)` until each element has a count. `where` is the position of the
// first lane, or a vector of positions.
template <class Attempt>
KEYRNG_INLINE void draw_until_accepted(const Tile& tile, const uint32_t* wides, Sums& sums,
                                       Attempt attempt) {
  Pending pending;
  const int size = tile.size();
  for (int i = 0; i < size; i += kLanes) {
    const Outcome outcome = attempt(i, load_halves(wides + 2 * i));
    store(sums.high.at + i, outcome.sum.high);
    store(sums.low.at + i, outcome.sum.low);
    pending.add(i, size, outcome.rejected);
  }
  pending.retry(tile, kCountAttempts - 1, [&](U32 positions, Halves<U32> wide) {
    const Outcome outcome = attempt(positions, wide);
    scatter(sums.low.at, positions, outcome.sum.low);
    return outcome.rejected;
  });
}

KEYRNG_INLINE F32 fetch(const Parameters<float>& parameter, int first) {
  return parameter.at<F32>(first);
}

KEYRNG_INLINE F32 fetch(const Parameters<float>& parameter, U32 positions) {
  return parameter.shared() ? parameter.at<F32>(0) : gather(parameter.values, positions);
}

template <class Law>
__attribute__((flatten, noinline)) void draw_sums(const Tile& tile, const void* output,
                                                  Sums& sums) {
  TileArray<float> storage[Law::kParameters];
  Parameters<float> parameters[Law::kParameters];
  bool shared = tile.size() > kLanes;
  for (int p = 0; p < Law::kParameters; ++p) {
    parameters[p] = tile.parameters(p, storage[p]);
    shared &= parameters[p].shared();
  }
  const auto count_at = [&](auto where) {
    F32 values[Law::kParameters];
    KEYRNG_UNROLL
    for (int p = 0; p < Law::kParameters; ++p) values[p] = fetch(parameters[p], where);
    return Law::prepare(values);
  };
  WordBuffer buffer;
  const uint32_t* wides = tile.draw(Form::kWide, buffer, output);

  if (!shared) {
    return draw_until_accepted(tile, wides, sums, [&](auto where, Halves<U32> wide) {
      const Count<F32> count = count_at(where);
      return outcome_of(count, attempt_excursion<Law>(count, wide));
    });
  }
  const Count<F32> count = count_at(0);
  const auto draw_by = [&](const auto& method) {
    draw_until_accepted(tile, wides, sums, [&](auto, Halves<U32> wide) {
      return outcome_of(count, method.attempt(wide));
    });
  };
  if (count.mean[0] < kSearchBelow) draw_by(SharedSearch(Thresholds<Law, F32>(count)));
  else draw_by(Hat<Law, F32>(count));
}

// The counts from position `first` on. Integers stop at their maximum, and have -1 for NaN.
template <class Output>
KEYRNG_INLINE auto counts_as(const Sums& sums, int first) {
  if constexpr (std::is_same_v<Output, float>) {
    return load<F32>(sums.high.at + first) + load<F32>(sums.low.at + first);
  } else {
    const auto doubles = [&](const TileArray<float>& part) {
      return convert<double>(load<LanesOf<float, F64>>(part.at + first));
    };
    const F64 count = doubles(sums.high) + doubles(sums.low);
    if constexpr (std::is_same_v<Output, double>) {
      return count;
    } else {
      const F64 largest = splat<F64>(double(std::numeric_limits<Output>::max()));
      const F64 held = count >= 0.0 ? (count < largest ? count : largest) : splat<F64>(-1.0);
      return convert<Output>(view<uint64_t>(held + kRounder<double>) -
                             view<uint64_t>(kRounder<double>));
    }
  }
}

template <class Law, class Output>
void fill(const Tile& tile) {
  Output* output = tile.output<Output>();
  Sums sums;
  draw_sums<Law>(tile, output, sums);
  const int size = tile.size();
  for (int i = 0; i < size; i += kLanesIn<decltype(counts_as<Output>(sums, 0))>) {
    store_up_to(output + i, counts_as<Output>(sums, i), size - i);
  }
}

template <class Law, class Output>
constexpr Kernel kernel_for(XLA_FFI_DataType dtype) {
  const char* name = Law::kHasTrials ? "binomial" : "poisson";
  return {
      {name, dtype, Law::kParameters, XLA_FFI_DataType_F32}, for_each_tile<fill<Law, Output>>, 4};
}

}  // namespace

#define KEYRNG_INTEGER_KERNELS(Output, dtype)            \
  kernel_for<Poisson, Output>(XLA_FFI_DataType_##dtype), \
      kernel_for<Binomial, Output>(XLA_FFI_DataType_##dtype)

extern const Kernel counts_kernels[] = {KEYRNG_INTEGER_KERNELS(int8_t, S8),
                                        KEYRNG_INTEGER_KERNELS(uint8_t, U8),
                                        KEYRNG_INTEGER_KERNELS(int16_t, S16),
                                        KEYRNG_INTEGER_KERNELS(uint16_t, U16),
                                        KEYRNG_INTEGER_KERNELS(int32_t, S32),
                                        KEYRNG_INTEGER_KERNELS(uint32_t, U32),
                                        KEYRNG_INTEGER_KERNELS(int64_t, S64),
                                        KEYRNG_INTEGER_KERNELS(uint64_t, U64),
                                        kernel_for<Binomial, float>(XLA_FFI_DataType_F32),
                                        kernel_for<Binomial, double>(XLA_FFI_DataType_F64),
                                        {}};

}  // namespace keyrng::KEYRNG_TARGET
