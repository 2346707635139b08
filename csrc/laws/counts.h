// Poisson and binomial counts. Twin of keyrng/_src/laws/counts.py, which explains the method.
#pragma once

#include "laws/staged.h"
#include "math/elementary.h"

namespace keyrng::KEYRNG_TARGET {

constexpr float kLargestCount = 0x1p40f;
constexpr float kFloat32Suffices = 0x1p17f;
constexpr float kRounding = 0x1p-17f;  // a rate or chance this far below 0 counts as 0
constexpr float kSearchBelow = 10;
constexpr int kSearchTerms = 40;

// A count of `origin.high + origin.low + sign * excursion`, where the excursion is what is drawn.
template <class F>
struct Count {
  Halves<F> origin;  // the high half is NaN for invalid parameters
  F sign;
  F n, p;        // p is at most 1/2; a Poisson count has neither
  F mean;        // rounded; 0 for invalid parameters
  F base, rest;  // a whole number, and what the exact mean exceeds it by
};

// floor(x) for x >= 0.
template <class F>
KEYRNG_INLINE F whole_part(F x) {
  const F nearest = (x + 0x1p23f) - 0x1p23f;
  return x < 0x1p23f ? (nearest > x ? nearest - 1.0f : nearest) : x;
}

// Where the excursion is counted from: a search starts at 0, and an envelope sits on the mean.
template <class F>
KEYRNG_INLINE F base_of(F mean) {
  return mean < kSearchBelow ? F{} : whole_part(mean);
}

// a * b - c, for a c near the product, by Dekker's product (1971): each factor is split in two, so
// that the four partial products are exact, with or without FMA.
template <class F>
KEYRNG_INLINE F dekker_product_less(F a, F b, F c) {
  const F a_top = bit_cast<F>(view<uint32_t>(a) & 0xfffff000u), a_end = a - a_top;
  const F b_top = bit_cast<F>(view<uint32_t>(b) & 0xfffff000u), b_end = b - b_top;
  const F crossed = mul_add(a_end, b_top, mul_add(a_top, b_end, mul_add(a_top, b_top, -c)));
  return mul_add(a_end, b_end, crossed);
}

// The rounded sum and its error, for |a| >= |b| or a = 0: Fast2Sum (Dekker, 1971).
template <class F>
KEYRNG_INLINE Halves<F> fast_two_sum(F a, F b) {
  const F sum = a + b;
  return {sum, (a - sum) + b};
}

// A uniform in [0, 1] that keeps 24 significant bits down to 2^-38.
template <class W>
KEYRNG_INLINE auto fine_uniform(Halves<W> wide) {
  const auto high = convert<float>(view<int32_t>(wide.high >> 1));
  return high * 0x1p-31f + convert<float>(view<int32_t>(wide.low >> 1)) * 0x1p-62f;
}

// Small means invert the distribution function by sequential search. This steps through the
// search's thresholds, and the excursion is how many exceed the uniform.
template <class Law, class F>
class Thresholds {
 public:
  KEYRNG_INLINE explicit Thresholds(const Count<F>& count) : n_(count.n), factor_(count.mean) {
    F log_of_none = -count.mean;
    if constexpr (Law::kHasTrials) {
      const F q = 1.0f - count.p, inverse = 1.0f / q;
      log_of_none = count.n * mul_add((1.0f - q) - count.p, inverse, logarithm(q));
      factor_ = count.p * inverse;
    }
    term_ = exponential(log_of_none) * (1 - 0x1p-16f);
  }

  // To be called with k = 0, 1, ...
  KEYRNG_INLINE F next(int k) {
    threshold_ -= term_;
    term_ *= (Law::kHasTrials ? (n_ - float(k)) * factor_ : factor_) * (1.0f / (k + 1));
    return threshold_;
  }

