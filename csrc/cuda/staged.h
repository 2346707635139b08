// Makes a CUDA kernel of a staged law. laws/staged.h describes the form.
#pragma once

#include "cuda/chunk.h"
#include "cuda/entry.h"
#include "laws/staged.h"

namespace keyrng::KEYRNG_TARGET {

// One element's key and index, from which it reads whatever a law asks for.
template <class Gen, class Lane>
struct ElementStream {
  // Device code may not call `shift` itself.
  template <Form kForm>
  static constexpr int kShiftOf = Gen::shift(kForm);

  Words<uint32_t, Gen::kKeyWords> key;
  uint64_t index;

  KEYRNG_INLINE ElementStream child(uint32_t tag, uint32_t number) const {
    return {Gen::block(key, Halves<uint32_t>{tag, number}), index};
  }

  template <Form kForm>
  KEYRNG_INLINE auto read(OwnStream<kForm>) const {
    constexpr int kShift = kShiftOf<kForm>, kWords = kForm == Form::kWord ? 1 : 2;
    const Halves<uint32_t> counter = {uint32_t(index >> kShift >> 32), uint32_t(index >> kShift)};
    auto words = Gen::template elements<kForm>(Gen::block(key, counter));
    // Registers cannot be indexed, so each later element of the block may replace the first.
    KEYRNG_UNROLL
    for (int element = 1; element < 1 << kShift; ++element) {
      const bool is_wanted = int(index % (1 << kShift)) == element;
      KEYRNG_UNROLL
      for (int i = 0; i < kWords; ++i) {
        const uint32_t first = words.word[i], later = words.word[element * kWords + i];
        words.word[i] = is_wanted ? later : first;
      }
    }
    if constexpr (kForm == Form::kWord) return words.word[0];
    else if constexpr (sizeof(Lane) == 4) return Halves<uint32_t>{words.word[1], words.word[0]};
    else return uint64_t{words.word[1]} << 32 | words.word[0];
  }

  template <Form kForm, uint32_t kTag, uint32_t kNumber>
  KEYRNG_INLINE auto read(ChildStream<kForm, kTag, kNumber>) const {
    return child(kTag, kNumber).read(OwnStream<kForm>{});
  }

  template <int kNumber>
  KEYRNG_INLINE uint32_t read(KeyWord<kNumber>) const {
    return key.word[kNumber];
  }

  KEYRNG_INLINE uint32_t read(LowIndex) const { return uint32_t(index); }

  static constexpr int kBlocksAtOnce = 1;
  KEYRNG_INLINE ElementStream read(AnyBlocks) const { return *this; }

  template <class Use>
  KEYRNG_INLINE auto with_generator(Use use) const {
    return use(*this);
  }

  KEYRNG_INLINE Halves<uint32_t> words_at(uint32_t high) const {
    const auto block = Gen::block(key, Halves<uint32_t>{high, uint32_t(index)});
    return {block.word[0], block.word[1]};
  }
};

// A thread takes one element at a time, and loops over its attempts. One kernel writes all of a
// law's output dtypes, as only `finish` differs between them.
template <class Gen, class Law>
class StagedFiller {
  using F = typename Law::Lane;
  using Stream = ElementStream<Gen, F>;

 public:
  // Planned at this size, a chunk is one element.
  static constexpr int kElementBytes = kChunkBytes;

  static KEYRNG_INLINE void run(const Plan& plan, uint32_t thread_block, uint32_t thread) {
    int64_t number = int64_t{thread_block} * (kThreads * plan.steps) + thread;
    KEYRNG_ROLLED
    for (int step = 0; step < plan.steps && number < plan.chunks; ++step, number += kThreads) {
      const Chunk element = locate<kElementBytes>(plan, number);
      if (element.size > 0) fill_element(plan, element);
    }
  }

 private:
  static KEYRNG_INLINE void fill_element(const Plan& plan, const Chunk& element) {
    const Stream stream = {key_of<Gen>(plan.job, element.key), element.index};
    const auto prepared = prepare(plan, element, typename Law::Parameters{},
                                  std::make_integer_sequence<int, Law::Parameters::kCount>{});
    const auto finish_with = [&](auto... inputs) {
      finish(typename Law::Outputs{}, plan.job, element.position, prepared, inputs...);
    };
    if constexpr (Law::kAttempts == 0) {
      with_reads(typename Law::Reads{}, stream, prepared, finish_with);
    } else {
      const F accepted = first_accepted(stream, prepared,
                                        std::make_integer_sequence<int, Law::kStreamsPerAttempt>{});
      with_reads(typename Law::Reads{}, stream, prepared, finish_with, accepted);
    }
  }

  template <class... T, int... kNumber>
  static KEYRNG_INLINE auto prepare(const Plan& plan, const Chunk& element, Types<T...>,
                                    std::integer_sequence<int, kNumber...>) {
    return Law::template prepare<F>(
        parameter_at<Stored<T>>(plan, kNumber, element.key, element.position)...);
  }

  static KEYRNG_INLINE auto wide_of_turn(const Stream& stream, uint32_t turn) {
    Stream source = stream;
    if (turn > 0 || !Law::kStartsInOwnStream) {
      source = stream.child(kAttemptTag, turn - Law::kStartsInOwnStream);
    }
    return source.read(OwnStream<Form::kWide>{});
  }

  // The squeeze is left out: a warp would run the full test whenever one of its threads needed it.
  template <class Prepared, int... kStream>
  static KEYRNG_INLINE F first_accepted(const Stream& stream, const Prepared& prepared,
                                        std::integer_sequence<int, kStream...>) {
    KEYRNG_ROLLED
    for (uint32_t number = 0; number < Law::kAttempts; ++number) {
      const Proposal<F> proposal = Law::attempt(
          prepared, wide_of_turn(stream, number * Law::kStreamsPerAttempt + kStream)...);
      if (!proposal.rejected) return proposal.value;
    }
    return F{};
  }

  template <class... Read, class Prepared, class Use, class... Accepted>
  static KEYRNG_INLINE void with_reads(Types<Read...>, const Stream& stream,
                                       const Prepared& prepared, Use use, Accepted... accepted) {
    if constexpr (Law::kReadsAreOptional) {
      if (!Law::wants_reads(prepared)) return use(accepted...);
    }
    use(accepted..., stream.read(Read{})...);
  }

  template <class Output, class... Rest, class... Inputs>
  static KEYRNG_INLINE void finish(Types<Output, Rest...>, const Job& job, int64_t position,
                                   const Inputs&... inputs) {
    if (job.output_dtype == Dtype<Output>::kCode) {
      const auto value = Law::template finish<Output>(inputs...);
      Stored<Output>* output = static_cast<Stored<Output>*>(job.output) + position;
      if constexpr (sizeof value == sizeof *output) *output = bit_cast<Stored<Output>>(value);
      else *output = Stored<Output>(value);
    } else if constexpr (sizeof...(Rest) > 0) {
      finish(Types<Rest...>{}, job, position, inputs...);
    }
  }
};

// A law with so many parameters needs more than half of a multiprocessor's registers.
template <class Gen, class Law>
constexpr int kLeastBlocks<StagedFiller<Gen, Law>> = Law::Parameters::kCount > 8 ? 1 : 2;

template <class Law>
Kernel staged_kernel() {
  return kernel_of<StagedFiller, Law>(staged_signature<Law>(), Generators{});
}

}  // namespace keyrng::KEYRNG_TARGET
