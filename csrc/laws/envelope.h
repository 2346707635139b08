// Rejection from a log-concave density on an interval. Twin of keyrng/_src/laws/envelope.py, which
// explains the method.
//
// A density is an aggregate of its parameters, with two members:
//   template <int kSign> Side<F> side(F room), the envelope in one direction;
//   Candidate<F> at(F y), what an offset proposes.
#pragma once

#include "laws/exponential.h"
#include "laws/staged.h"
#include "math/remainders.h"

namespace keyrng::KEYRNG_TARGET {

// The length of the envelope's flat part, and the area of its tail.
template <class F>
struct Side {
  F flat, tail;
};

template <class F>
struct Candidate {
  F value, log_density;
};

// How far a parabola runs until it has fallen by 1.
template <class F>
KEYRNG_INLINE F unit_fall(F descent, F curvature) {
  return Real<F>(2) / (descent + square_root(mul_add(descent, descent, curvature + curvature)));
}

// The side under a line that has fallen so far at this distance, and goes on at this rate.
template <class F>
KEYRNG_INLINE Side<F> side_along(F distance, F fall, F rate, F extent) {
  const F tail = Real<F>(1) / rate, flat = larger(mul_add(-fall, tail, distance), F{});
  const auto has_tail = (rate > F{}) & (flat + tail < extent);
  return {has_tail ? flat : extent, has_tail ? tail : F{}};
}

// The parameters are the room below and above the anchor, and then the density's own.
template <template <class> class Density, class T, class... Own>
struct Enveloped : Staged<T, T, T, Own...> {
  static constexpr uint32_t kAttempts = 64;
  static constexpr int kStreamsPerAttempt = sizeof(T) / 4, kCost = 10 * kStreamsPerAttempt;

  template <class F>
  struct Envelope {
    Density<F> density;
    F below, above;
    Side<F> left, right;
  };

  template <class F>
  static KEYRNG_INLINE Envelope<F> prepare(F below, F above, LanesOf<Own, F>... own) {
    const Density<F> density = {own...};
    return {density, below, above, density.template side<-1>(below),
            density.template side<1>(above)};
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> attempt(const Envelope<F>& envelope, WideOf<F> wide) {
    return tried(envelope, signed_float(wide.high), signed_float(wide.low));
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> attempt(const Envelope<F>& envelope, WideOf<F> place,
                                           WideOf<F> pick) {
    return tried(envelope, signed_double(place), signed_double(pick));
  }

  template <class Output, class F>
  static KEYRNG_INLINE F finish(const Envelope<F>&, F accepted) {
    return accepted;
  }

 private:
  template <class F>
  static KEYRNG_INLINE Proposal<F> tried(const Envelope<F>& envelope, F place, F pick) {
    const Side<F> left = envelope.left, right = envelope.right;
    const F flat = left.flat + right.flat, area = left.tail + flat + right.tail;
    const F under = (pick > F{} ? pick : T(1) + pick) * area;
    const F over = (pick > F{} ? T(1) - pick : -pick) * area;
    const auto is_left = under < left.tail, is_right = over < right.tail;
    const auto by_piece = [&](F on_left, F between, F on_right) {
      return is_left ? on_left : (is_right ? on_right : between);
    };

    const F depth = (is_left | is_right) ? exponential_quantile(place) : F{};
    const Candidate<F> point =
        envelope.density.at(by_piece(-mul_add(depth, left.tail, left.flat),
                                     mul_add(place, flat, place > F{} ? -left.flat : right.flat),
                                     mul_add(depth, right.tail, right.flat)));
    const F ceiling =
        by_piece(left.tail, flat, right.tail) * exponential(point.log_density + depth);
    const auto is_inside = (point.value >= -envelope.below) & (point.value <= envelope.above);
    return {point.value, !(is_inside & (by_piece(under, under - left.tail, over) <= ceiling))};
  }
};

}  // namespace keyrng::KEYRNG_TARGET
