// Laws that are a closed form of one uniform. Twin of keyrng/_src/laws/quantiles.py.
#pragma once

#include "laws/exponential.h"
#include "laws/staged.h"
#include "laws/truncated.h"

namespace keyrng::KEYRNG_TARGET::quantiles {

template <class T>
constexpr Form kFormOf = sizeof(T) == 4 ? Form::kWord : Form::kWide;

template <class F>
KEYRNG_INLINE F at_most(F x, Real<F> bound) {
  return x < bound ? x : splat<F>(bound);
}

template <class F>
KEYRNG_INLINE F at_least(F x, Real<F> bound) {
  return x > bound ? x : splat<F>(bound);
}

template <class F>
KEYRNG_INLINE F or_nan(MaskOf<F> is_valid, F x) {
  return is_valid ? x : splat<F>(Real<F>(__builtin_nan("")));
}

// e^x of either sign. As a square it overflows and underflows where it should.
template <class F, class T = Real<F>>
KEYRNG_INLINE F any_exponential(F x) {
  const F root = exponential(at_most(x * T(0.5), T(Format<T>::kBias * kLn2High / 1.5)));
  return root * root;
}

// A law whose value is `Quantile::at(prepared, signed uniform)`.
template <class Quantile, class T, class... Parameters>
struct Inversion : Staged<T, Parameters...> {
  static constexpr int kCost = sizeof(T) / 2;
  using Reads = Types<OwnStream<kFormOf<T>>>;

  template <class Output, class F, template <class> class Prepared, class W>
  static KEYRNG_INLINE F finish(const Prepared<F>& prepared, W word) {
    return Quantile::at(prepared, signed_unit<T>(word));
  }
};

template <class F>
struct Nothing {};

// A factor of the result, which is NaN for invalid parameters, and one of the exponent.
template <class F>
struct Factors {
  F scale, power;
};

template <class T>
struct Laplace : Inversion<Laplace<T>, T> {
  static constexpr const char* kName = "laplace";

  template <class F>
  static KEYRNG_INLINE Nothing<F> prepare() {
    return {};
  }

  template <class F>
  static KEYRNG_INLINE F at(Nothing<F>, F u) {
    const F minus_size = logarithm(2 * absolute(u));
    return u > 0 ? -minus_size : minus_size;
  }
};

template <class T>
struct Logistic : Inversion<Logistic<T>, T> {
  static constexpr const char* kName = "logistic";

  template <class F>
  static KEYRNG_INLINE Nothing<F> prepare() {
    return {};
  }

  template <class F>
  static KEYRNG_INLINE F at(Nothing<F>, F u) {
    const F minus_size = logarithm(absolute(u) / (1 - absolute(u)));
    return u > 0 ? minus_size : -minus_size;
  }
};

template <class T>
struct Rayleigh : Inversion<Rayleigh<T>, T, T> {
  static constexpr const char* kName = "rayleigh";

  template <class F>
  static KEYRNG_INLINE Factors<F> prepare(F scale) {
    return {or_nan(scale >= 0, scale), F{}};
  }

  template <class F>
  static KEYRNG_INLINE F at(const Factors<F>& factors, F u) {
    return factors.scale * square_root(2 * exponential_quantile(-u));
  }
};

template <class T>
struct Pareto : Inversion<Pareto<T>, T, T> {
  static constexpr const char* kName = "pareto";

  template <class F>
  static KEYRNG_INLINE Factors<F> prepare(F b) {
    return {or_nan(b >= 0, splat<F>(T(1))), 1 / at_least(b, Format<T>::kSmallest)};
  }

  template <class F>
  static KEYRNG_INLINE F at(const Factors<F>& factors, F u) {
    return factors.scale * any_exponential(exponential_quantile(u) * factors.power);
  }
};

template <class T>
struct Weibull : Inversion<Weibull<T>, T, T, T> {
  static constexpr const char* kName = "weibull";

  template <class F>
  static KEYRNG_INLINE Factors<F> prepare(F scale, F concentration) {
    return {or_nan((scale >= 0) & (concentration >= 0), scale),
            T(0.5) / at_least(concentration, Format<T>::kSmallest)};
  }

  template <class F>
  static KEYRNG_INLINE F at(const Factors<F>& factors, F u) {
    const F exponent = logarithm(exponential_quantile(u)) * factors.power;
    const F root = exponential(at_most(exponent, T(Format<T>::kBias * kLn2High)));
    return factors.scale > Format<T>::kLargest ? factors.scale : factors.scale * root * root;
  }
};

template <class T>
struct LogNormal : Inversion<LogNormal<T>, T, T> {
  static constexpr const char* kName = "lognormal";

  template <class F>
  static KEYRNG_INLINE Factors<F> prepare(F sigma) {
    constexpr T kLargest = Format<T>::kLargest;
    return {or_nan(sigma == sigma, splat<F>(T(1))), at_least(at_most(sigma, kLargest), -kLargest)};
  }

  template <class F>
  static KEYRNG_INLINE F at(const Factors<F>& factors, F u) {
    return factors.scale * any_exponential(factors.power * truncated::long_normal(u));
  }
};

}  // namespace keyrng::KEYRNG_TARGET::quantiles
