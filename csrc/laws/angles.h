// Angles from the mean of a von Mises-Fisher distribution, by Wood's rejection (1994). Twin of
// keyrng/_src/laws/angles.py, which explains the method.
#pragma once

#include "laws/exponential.h"
#include "laws/staged.h"
#include "math/angles.h"

namespace keyrng::KEYRNG_TARGET {

// exp(x) - 1 for x <= 0.
template <class F, class T = Real<F>>
KEYRNG_INLINE F exp_less_one(F x) {
  F series = splat<F>(T(1));
  KEYRNG_UNROLL
  for (int n = sizeof(T) == 4 ? 8 : 15; n > 1; --n) {
    series = mul_add(x * (T(1) / n), series, splat<F>(T(1)));
  }
  return x > T(-0.5) ? x * series : exponential(x) - T(1);
}

template <class F>
struct Sphere {
  F freedom;  // the number of coordinates less 1
  F root;     // of Wood's b
};

template <class F, class T = Real<F>>
KEYRNG_INLINE Sphere<F> sphere_of(F kappa, F freedom) {
  kappa = kappa > 0 ? kappa : F{};
  const F half = freedom * T(0.5);
  const F hypotenuse = square_root(mul_add(kappa, kappa, half * half));
  const F middle = kappa > T(0x1p60) ? kappa : (kappa + hypotenuse) * T(0.5);
  return {freedom, square_root(half * T(0.5)) / square_root(middle)};
}

// What is accepted is the tangent of half the uniform direction's angle.
template <class T, class... Parameters>
struct AngleStages : Staged<T, Parameters...> {
  static constexpr uint32_t kAttempts = 48;

  template <class Output, class F>
  static KEYRNG_INLINE F finish(const Sphere<F>& sphere, F tangent) {
    return T(2) * arctangent(sphere.root * tangent);
  }
};

template <class T>
struct VonMises : AngleStages<T, T> {
  static constexpr const char* kName = "von_mises";
  static constexpr int kStreamsPerAttempt = sizeof(T) / 4, kCost = 6 * kStreamsPerAttempt;

  template <class F>
  static KEYRNG_INLINE Sphere<F> prepare(F kappa) {
    return sphere_of(kappa, splat<F>(T(1)));
  }

  // Floats take two uniforms from a wide word, and doubles one.
  template <class F, class W>
  static KEYRNG_INLINE Proposal<F> attempt(const Sphere<F>& circle, Halves<W> wide) {
    return attempt(circle, wide.high, wide.low);
  }

  template <class F, class W>
  static KEYRNG_INLINE Proposal<F> attempt(const Sphere<F>& circle, W first, W second) {
    const F place = signed_unit<T>(first), height = T(2) * absolute(signed_unit<T>(second));
    const F tangent = sin_pi(place) / sin_pi(T(0.5) - absolute(place));
    const F square = tangent * tangent, b = circle.root * circle.root;
    const F c = (T(0.5) + T(0.5) * b) * (T(1) + square) / mul_add(b, square, splat<F>(T(1)));
    return {tangent, !(height <= T(2.718281828459045) * c * exponential(-c))};
  }
};

template <class T>
struct PolarAngle : AngleStages<T, T, T> {
  static constexpr const char* kName = "polar_angle";
  static constexpr int kStreamsPerAttempt = sizeof(T) == 4 ? 2 : 3, kCost = 6 * kStreamsPerAttempt;

  template <class F>
  static KEYRNG_INLINE Sphere<F> prepare(F kappa, F freedom) {
    return sphere_of(kappa, freedom);
  }

  template <class F, class W>
  static KEYRNG_INLINE Proposal<F> attempt(const Sphere<F>& sphere, Halves<W> one, Halves<W> two) {
    return attempt(sphere, one.high, one.low, two.high);
  }

  template <class F, class W>
  static KEYRNG_INLINE Proposal<F> attempt(const Sphere<F>& sphere, W first, W second, W third) {
    const F radial = exponential_quantile(signed_unit<T>(first)), around = signed_unit<T>(second);
    const F exponent = sphere.freedom > 1 ? radial * (T(-2) / (sphere.freedom - T(1)))
                                          : splat<F>(-Format<T>::kLargest);
    const F radius_squared = -exp_less_one(exponent), across = sin_pi(T(0.5) - absolute(around));
    const F cosine = square_root(radius_squared) * sin_pi(around),
            greater = T(1) + absolute(cosine);
    const F lesser = mul_add(radius_squared * across, across, exponential(exponent)) / greater;
    const F above = cosine > 0 ? lesser : greater, below = cosine > 0 ? greater : lesser;
    const F b = sphere.root * sphere.root, y = (b - T(1)) * cosine / mul_add(b, above, below);
    const F penalty = sphere.freedom * (y - shifted_logarithm(y, y > -1));
    const F tangent = square_root(above / below);
    const auto is_kept = exponential_quantile(signed_unit<T>(third)) >= penalty;
    return {tangent, !(is_kept & (tangent <= Format<T>::kLargest))};
  }
};

}  // namespace keyrng::KEYRNG_TARGET
