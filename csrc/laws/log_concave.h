// Gamma and beta values on an interval, as offsets in their logarithm and logit. Twin of
// keyrng/_src/laws/log_concave.py, which explains the method.
#pragma once

#include "laws/envelope.h"

namespace keyrng::KEYRNG_TARGET {

template <class F>
struct Bend {
  F value, derivative;
};

template <class F>
KEYRNG_INLINE F held_exponent(F y) {
  return smaller(y, splat<F>(Real<F>(sizeof(Real<F>) == 8 ? 700 : 80)));
}

template <class Density, class F>
KEYRNG_INLINE Candidate<F> bent_candidate(const Density& density, F y) {
  const F bend = density.bend(y, exp_remainders(held_exponent(y))).value;
  return {y, mul_add(-density.weight, bend, density.slope * y)};
}

// The tangent touches at the logarithm of a known number, which spares it an exponential.
template <int kSign, class Density, class F>
KEYRNG_INLINE Side<F> bent_side(const Density& density, F curvature, F room) {
  using T = Real<F>;
  const F reach = smaller(unit_fall(absolute(density.slope), curvature),
                          splat<F>(T(sizeof(T) == 8 ? 0x1p500 : 0x1p50)));
  const F excess = reach * mul_add(reach, splat<F>(T(0.5)), splat<F>(T(1)));
  const Remainders<F> log = log_remainders(T(1) + excess, excess);
  Remainders<F> growth = {excess, log.beyond_tangent};
  if constexpr (kSign < 0) {
    const F loss = excess / (T(1) + excess);
    growth = {-loss, excess < T(1) ? mul_add(excess, loss, -log.beyond_tangent) : log.value - loss};
  }
  const F y = T(kSign) * log.value;
  const Bend<F> bend = density.bend(y, growth);
  return side_along(log.value, mul_add(density.weight, bend.value, -density.slope * y),
                    T(kSign) * mul_add(density.weight, bend.derivative, -density.slope), room);
}

template <class F>
struct LogGamma {
  F slope, weight;

  KEYRNG_INLINE Bend<F> bend(F, Remainders<F> growth) const {
    return {growth.beyond_tangent, growth.value};
  }

  KEYRNG_INLINE Candidate<F> at(F y) const { return bent_candidate(*this, y); }

  template <int kSign>
  KEYRNG_INLINE Side<F> side(F room) const {
    return bent_side<kSign>(*this, weight, room);
  }
};

template <class F>
struct LogitBeta {
  using T = Real<F>;
  F slope, weight, share;

  KEYRNG_INLINE Bend<F> bend(F y, Remainders<F> growth) const {
    const F excess = share * growth.value, ratio = T(1) + excess;
    const Remainders<F> log = log_remainders(ratio, excess);
    const F near = mul_add(share, growth.beyond_tangent, -log.beyond_tangent);
    const F far = mul_add(-share, y, y - held_exponent(y)) + log.value;
    return {excess < T(1) ? near : far, (T(1) - share) * excess / ratio};
  }

  KEYRNG_INLINE Candidate<F> at(F y) const { return bent_candidate(*this, y); }

  template <int kSign>
  KEYRNG_INLINE Side<F> side(F room) const {
    return bent_side<kSign>(*this, weight * share * (T(1) - share), room);
  }
};

template <class T>
struct LogGammaOffset : Enveloped<LogGamma, T, T, T> {
  static constexpr const char* kName = "log_gamma_offset";
};

template <class T>
struct LogitBetaOffset : Enveloped<LogitBeta, T, T, T, T> {
  static constexpr const char* kName = "logit_beta_offset";
};

}  // namespace keyrng::KEYRNG_TARGET
