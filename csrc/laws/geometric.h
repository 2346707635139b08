// The geometric law. Twin of keyrng/_src/laws/geometric.py, which explains the method.
#pragma once

#include "laws/counts.h"
#include "laws/quantiles.h"

namespace keyrng::KEYRNG_TARGET {

// Floats serve outputs of up to 32 bits, and doubles those of 64.
template <class T>
struct Geometric : Staged<T, T> {
  using Signed = typename Format<T>::Signed;
  using Word = std::make_unsigned_t<Signed>;
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr Form kForm = quantiles::kFormOf<T>;

  static constexpr const char* kName = "geometric";
  static constexpr T kLeastWithoutRuns = kBits == 32 ? 0x1p-7 : 0x1p-17;
  using Outputs =
      std::conditional_t<kBits == 32, Types<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t>,
                         Types<int64_t, uint64_t>>;
  using Reads = Types<OwnStream<kForm>, PartStream<kForm, 0>>;

  template <class F>
  struct Runs {
    MaskOf<F> is_valid;
    LanesOf<Word, F> doublings;  // a run has 2^doublings trials
    F length, rate, per_depth;
  };

  template <class F>
  static KEYRNG_INLINE Runs<F> prepare(F given) {
    using I = LanesOf<Signed, F>;
    constexpr int kShift = Format<T>::kFractionBits;
    constexpr Signed kUnitRun = Format<T>::kBias - 1 - (kBits == 32 ? 6 : 16);
    const F p = quantiles::at_most(quantiles::at_least(given, Format<T>::kSmallest), T(1));
    const I wanted = kUnitRun - (view<Signed>(p) >> kShift), most = splat<I>(Signed(kBits - 1));
    const I doublings = wanted < 0 ? I{} : wanted < most ? wanted : most;
    const F length = bit_cast<F>((doublings + Format<T>::kBias) << kShift);
    const F rate = p < 1 ? -shifted_logarithm(-p, p < 1) : splat<F>(T(0x1p100));
    const MaskOf<F> is_valid = (given >= T(-kRounding)) & (given <= 1 + T(kRounding));
    return {is_valid, view<Word>(doublings), length, rate, 1 / (rate * length)};
  }

  template <class Output, class F, class W>
  static KEYRNG_INLINE W finish(const Runs<F>& in, W word, W spare) {
    constexpr Word kLargest = Word(-1) >> (kBits - 8 * sizeof(Output) + std::is_signed_v<Output>);
    const F all_runs = exponential_quantile(-signed_unit<T>(word)) * in.per_depth;
    const MaskOf<F> fits = all_runs * in.length < 2 * T(Word(1) << (kBits - 1));
    const F runs = fits ? all_runs : F{}, nearest = (runs + kRounder<T>)-kRounder<T>;
    const F whole = nearest > runs ? nearest - 1 : nearest;

    const W last = (splat<W>(Word(1)) << in.doublings) - 1, place = spare & last;
    const W mirrored = last - place;
    const F lead = convert<T>(view<Signed>(place - mirrored));
    const W chosen = runs - whole < in.rate * lead * T(0.5) ? mirrored : place;

    const W count = view<Word>(whole + kRounder<T>) - view<Word>(kRounder<T>);
    const W failures = (count << in.doublings) + chosen;
    const W trials = (fits & (failures < kLargest)) ? failures + 1 : splat<W>(kLargest);
    return in.is_valid ? trials : W{};
  }
};

// The same for a chance of at least kLeastWithoutRuns, whose runs are single trials. It saves the
// second stream, which is a third of the work.
template <class T>
struct GeometricWithoutRuns : Geometric<T> {
  using Reads = Types<OwnStream<Geometric<T>::kForm>>;

  template <class Output, template <class> class Runs, class F, class W>
  static KEYRNG_INLINE W finish(Runs<F> in, W word) {
    in.doublings = W{};
    in.length = splat<F>(T(1));
    return Geometric<T>::template finish<Output>(in, word, W{});
  }
};

}  // namespace keyrng::KEYRNG_TARGET
