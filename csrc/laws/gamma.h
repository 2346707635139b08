// The gamma law by Marsaglia and Tsang's rejection ("A simple method for generating gamma
// variables", 2000). Twin of keyrng/_src/laws/gamma.py, which derives it.
#pragma once

#include "laws/exponential.h"
#include "laws/normal.h"
#include "laws/staged.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET::gamma {

// One attempt's random numbers: a standard normal and a signed uniform.
template <class F>
struct Trial {
  F z, u;
};

// `normal_float` from all 32 bits.
template <class W>
KEYRNG_INLINE auto fine_normal(W word) {
  using I = LanesOf<int32_t, W>;
  const I odd = view<int32_t>(word | 1u);
  I gap = (odd < 0 ? odd : -odd) & 0x7fffffff;
  gap = gap < 0x80 ? splat<I>(0x80) : gap;
  gap = gap > 0x7fffff80 ? splat<I>(0x7fffff80) : gap;
  return convert<float>(odd) * quantile_ratio(convert<float>(gap));
}

// Floats take both from one wide word, and doubles from one each.
template <class W>
KEYRNG_INLINE auto trial_of(Halves<W> wide) {
  return Trial<LanesOf<float, W>>{fine_normal(wide.high), signed_float(wide.low)};
}

template <class W>
KEYRNG_INLINE auto trial_of(W first, W second) {
  return Trial<LanesOf<double, W>>{normal_double(first), signed_double(second)};
}

template <class F>
KEYRNG_INLINE auto is_valid(F a) {
  return a >= 0;
}

// Marsaglia and Tsang's d. Keeping it finite lets an infinite shape through.
template <class F, class T = Real<F>>
KEYRNG_INLINE F centre(F a) {
  const F largest = splat<F>(Format<T>::kLargest);
  return (a < largest ? a : largest) + (a < 1 ? splat<F>(T(2) / 3) : splat<F>(T(-1) / 3));
}

// Their c. An invalid shape gets 0, with which the first attempt succeeds.
template <class F, class T = Real<F>>
KEYRNG_INLINE F spread(F a) {
  return is_valid(a) ? (T(1) / 3) / square_root(centre(a)) : F{};
}

// A squeeze like Marsaglia and Tsang's: it holds for most accepted proposals and for no others,
// since the exponential exceeds its uniform and the penalty is at most (z y)^2 / (12 min(1, 1 +
// y)).
template <class F, class T = Real<F>>
KEYRNG_INLINE auto is_plainly_accepted(Trial<F> trial, F y) {
  const F unit = trial.u > 0 ? trial.u : trial.u + T(1), product = trial.z * y;
  return unit * T(12) * ((y < 0 ? y : F{}) + T(1)) > product * product;
}

template <class F, class T = Real<F>>
KEYRNG_INLINE auto is_accepted(Trial<F> trial, F y) {
  constexpr int kLastPower = sizeof(T) == 4 ? 10 : 20;
  F series = splat<F>(T(1) / kLastPower);
  KEYRNG_UNROLL
  for (int power = kLastPower - 1; power >= 4; --power) {
    series = mul_add(series, -y, splat<F>(T(1) / power));
  }
  const F square = y * y;
  const F direct = (y - shifted_logarithm(y, y > -1)) / square + (y / T(3) - T(0.5));
  const F penalty = trial.z * trial.z / T(3) * (absolute(y) < T(0.125) ? square * series : direct);
  return (y > -1) & (exponential_quantile(trial.u) >= penalty);
}

// The logarithm of the factor that takes shape a + 1 to shape a.
template <class F, class T = Real<F>>
KEYRNG_INLINE F log_shrinkage(F a, F u) {
  const F exponent = -exponential_quantile(u) / a;
  return a < Format<T>::kSmallest ? splat<F>(T(-__builtin_huge_val())) : a < 1 ? exponent : F{};
}

