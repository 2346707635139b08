// Functions of angles for floats and doubles, by their series.
#pragma once

#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET {

constexpr double kPi = 3.141592653589793;

// sin(pi x) for |x| <= 1/2. Twin of sin_pi in keyrng/_src/numerics/elementary.py.
template <class F, class T = Real<F>>
KEYRNG_INLINE F sin_pi(F x) {
  constexpr int kDegree = sizeof(T) == 4 ? 13 : 21;
  double coefficient = 1;
  KEYRNG_UNROLL
  for (int n = 1; n <= kDegree; ++n) coefficient *= kPi / n;
  const F square = -x * x;
  F sum = splat<F>(T(coefficient));
  KEYRNG_UNROLL
  for (int n = kDegree; n > 1; n -= 2) {
    coefficient *= n * (n - 1) / (kPi * kPi);
    sum = mul_add(sum, square, splat<F>(T(coefficient)));
  }
  return x * sum;
}

template <class F, class T = Real<F>>
KEYRNG_INLINE F arctangent(F x) {
  // The angle is measured from the nearest multiple of pi/4, so its tangent is at most 0.415.
  const F size = absolute(x), one = splat<F>(T(1));
  const auto steep = size > T(2.414213562373095), slanted = size > T(0.414213562373095);
  const F rise = steep ? -one : slanted ? size - one : size;
  const F run = steep ? size : slanted ? size + one : one;
  const F tangent = rise / run, square = -tangent * tangent;
  constexpr int kDegree = sizeof(T) == 4 ? 17 : 39;
  F sum = splat<F>(T(1) / kDegree);
  KEYRNG_UNROLL
  for (int n = kDegree - 2; n > 0; n -= 2) sum = mul_add(sum, square, splat<F>(T(1) / n));
  const F axis = steep ? splat<F>(T(kPi / 2)) : slanted ? splat<F>(T(kPi / 4)) : F{};
  const F angle = mul_add(tangent, sum, axis);
  return x < 0 ? -angle : angle;
}

}  // namespace keyrng::KEYRNG_TARGET
