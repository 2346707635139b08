// Counts on an interval, as offsets from the likeliest. Twin of keyrng/_src/laws/count_offsets.py,
// which explains the method.
#pragma once

#include "laws/counts.h"
#include "laws/envelope.h"

namespace keyrng::KEYRNG_TARGET {

template <class F>
KEYRNG_INLINE F moved_middle(F middle, F offset) {
  return larger(middle + offset, splat<F>(0.5f));
}

template <class F>
KEYRNG_INLINE F stirling_change(F start, F end) {
  return stirling_remainder(end) - stirling_remainder(start);
}

// How much log k! grows over an offset, less offset * log(middle).
template <class F>
KEYRNG_INLINE F factorial_bend(F middle, F offset) {
  const F end = moved_middle(middle, offset), inverse = 1.0f / end;
  const F deviance = log_remainders(middle * inverse, -offset * inverse).beyond_tangent;
  return mul_add(end, deviance, -stirling_change(middle, end));
}

template <class Density, class F>
KEYRNG_INLINE Candidate<F> count_candidate(const Density& density, F y) {
  const F size = whole_part(absolute(y) + 0.5f), offset = y < 0.0f ? -size : size;
  return {offset, mul_add(density.slope, offset, -density.bend(offset))};
}

template <int kSign, class Density, class F>
KEYRNG_INLINE Side<F> count_side(const Density& density, F stiffness, F room) {
  constexpr float kDirection = kSign;
  const F descent = -kDirection * density.slope;
  const F reach = unit_fall(descent, stiffness / density.middle);
  const F easing = larger(kDirection * (1.0f - 0.5f * stiffness), F{});
  const F gain = reach * stiffness / mul_add(reach, easing, density.middle);
  return side_along(reach + 0.5f, reach * (descent + 0.5f * gain), descent + gain, room + 0.5f);
}

template <class F>
struct PoissonOffsets {
  F slope, middle;

  KEYRNG_INLINE F bend(F offset) const { return factorial_bend(middle, offset); }
  KEYRNG_INLINE Candidate<F> at(F y) const { return count_candidate(*this, y); }

  template <int kSign>
  KEYRNG_INLINE Side<F> side(F room) const {
    return count_side<kSign>(*this, splat<F>(1.0f), room);
  }
};

template <class F>
struct BinomialOffsets {
  F slope, middle, failures;

  KEYRNG_INLINE F bend(F offset) const {
    return factorial_bend(middle, offset) + factorial_bend(failures, -offset);
  }

  KEYRNG_INLINE Candidate<F> at(F y) const { return count_candidate(*this, y); }

  template <int kSign>
  KEYRNG_INLINE Side<F> side(F room) const {
    return count_side<kSign>(*this, 1.0f + middle / failures, room);
  }
};

// Negative binomial counts of n < 1.
template <class F>
struct ConvexFailures {
  F slope, middle, surplus;

  KEYRNG_INLINE F power() const { return larger(1.0f + surplus, splat<F>(0x1p-30f)); }

  KEYRNG_INLINE F shortfall(F own) const {
    const F share = surplus / own, deviance = log_remainders(1.0f + share, share).beyond_tangent;
    return mul_add(own, deviance, stirling_change(own, own + surplus));
  }

  KEYRNG_INLINE Candidate<F> at(F y) const {
    const F start = middle + 0.5f;
    const F log_x =
        smaller(log_one_plus(power() * larger(y, F{}) / start) / power(), splat<F>(80.0f));
    const F offset = whole_part(start * exp_remainders(log_x).value) + 1.0f;
    const F log_trials = log_one_plus(offset / (middle + surplus));
    const F rest = shortfall(middle) - shortfall(middle + offset);
    const F log_density = mul_add(slope, offset, mul_add(surplus, log_trials - log_x, rest));
    const F early = y < -1.0f ? splat<F>(-1.0f) : F{};
    return {y > 0.0f ? offset : early, y > 0.0f ? log_density : F{}};
  }

  template <int kSign>
  KEYRNG_INLINE Side<F> side(F room) const {
    if (kSign < 0) return {room, F{}};
    const F start = middle + 0.5f, offset = smaller(-1.0f / slope, room), excess = offset / start;
    const F growth = exp_remainders(power() * log_one_plus(excess)).value;
    const F distance = start * growth / power(), rate = -slope * (1.0f + excess) / (1.0f + growth);
    return side_along(distance, -slope * offset, rate,
                      offset < room ? splat<F>(__builtin_inff()) : distance);
  }
};

// `surplus` is n - 1. A vector skips the form that none of its elements takes.
template <class F>
struct NegativeBinomialOffsets {
  F slope, middle, surplus;

  KEYRNG_INLINE F stiffness() const { return surplus / (middle + surplus); }

  KEYRNG_INLINE F bend(F offset) const {
    const F trials = middle + surplus, end = moved_middle(middle, offset);
    const F per_trial = 1.0f / trials, per_end = 1.0f / end, growth = (end + surplus) * per_trial;
    const F own =
        log_remainders(growth * (middle * per_end), -offset * per_end * stiffness()).beyond_tangent;
    const F other = log_remainders(growth, offset * per_trial).beyond_tangent;
    const F stirling = stirling_change(trials, end + surplus) - stirling_change(middle, end);
    return mul_add(end, own, surplus * other) + stirling;
  }

  KEYRNG_INLINE Candidate<F> at(F y) const {
    const auto is_convex = surplus < 0.0f;
    Candidate<F> convex = {}, concave = {};
    if (any(is_convex)) convex = ConvexFailures<F>{slope, middle, surplus}.at(y);
    if (any(!is_convex)) concave = count_candidate(*this, y);
    return {is_convex ? convex.value : concave.value,
            is_convex ? convex.log_density : concave.log_density};
  }

  template <int kSign>
  KEYRNG_INLINE Side<F> side(F room) const {
    const auto is_convex = surplus < 0.0f;
    Side<F> convex = {}, concave = {};
    if (any(is_convex))
      convex = ConvexFailures<F>{slope, middle, surplus}.template side<kSign>(room);
    if (any(!is_convex)) concave = count_side<kSign>(*this, stiffness(), room);
    return {is_convex ? convex.flat : concave.flat, is_convex ? convex.tail : concave.tail};
  }
};

struct PoissonOffset : Enveloped<PoissonOffsets, float, float, float> {
  static constexpr const char* kName = "poisson_offset";
};

struct BinomialOffset : Enveloped<BinomialOffsets, float, float, float, float> {
  static constexpr const char* kName = "binomial_offset";
};

struct NegativeBinomialOffset : Enveloped<NegativeBinomialOffsets, float, float, float, float> {
  static constexpr const char* kName = "negative_binomial_offset";
};

}  // namespace keyrng::KEYRNG_TARGET