template <class F, class T = Real<F>>
KEYRNG_INLINE F proposal(F a, F y) {
  const F root = y + T(1);
  return centre(a) * (root * root * root);
}

template <class F, class T = Real<F>>
KEYRNG_INLINE auto is_central(F a, F y) {
  return (a >= 1) & (absolute(y) < T(0.25));
}

// The proposal less a, where it is central.
template <class F, class T = Real<F>>
KEYRNG_INLINE F deviation(F a, F y) {
  return mul_add(centre(a), y * mul_add(y, y + T(3), splat<F>(T(3))), splat<F>(T(-1) / 3));
}

// Each result has `of`, its value from the accepted y, and `shrunk`, which applies `log_shrinkage`.
struct Value {
  template <class F>
  static KEYRNG_INLINE F of(F a, F y) {
    return is_central(a, y) ? a + deviation(a, y) : proposal(a, y);
  }

  template <class F, class T = Real<F>>
  static KEYRNG_INLINE F shrunk(F value, F exponent) {
    const F half = exponential(exponent * T(0.5)), product = value * half * half;
    return product < Format<T>::kSmallest ? F{} : product;
  }
};

struct RelativeLog {
  template <class F, class T = Real<F>>
  static KEYRNG_INLINE F of(F a, F y) {
    const auto central = is_central(a, y);
    const F scale = a < 1 ? splat<F>(T(1)) : a;
    return shifted_logarithm((central ? deviation(a, y) : proposal(a, y)) / scale, central);
  }

  template <class F>
  static KEYRNG_INLINE F shrunk(F value, F exponent) {
    return value + exponent;
  }
};

// What is accepted is y. Shapes below 1 also read their own stream, to shrink the result.
template <class T, class Result>
struct Stages : Staged<T, T> {
  static constexpr uint32_t kAttempts = 16;
  static constexpr int kStreamsPerAttempt = sizeof(T) / 4, kCost = 4 * kStreamsPerAttempt;
  static constexpr bool kHasSqueeze = true, kReadsAreOptional = true;
  using Reads = Types<OwnStream<sizeof(T) == 4 ? Form::kWord : Form::kWide>>;

  template <class F>
  struct Shape {
    F a, spread;
  };

  template <class F>
  static KEYRNG_INLINE Shape<F> prepare(F a) {
    return {a, spread(a)};
  }

  template <class F, class... Wides>
  static KEYRNG_INLINE Proposal<F> squeeze(const Shape<F>& shape, Wides... wides) {
    const Trial<F> trial = trial_of(wides...);
    const F y = shape.spread * trial.z;
    return {y, !is_plainly_accepted(trial, y)};
  }

  template <class F, class... Wides>
  static KEYRNG_INLINE Proposal<F> attempt(const Shape<F>& shape, Wides... wides) {
    const Trial<F> trial = trial_of(wides...);
    const F y = shape.spread * trial.z;
    return {y, !is_accepted(trial, y)};
  }

  template <class F>
  static KEYRNG_INLINE MaskOf<F> wants_reads(const Shape<F>& shape) {
    return shape.a < 1;
  }

  template <class Output, class F, class... W>
  static KEYRNG_INLINE F finish(const Shape<F>& shape, F y, W... word) {
    F value = Result::of(shape.a, y);
    if constexpr (sizeof...(W) > 0) {
      value = Result::shrunk(value, log_shrinkage(shape.a, signed_unit<T>(word...)));
    }
    return is_valid(shape.a) ? value : splat<F>(T(__builtin_nan("")));
  }
};

}  // namespace keyrng::KEYRNG_TARGET::gamma

namespace keyrng::KEYRNG_TARGET {

template <class T>
struct Gamma : gamma::Stages<T, gamma::Value> {
  static constexpr const char* kName = "gamma";
};

template <class T>
struct GammaRelativeLog : gamma::Stages<T, gamma::RelativeLog> {
  static constexpr const char* kName = "gamma_relative_log";
};

}  // namespace keyrng::KEYRNG_TARGET
