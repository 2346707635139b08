// The random rate of a negative binomial count, less its anchor. Twin of
// keyrng/_src/laws/gamma_rate.py, which explains the method.
#pragma once

#include "laws/counts.h"
#include "laws/gamma.h"
#include "math/exponents.h"

namespace keyrng::KEYRNG_TARGET {

// The parameters are n, the odds of a failure, and what the mean exceeds the anchor by.
struct GammaRate : Staged<float, float, float, float> {
  using Values = Gamma<float>;
  static constexpr const char* kName = "gamma_rate";
  static constexpr uint32_t kAttempts = Values::kAttempts;
  static constexpr int kCost = 6;
  static constexpr bool kHasSqueeze = true;
  using Reads = Types<OwnStream<Form::kWide>>;

  template <class F>
  struct Rate {
    Values::Shape<F> shape;
    F odds, rest;
  };

  template <class F>
  static KEYRNG_INLINE Rate<F> prepare(F n, F odds, F rest) {
    return {Values::prepare(n), odds, rest};
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> squeeze(const Rate<F>& law, WideOf<F> wide) {
    return Values::squeeze(law.shape, wide);
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> attempt(const Rate<F>& law, WideOf<F> wide) {
    return Values::attempt(law.shape, wide);
  }

  template <class Output, class F>
  static KEYRNG_INLINE F finish(const Rate<F>& law, F y, WideOf<F> wide) {
    using I = LanesOf<int32_t, F>;
    const F n = law.shape.a;
    F value = gamma::Value::of(n, y);
    if (any(n < 1.0f)) {
      value = gamma::Value::shrunk(value, gamma::log_shrinkage(n, signed_float(wide.high)));
    }
    const F product = value * law.odds, rate = product < kCeiling ? product : splat<F>(kCeiling);
    const auto anchored = n >= kAnchoredFrom;
    const I spread = n > 1.0f ? -(exponent_of(n) >> 1) : I{};
    const F dither =
        (convert<float>(view<int32_t>(wide.low >> 20)) - 2047.5f) * power_of_two(spread - 19);
    const F x = mul_add(rate, dither,
                        anchored ? mul_add(law.odds, gamma::deviation(n, y), law.rest) : rate);

    const I suited = exponent_of(anchored ? n * law.odds : x) + spread - 13;
    const I width = suited > -100 ? suited : splat<I>(-100);
    const F place = (convert<float>(view<int32_t>(wide.low & 0xfffffu)) + 0.5f) * 0x1p-20f;
    const F distance =
        (whole_part(absolute(x) * power_of_two(-width)) + place) * power_of_two(width);
    return x < 0.0f ? -distance : distance;
  }

 private:
  static constexpr float kAnchoredFrom = 16, kCeiling = 0x1p65f;
};

}  // namespace keyrng::KEYRNG_TARGET