 private:
  F n_, factor_, term_, threshold_ = splat<F>(1.0f);
};

// Lanes that are not `wanted` get garbage, and do not prolong the loop.
template <class Law, class F, class W>
KEYRNG_INLINE Proposal<F> search(const Count<F>& count, Halves<W> wide, MaskOf<F> wanted) {
  const F uniform = wanted ? fine_uniform(wide) : splat<F>(2.0f);
  Thresholds<Law, F> thresholds(count);
  F excursion{};
  KEYRNG_UNROLL
  for (int first = 0; first < kSearchTerms; first += 4) {
    KEYRNG_UNROLL
    for (int k = first; k < first + 4; ++k) {
      excursion = uniform < thresholds.next(k) ? excursion + 1.0f : excursion;
    }
    if (!any(excursion == float(first + 4))) break;
  }
  return {excursion, excursion == float(kSearchTerms)};
}

// The search for a vector's elements that share their parameters, with its thresholds made once.
template <class F>
class SharedSearch {
 public:
  template <class Law>
  KEYRNG_INLINE explicit SharedSearch(Thresholds<Law, F> thresholds) {
    for (int k = 0; k < kSearchTerms; ++k) {
      thresholds_[k] = thresholds.next(k)[0];
      usual_ += thresholds_[k] > 0x1p-10f;
    }
  }

  KEYRNG_INLINE Proposal<F> attempt(WideOf<F> wide) const {
    const F uniform = fine_uniform(wide);
    LanesOf<int32_t, F> excursion{};
    int k = 0;
    for (; k < usual_; ++k) excursion = uniform < thresholds_[k] ? excursion + 1 : excursion;
    for (; k < kSearchTerms && any(uniform < thresholds_[k]); ++k) {
      excursion -= uniform < thresholds_[k];
    }
    return {convert<float>(excursion), excursion == kSearchTerms};
  }

 private:
  float thresholds_[kSearchTerms];
  int usual_ = 0;  // so many are always compared, which makes the next loop predictable
};

// -log(sqrt(2 pi mean) * Poisson's chance of `middle` - 1/2), given `excess` = middle - mean.
// This is Loader's deviance (2000), which does not cancel at large means, less Stirling's
// remainder.
template <class F>
KEYRNG_INLINE F deviance(F middle, F mean, F excess) {
  // The mean is doubled or halved until it is near, so that one series serves everywhere.
  const auto shift = (view<uint32_t>(middle) - view<uint32_t>(mean) + 0x400000u) & 0xff800000u;
  const F near = bit_cast<F>(view<uint32_t>(mean) + shift), moved = mean - near;
  const F log_scale = convert<float>(view<int32_t>(shift)) * float(0x1p-23 * (kLn2High + kLn2Low));
  const F gap = excess + moved, s = gap / (middle + near), square = s * s;
  const F series = mul_add((middle + middle) * square, atanh_excess(square), gap);
  const F stirling = middle / mul_add(middle * 24.0f, middle, splat<F>(1.3f));
  return mul_add(s, series, mul_add(middle, log_scale, moved) - stirling);
}

// Hörmann's transformed rejection (1993). It picks a cell of `width` integers, and spare bits pick
// one of those. `Envelope` in keyrng/_src/laws/counts.py explains the constants.
template <class Law, class F>
class Envelope {
 public:
  KEYRNG_INLINE explicit Envelope(const Count<F>& count)
      : base_(count.base), rest_(count.rest), mean_(count.mean) {
    const F q = 1.0f - count.p, variance = Law::kHasTrials ? count.mean * q : count.mean;
    const auto exponent = view<int32_t>(variance) >> 23;
    const auto width_bits = exponent > 139 ? ((exponent - 139) >> 1) << 23 : decltype(exponent){};
    width_ = bit_cast<F>(0x3f800000 + width_bits);
    const F per_width = bit_cast<F>(0x3f800000 - width_bits);
    const F spread = square_root(variance) * per_width, per_spread = 1.0f / spread;
    failures_ = count.n * q;
    tails_ = spread * 0.0628f - 0.041f;
    slope_ = spread * 2.53f + 1.1f;
    centre_ = (count.rest - (width_ - 1.0f) * 0.5f - (q - count.p) * 0.056f) * per_width;
    gain_ = (0.3535f - (2.0f - per_width) * 0.155f * per_spread) * per_spread;
  }

