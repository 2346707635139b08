// The inverse Gaussian law, by Michael, Schucany and Haas (1976). Twin of keyrng/_src/laws/wald.py.
#pragma once

#include "laws/quantiles.h"

namespace keyrng::KEYRNG_TARGET {

template <class T>
struct Wald : Staged<T, T> {
  static constexpr const char* kName = "wald";
  static constexpr Form kForm = quantiles::kFormOf<T>;
  using Reads = Types<OwnStream<kForm>, PartStream<kForm, 0>>;

  template <class F>
  struct Mean {
    F value, half_root;
  };

  template <class F>
  static KEYRNG_INLINE Mean<F> prepare(F given) {
    const F mean = quantiles::or_nan(given >= 0, quantiles::at_most(given, Format<T>::kLargest));
    return {mean, square_root(mean) * T(0.5)};
  }

  template <class Output, class F, class W>
  static KEYRNG_INLINE F finish(const Mean<F>& mean, W word, W coin_word) {
    const F half = absolute(truncated::long_normal(signed_unit<T>(word))) * mean.half_root;
    // Long before the square overflows, adding 1 to it changes nothing.
    const F hypotenuse = half > T(0x1p30) ? half : square_root(mul_add(half, half, splat<F>(T(1))));
    const F larger = half + hypotenuse, coin = 2 * absolute(signed_unit<T>(coin_word));
    const F factor = coin * (1 + larger * larger) < 1 ? larger : 1 / larger;
    return mean.value * factor * factor;
  }
};

}  // namespace keyrng::KEYRNG_TARGET
