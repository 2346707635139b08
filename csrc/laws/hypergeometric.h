// Hypergeometric counts, as binomial counts thinned once more. Twin of
// keyrng/_src/laws/hypergeometric.py, which explains the method.
#pragma once

#include "laws/counts.h"
#include "laws/uniform.h"

namespace keyrng::KEYRNG_TARGET {

// A count of `origin + sign * x`, where x is how many of the sampled items are marked.
template <class F>
struct Urn {
  LanesOf<int32_t, F> origin, sign;  // the origin is -1 for invalid parameters
  Count<F> binomial;
  F unsampled[2];  // the marked and the unmarked items outside the sample, if x is the base
  F means[2];      // the means of those two entries
  F margin;        // added to their deviances, it keeps the chance at most 1
};

// The parameters are the good items, the bad ones and the size of the sample.
struct Hypergeometric : Staged<float, int32_t, int32_t, int32_t> {
  static constexpr const char* kName = "hypergeometric";
  static constexpr uint32_t kAttempts = 80;
  static constexpr int kStreamsPerAttempt = 2, kCost = 10;
  static constexpr bool kHasWithShared = true;
  using Outputs = Types<int32_t>;

  template <class F, class I = LanesOf<int32_t, F>>
  static KEYRNG_INLINE Urn<F> prepare(I good, I bad, I sample) {
    const I wrapped_total = view<int32_t>(view<uint32_t>(good) + view<uint32_t>(bad));
    const auto valid = ((good | bad | sample) >= 0) & (wrapped_total >= sample);
    good = valid ? good : I{};
    bad = valid ? bad : I{};
    sample = valid ? sample : I{};
    const I one = splat<I>(1), rest = good + bad - sample;
    const auto counts_bad = bad < good, counts_rest = rest < sample;
    const I rarer = counts_bad ? bad : good, fewer = counts_rest ? rest : sample;
    const I good_among_fewer = counts_bad ? fewer : I{};
    const I origin = counts_rest ? good - good_among_fewer : good_among_fewer;

    // An empty sample has x = 0 in any urn, so it gets one in which no mean is 0.
    const I n = rarer < fewer ? rarer : fewer, larger = rarer + fewer - n;
    const I marked = larger > 1 ? larger : one, total = good + bad > 2 ? good + bad : one + one;
    const Halves<F> trials = pair_of(n), p = quotient(pair_of(marked), pair_of(total));
    const Count<F> binomial = Binomial::prepare<F>(trials.high, trials.low, p.high, p.low);
    const I base = convert<int32_t>(binomial.base);
    const F left = convert<float>(total - n);
    const F marked_mean = left * binomial.p, unmarked_mean = left * (1.0f - binomial.p);
    return {valid ? origin : -one,
            counts_bad == counts_rest ? one : -one,
            binomial,
            {convert<float>(marked - base), convert<float>(total - marked - n + base)},
            {marked_mean, unmarked_mean},
            left / (24.0f * marked_mean * unmarked_mean)};
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> attempt(const Urn<F>& urn, WideOf<F> first, WideOf<F> second) {
    return thinned(urn, Binomial::attempt(urn.binomial, first), second.high);
  }

  template <class F, class Run>
  static KEYRNG_INLINE void with_shared(const Urn<F>& urn, Run run) {
    Binomial::with_shared(urn.binomial, [&](auto propose) {
      run([&](WideOf<F> first, WideOf<F> second) {
        return thinned(urn, propose(first), second.high);
      });
    });
  }

  template <class Output, class F>
  static KEYRNG_INLINE auto finish(const Urn<F>& urn, F excursion) {
    const auto x = convert<int32_t>(urn.binomial.base) + convert<int32_t>(excursion);
    return urn.origin + urn.sign * x;
  }

 private:
  // Stirling's remainder for a count of 0, less what `deviance` takes it for.
  static constexpr float kMissedAtZero = 0.00387179f;

  template <class I, class F = LanesOf<float, I>>
  static KEYRNG_INLINE Halves<F> pair_of(I count) {
    return fast_two_sum(convert<float>(count & ~0xff), convert<float>(count & 0xff));
  }

  template <class F>
  static KEYRNG_INLINE Halves<F> quotient(Halves<F> a, Halves<F> b) {
    const F rough = a.high / b.high;
    const F remainder = a.low - dekker_product_less(rough, b.high, a.high) - rough * b.low;
    return fast_two_sum(rough, remainder / b.high);
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> thinned(const Urn<F>& urn, Proposal<F> proposal,
                                           WordOf<F> word) {
    F total = urn.margin;
    KEYRNG_UNROLL
    for (int entry = 0; entry < 2; ++entry) {
      const float sign = entry == 0 ? -1.0f : 1.0f;
      const F middle = urn.unsampled[entry] + (sign * proposal.value + 0.5f);
      const F excess = sign * (proposal.value - urn.binomial.rest) + 0.5f;
      total += deviance(middle, urn.means[entry], excess);
      total -= middle < 1.0f ? splat<F>(kMissedAtZero) : F{};
    }
    const F uniform = 2.0f * absolute(signed_float(word));
    return {proposal.value, proposal.rejected | !(uniform <= exponential(-total))};
  }
};

}  // namespace keyrng::KEYRNG_TARGET