  template <class W>
  KEYRNG_INLINE Proposal<F> attempt(Halves<W> wide) const {
    const F u = (convert<float>(view<int32_t>(wide.high) >> 8) + 0.5f) * 0x1p-24f;
    const F stretch = 1.0f / (0.5f - absolute(u)), tail = tails_ * stretch;
    const F place = mul_add(tail + tail + slope_, u, centre_);
    const F cell = (place + kRounder<float>)-kRounder<float>;
    const W spare = (wide.high & 0xffu) | (wide.low << 8);
    const F jitter = convert<float>(view<int32_t>(spare) & (convert<int32_t>(width_) - 1));
    const F excursion = mul_add(cell, width_, jitter);

    const F middle = (base_ + excursion) + 0.5f, excess = (excursion - rest_) + 0.5f;
    F total = deviance(middle, mean_, excess);
    auto outside = middle < 0.0f;
    if constexpr (Law::kHasTrials) {
      const F other_middle = failures_ + (1.0f - excess);
      total += deviance(other_middle, failures_, 1.0f - excess);
      outside |= other_middle < 0.0f;
    }
    const F chance = exponential(-total) * (mul_add(tail, stretch, slope_) * gain_);
    const F v = (convert<float>(view<int32_t>(wide.low >> 1)) + 0.5f) * 0x1p-31f;
    return {excursion, outside | !(v <= chance)};
  }

 private:
  F base_, rest_, mean_, failures_, width_, tails_, slope_, centre_, gain_;
};

// The sum of two whole numbers, as `finish` returns it. Integers stop at their maximum, and have -1
// where `high` is NaN.
template <class Output, class F>
KEYRNG_INLINE auto sum_as(F high, F low) {
  const auto valid = high >= 0.0f;
  if constexpr (std::is_floating_point_v<Output>) {
    return convert<Output>(high) + convert<Output>(low);
  } else if constexpr (sizeof(Output) == 8) {
    const auto sum = sum_as<double>(valid ? high : splat<F>(-1.0f), valid ? low : F{});
    return view<uint64_t>(sum + kRounder<double>) - view<uint64_t>(kRounder<double>);
  } else {
    constexpr uint32_t kLargest = ~0u >> (32 - 8 * sizeof(Output) + std::is_signed_v<Output>);
    // Far from the limit the difference is rounded, but keeps its sign.
    const auto fits = high - float(kLargest + 1.0) < -low;
    high = fits ? high : F{};
    // A quarter of `high` fits in a signed word, which is all that SSE2 and AVX2 can convert to.
    const auto fours = convert<int32_t>(high * 0.25f);
    const auto rest = convert<int32_t>((high - convert<float>(fours) * 4.0f) + (fits ? low : F{}));
    const WordOf<F> sum = view<uint32_t>(fours) * 4u + view<uint32_t>(rest);
    return fits ? sum : valid ? splat<WordOf<F>>(kLargest) : splat<WordOf<F>>(~0u);
  }
}

// What both laws do with their Count. What is accepted is the excursion.
template <class Law, class... Parameters>
struct CountStages : Staged<float, Parameters...> {
  static constexpr uint32_t kAttempts = 48;
  static constexpr bool kStartsInOwnStream = true, kHasWithShared = true;

  // By whichever method suits each lane.
  template <class F>
  static KEYRNG_INLINE Proposal<F> attempt(const Count<F>& count, WideOf<F> wide) {
    const auto searches = count.mean < kSearchBelow;
    Proposal<F> found = {F{}, MaskOf<F>{}}, proposed = found;
    if (any(searches)) found = search<Law>(count, wide, searches);
    if (any(!searches)) proposed = Envelope<Law, F>(count).attempt(wide);
    return {searches ? found.value : proposed.value, searches ? found.rejected : proposed.rejected};
  }

