// Zipf and logarithmic counts, by rejection from octaves. Twin of
// keyrng/_src/laws/dyadic_rejection.py, which explains the method.
#pragma once

#include "laws/exponential.h"
#include "laws/staged.h"
#include "math/exponents.h"

namespace keyrng::KEYRNG_TARGET {

namespace octaves {

constexpr int kCellDigits = 16;
constexpr uint32_t kHalfCell = 1 << (22 - kCellDigits);  // in the bits of a float
constexpr float kLastOctave = 100;

template <class F>
using Octave = LanesOf<int32_t, F>;

// NaN gets the lower end.
template <class F>
KEYRNG_INLINE F clipped(F parameter) {
  return parameter > 0x1p-60f ? (parameter < 64.0f ? parameter : splat<F>(64.0f))
                              : splat<F>(0x1p-60f);
}

template <class F>
class ZipfEnvelope {
 public:
  KEYRNG_INLINE explicit ZipfEnvelope(F excess)
      : power_(-1.0f - clipped(excess)),
        per_decay_(1.0f / (clipped(excess) * float(kLn2High + kLn2Low))) {}

  KEYRNG_INLINE Octave<F> octave(WordOf<F> word) const {
    const F place = exponential_quantile(signed_float(word)) * per_decay_;
    return convert<int32_t>(place < kLastOctave ? place : splat<F>(kLastOctave));
  }

  KEYRNG_INLINE F chance(Octave<F>, F significand) const {
    return exponential(power_ * logarithm(significand));
  }

 private:
  F power_, per_decay_;
};

template <class F>
class LogSeriesEnvelope {
 public:
  KEYRNG_INLINE explicit LogSeriesEnvelope(F rate) : rate_(clipped(rate)) {
    const Octave<F> knee = 127 - ((view<int32_t>(rate_) + 0x400000) >> 23);
    knee_ = knee > 0 ? knee : Octave<F>{};
    decay_ = rate_ * power_of_two(knee_);
    tail_ = exponential(rate_ - decay_) / (1.0f - exponential(-decay_));
    total_ = 1.0f + convert<float>(knee_) / tail_;
    per_decay_ = 1.0f / decay_;
  }

  KEYRNG_INLINE Octave<F> octave(WordOf<F> word) const {
    const F place = (convert<float>(view<int32_t>(word >> 1)) + 0.5f) * 0x1p-31f * total_;
    const Octave<F> beyond = convert<int32_t>(-logarithm(place) * per_decay_);
    const Octave<F> before = convert<int32_t>((place - 1.0f) * tail_);
    return place <= 1.0f ? knee_ + beyond : before < knee_ ? before : knee_ - 1;
  }

  KEYRNG_INLINE F chance(Octave<F> octave, F significand) const {
    const F steps = convert<float>(octave - knee_ + 1);
    const F allowed = steps > 0.0f ? steps * decay_ : rate_;
    return exponential(mul_add(-rate_ * power_of_two(octave), significand, allowed)) / significand;
  }

 private:
  F rate_, decay_, per_decay_, tail_;
  F total_;  // of all octaves, with the tail's mass as the unit
  Octave<F> knee_;
};

// What is accepted is the middle of a cell. The element's own stream picks a count in it.
template <template <class> class Envelope>
struct Stages : Staged<float, float> {
  static constexpr uint32_t kAttempts = 64;
  static constexpr int kCost = 6;
  using Outputs = Types<uint32_t, uint64_t>;
  using Reads = Types<OwnStream<Form::kWide>>;

  template <class F>
  static KEYRNG_INLINE Envelope<F> prepare(F parameter) {
    return Envelope<F>(parameter);
  }

  template <class F>
  static KEYRNG_INLINE Proposal<F> attempt(const Envelope<F>& envelope, WideOf<F> wide) {
    using W = WordOf<F>;
    const Octave<F> octave = envelope.octave(wide.high);
    const W digits = view<uint32_t>(octave < kCellDigits ? octave : splat<Octave<F>>(kCellDigits));
    const W fraction = (wide.low >> 9) & ~(splat<W>(0x7fffffu) >> digits);
    const W to_middle = octave > kCellDigits ? splat<W>(kHalfCell) : W{};
    const F significand = view<float>(fraction | to_middle | 0x3f800000u);
    const F uniform = 2.0f * absolute(signed_float(wide.low << digits));
    return {significand * power_of_two(octave), !(uniform <= envelope.chance(octave, significand))};
  }

  template <class Output, class F>
  static KEYRNG_INLINE auto finish(const Envelope<F>&, F cell, WideOf<F> spare) {
    constexpr uint32_t kWidth = 8 * sizeof(Output);
    const WordOf<F> bits = view<uint32_t>(cell), octave = (bits >> 23) - 127u;
    const WordOf<F> leading = (bits & ~kHalfCell) << 8 | 0x80000000u;
    auto digits = convert<Output>(leading | (spare.high >> (kCellDigits + 1))) << (kWidth - 32);
    if constexpr (kWidth == 64) {
      digits |= convert<Output>(spare.high << (31 - kCellDigits) | spare.low >> (kCellDigits + 1));
    }
    const WordOf<F> overflow = octave < kWidth ? WordOf<F>{} : splat<WordOf<F>>(1u);
    return digits >> convert<Output>((kWidth - 1 - octave) & (kWidth - 1)) |
           (Output{0} - convert<Output>(overflow));
  }
};

}  // namespace octaves

// The parameter is a - 1.
struct Zipf : octaves::Stages<octaves::ZipfEnvelope> {
  static constexpr const char* kName = "zipf";
};

// The parameter is -log(p).
struct LogSeries : octaves::Stages<octaves::LogSeriesEnvelope> {
  static constexpr const char* kName = "log_series";
};

}  // namespace keyrng::KEYRNG_TARGET
