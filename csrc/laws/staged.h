// The general form of a law, in three stages that are written once over lanes. cpu/staged.h and
// cuda/staged.h make kernels of it, and laws/gamma.h is an example.
//
// A staged law derives from Staged, and has these static members. F is one or more lanes of Lane.
//
//   kName, Outputs, and, if it is dearer than about 4 draws of bits, kCost.
//
//   template <class F> Prepared<F> prepare(LanesOf<Parameter, F>...)
//     Whatever depends on the parameters alone, in a struct of the law's own. It runs once if a
//     tile shares its parameters, and otherwise before each stage, less what that stage ignores.
//
//   template <class F> Proposal<F> attempt(const Prepared<F>&, WideOf<F>...)
//     Only for a law that rejects, which sets kAttempts. It gets the element's wide word from each
//     of the attempt's streams, which are numbered as in keyrng/_src/laws/rejection.py.
//
//   template <class Output, class F> auto finish(const Prepared<F>&, [F accepted,] Reads...)
//     Lanes of Output, or of a wider unsigned integer whose low end is the output. `accepted` is
//     the first accepted value, or 0 if all attempts failed.
//
// Three further members are optional, and change no value:
//
//   Proposal<F> squeeze(const Prepared<F>&, WideOf<F>...), with kHasSqueeze
//     A cheap first attempt. It may reject too much, as its rejects then take the first attempt.
//   void with_shared(const Prepared<F>&, Run run), with kHasWithShared
//     For a tile that shares its parameters: calls `run` with a quicker function from the wide
//     words to the proposal.
//   MaskOf<F> wants_reads(const Prepared<F>&), with kReadsAreOptional
//     Where no element wants them, `finish` is called without its Reads.
//
// Each stage must end, and stay within its tables, whatever the parameters are.
#pragma once

#include "call/job.h"
#include "generators/stream.h"

namespace keyrng::KEYRNG_TARGET {

// What `finish` can read. A stream gives WordOf<F> in Form::kWord, and WideOf<F> in Form::kWide.
template <Form kForm>
struct OwnStream {};
template <Form kForm, uint32_t kTag, uint32_t kNumber>
struct ChildStream {};
template <Form kForm, uint32_t kNumber>
using AttemptStream = ChildStream<kForm, kAttemptTag, kNumber>;
template <Form kForm, uint32_t kNumber>
using PartStream = ChildStream<kForm, kPartTag, kNumber>;
// These give WordOf<F>: a word of the key, and the low word of the element's index in its stream.
template <int kNumber>
struct KeyWord {};
struct LowIndex {};
// For a law that chooses its own counters. `with_generator(use)` returns `use(stream)`, which has:
//   child(tag, WordOf<F> number), the stream of the child key at that counter;
//   words_at(WordOf<F> high), the first two words of the block at (high, the element's low index);
//   kBlocksAtOnce. If it is above 1, `words_at` also takes so many Words, which is quicker.
struct AnyBlocks {};

template <class F>
using WordOf = LanesOf<uint32_t, F>;

// A wide word is two words beside 32-bit lanes, and one integer beside 64-bit lanes.
template <class F>
using WideOf =
    std::conditional_t<sizeof(F) == sizeof(WordOf<F>), Halves<WordOf<F>>, LanesOf<uint64_t, F>>;

template <class F>
struct Proposal {
  template <class Mask>
  KEYRNG_INLINE Proposal(F proposed, Mask is_rejected) : value(proposed), rejected(is_rejected) {}

  F value;
  MaskOf<F> rejected;
};

// LaneT is the 32-bit or 64-bit type that the law computes in. A law overrides what differs.
template <class LaneT, class... ParameterTypes>
struct Staged {
  using Lane = LaneT;
  using Parameters = Types<ParameterTypes...>;
  using Outputs = Types<LaneT>;
  using Reads = Types<>;
  static constexpr int kCost = 4;

  static constexpr uint32_t kAttempts = 0;
  static constexpr int kStreamsPerAttempt = 1;
  static constexpr bool kStartsInOwnStream = false;

  static constexpr bool kHasSqueeze = false;
  static constexpr bool kHasWithShared = false;
  static constexpr bool kReadsAreOptional = false;
};

template <class Law>
constexpr Signature staged_signature() {
  static_assert(Law::Parameters::kCount <= kMaxParameters);
  return {Law::kName, typename Law::Outputs{}, Law::Parameters::kCount, typename Law::Parameters{}};
}

}  // namespace keyrng::KEYRNG_TARGET