  template <class F, class Run>
  static KEYRNG_INLINE void with_shared(const Count<F>& count, Run run) {
    const auto run_by = [&](const auto& method) {
      run([&](WideOf<F> wide) { return method.attempt(wide); });
    };
    if (count.mean[0] < kSearchBelow) run_by(SharedSearch<F>(Thresholds<Law, F>(count)));
    else run_by(Envelope<Law, F>(count));
  }

  template <class Output, class F>
  static KEYRNG_INLINE auto finish(const Count<F>& count, F excursion) {
    return sum_as<Output>(count.origin.high, mul_add(count.sign, excursion, count.origin.low));
  }
};

template <class... Floats>
using IntegersAnd =
    Types<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, Floats...>;

// The rate comes as a pair.
struct Poisson : CountStages<Poisson, float, float> {
  static constexpr const char* kName = "poisson";
  static constexpr bool kHasTrials = false;
  using Outputs = IntegersAnd<>;

  template <class F>
  static KEYRNG_INLINE Count<F> prepare(F rate, F rate_low) {
    const F mean = ((rate > 0.0f) & (rate <= kLargestCount)) ? rate : F{}, base = base_of(mean);
    const F start = rate > kLargestCount ? splat<F>(__builtin_inff()) : base;
    const Halves<F> origin = {rate >= -kRounding ? start : splat<F>(__builtin_nanf("")), F{}};
    const F low = mean > kFloat32Suffices ? rate_low : F{};
    return {origin, splat<F>(1.0f), F{}, F{}, mean, base, (mean - base) + low};
  }

  // A rate beyond the greatest fills an output of 32 bits or fewer, and is invalid for a wider one.
  template <class Output, class F>
  static KEYRNG_INLINE auto finish(const Count<F>& count, F excursion) {
    F origin = count.origin.high;
    if constexpr (sizeof(Output) == 8) origin = origin > kLargestCount ? splat<F>(-1.0f) : origin;
    return sum_as<Output>(origin, excursion);
  }
};

// n and p each come as a pair.
struct Binomial : CountStages<Binomial, float, float, float, float> {
  static constexpr const char* kName = "binomial";
  static constexpr bool kHasTrials = true;
  using Outputs = IntegersAnd<float, double>;

  template <class F>
  static KEYRNG_INLINE Count<F> prepare(F n_high, F n_low, F p_high, F given_p_low) {
    // The low half of p is dropped unless it moves the mean by 2^-15.5 standard deviations.
    const F moved = n_high * given_p_low * given_p_low;
    const F p_low = moved * 0x1p31f >= p_high * (1.0f - p_high) ? given_p_low : F{};
    const auto counts_failures = p_high > 0.5f;
    const F sign = counts_failures ? splat<F>(-1.0f) : splat<F>(1.0f);
    const Halves<F> rarer = fast_two_sum(counts_failures ? 1.0f - p_high : p_high, sign * p_low);
    const auto valid = (n_high >= 0.0f) & (n_high <= kLargestCount) & (rarer.high >= -kRounding);
    const F n = valid ? whole_part(n_high) : F{},
            p = (valid & (rarer.high > 0.0f)) ? rarer.high : F{};
    const F mean = n * p, base = base_of(mean);
    const F rest = dekker_product_less(n, p, base) + mul_add(n, rarer.low, n_low * p);
    const Halves<F> others = fast_two_sum(n, -base);
    const Halves<F> origin = {
        valid ? (counts_failures ? others.high : base) : splat<F>(__builtin_nanf("")),
        counts_failures ? others.low + n_low : F{}};
    return {origin, sign, n, p, mean, base, rest};
  }
};

}  // namespace keyrng::KEYRNG_TARGET
