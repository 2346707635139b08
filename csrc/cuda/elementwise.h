// Makes a CUDA kernel of an element-wise law. A thread shares no memory with others, and never
// waits for them.
#pragma once

#include "cuda/chunk.h"
#include "cuda/entry.h"
#include "cuda/reader.h"
#include "laws/catalogue.h"

namespace keyrng::KEYRNG_TARGET {

// The values of one chunk, held in registers and stored by one instruction.
template <class Output>
struct alignas(kChunkBytes) Packet {
  using Cell = std::conditional_t<sizeof(Output) == 8, uint64_t, uint32_t>;
  static constexpr int kValues = kChunkBytes / sizeof(Output);
  static constexpr int kPerCell = sizeof(Cell) / sizeof(Output), kBits = 8 * sizeof(Output);

  KEYRNG_INLINE void set(int i, Output value) {
    cells[i / kPerCell] |= Cell{value} << (i % kPerCell * kBits);
  }
  KEYRNG_INLINE Output get(int i) const { return cells[i / kPerCell] >> (i % kPerCell * kBits); }

  Cell cells[kValues / kPerCell] = {};
};

// The law of child keys, whose words are its values.
struct Blocks : Bits<uint32_t> {};

template <class Law>
constexpr Form kFormOf = std::is_same_v<Law, Blocks>       ? Form::kBlock
                         : sizeof(typename Law::Word) == 4 ? Form::kWord
                                                           : Form::kWide;

// An element is one value, except that in Form::kBlock each of its words is one.
template <class Gen, class Law>
class ElementwiseFiller {
  static constexpr Form kForm = kFormOf<Law>;
  using Word = typename Law::Word;
  using Output = typename Law::Output;
  using Parameter = typename Law::Parameter;
  using Key = Words<uint32_t, Gen::kKeyWords>;
  using Aligned = AlignedReader<Gen, kForm>;
  using Values = Packet<Output>;
  static constexpr int kValuesPerElement = kForm == Form::kBlock ? Gen::kKeyWords : 1;
  static constexpr int kValuesPerBlock = kValuesPerElement << Gen::shift(kForm);
  static constexpr int kChunkElements = Values::kValues / kValuesPerElement;
  static constexpr int kStepElements = kThreads * kChunkElements;

 public:
  static constexpr int kElementBytes = kValuesPerElement * sizeof(Output);

  // Takes the leanest of three loops that serves all of the thread's chunks.
  static KEYRNG_INLINE void run(const Plan& plan, uint32_t thread_block, uint32_t thread) {
    const int64_t number = int64_t{thread_block} * (kThreads * plan.steps) + thread;
    if (number >= plan.chunks) return;
    const Chunk first = locate<kElementBytes>(plan, number);
    if (Law::kParameters == 0 || !plan.has_element_parameters) {
      const int span = (plan.steps - 1) * kStepElements + kChunkElements;
      if (first.row_rest >= span && takes_one_store(target_of(plan.job, first), first.size) &&
          Aligned::can_read(first.index, span)) {
        return fill_along_row(plan, first);
      }
      const uint32_t column = plan.job.row_length - first.row_rest;
      if (plan.rows_are_alike && Aligned::can_read(first.index - column, plan.job.row_length)) {
        return fill_across_rows(plan, first.key, column, first.index - column);
      }
    }
    fill_anywhere(plan, first, number);
  }

 private:
  // The stream that a chunk draws from, and attempt 0's for a law that takes it.
  template <class AnyReader>
  struct Streams {
    KEYRNG_INLINE Streams(const Key& key, uint64_t index)
        : own(key, index), extra(Gen::block(key, Halves<uint32_t>{kAttemptTag, 0}), index) {}

    AnyReader own, extra;
  };

  // The parameters of one key.
  struct SharedParameters {
    KEYRNG_INLINE SharedParameters(const Job& job, int64_t key) {
      for (int p = 0; p < Law::kParameters; ++p) {
        values[p] = *entry_of<Parameter>(job.parameters[p], key);
      }
    }
    KEYRNG_INLINE Parameter operator()(int p, int) const { return values[p]; }

    Parameter values[2] = {};
  };

  // For long rows. The key stays in registers, and the loop is only rounds, law and store.
  static KEYRNG_INLINE void fill_along_row(const Plan& plan, const Chunk& first) {
    Streams<Aligned> streams(key_of<Gen>(plan.job, first.key), first.index);
    const SharedParameters parameters(plan.job, first.key);
    auto* target = reinterpret_cast<Values*>(target_of(plan.job, first));
    KEYRNG_ROLLED
    for (int step = 0; step < plan.steps; ++step, target += kThreads) {
      *target = draw(streams, kChunkElements, parameters);
      streams.own.skip(kStepElements - kChunkElements);
      streams.extra.skip(kStepElements - kChunkElements);
    }
  }

  // For short rows, as vmap over keys makes them. It finds each next row without dividing.
  static KEYRNG_INLINE void fill_across_rows(const Plan& plan, int64_t row, uint32_t column,
                                             uint64_t start) {
    const Job& job = plan.job;
    const uint32_t length = job.row_length;
    KEYRNG_ROLLED
    for (int step = 0; step < plan.steps && row < job.rows; ++step) {
      Streams<Aligned> streams(key_of<Gen>(job, row), start);
      streams.own.skip(column);
      streams.extra.skip(column);
      const int size = length - column < kChunkElements ? length - column : kChunkElements;
      store(static_cast<Output*>(job.output) + (row * length + column) * kValuesPerElement, size,
            draw(streams, size, SharedParameters(job, row)));
      row += plan.step_rows;
      column += plan.step_chunks * kChunkElements;
      if (column >= length) {
        column -= uint32_t(plan.chunks_per_row.value) * kChunkElements;
        ++row;
      }
    }
  }

  // For the rest: shards, odd offsets, carries in the counter, and parameters per element.
  static KEYRNG_INLINE void fill_anywhere(const Plan& plan, Chunk chunk, int64_t number) {
    const Job& job = plan.job;
    const auto parameters = [&](int p, int i) {
      return i < chunk.size ? parameter_at<Parameter>(plan, p, chunk.key, chunk.position + i) : 0;
    };
    KEYRNG_ROLLED
    for (int steps = plan.steps;; chunk = locate<kElementBytes>(plan, number)) {
      if (chunk.size > 0) {
        Streams<Reader<Gen, kForm>> streams(key_of<Gen>(job, chunk.key), chunk.index);
        store(target_of(job, chunk), chunk.size, draw(streams, chunk.size, parameters));
      }
      number += kThreads;
      if (--steps == 0 || number >= plan.chunks) return;
    }
  }

  // At least `size` elements. `parameter(p, i)` is the law's parameter p for element i.
  template <class AnyReader, class Parameters>
  static KEYRNG_INLINE Values draw(Streams<AnyReader>& streams, int size, Parameters parameter) {
    Values values;
    KEYRNG_UNROLL
    for (int first = 0; first < Values::kValues; first += kValuesPerBlock) {
      if (first > 0 && first >= size * kValuesPerElement) break;
      const auto words = streams.own.next(), extras = Law::kExtra ? streams.extra.next() : words;
      KEYRNG_UNROLL
      for (int i = 0; i < kValuesPerBlock; ++i) {
        Inputs<Word> in = {word_at(words.word, i), word_at(extras.word, i), {}};
        for (int p = 0; p < Law::kParameters; ++p) in.parameter[p] = parameter(p, first + i);
        values.set(first + i, Output(Law::apply(in)));
      }
    }
    return values;
  }

  static KEYRNG_INLINE Word word_at(const uint32_t* words, int i) {
    if constexpr (kForm == Form::kWide) return uint64_t{words[2 * i + 1]} << 32 | words[2 * i];
    else return words[i];
  }

  static KEYRNG_INLINE Output* target_of(const Job& job, const Chunk& chunk) {
    return static_cast<Output*>(job.output) + chunk.position * kValuesPerElement;
  }

  static KEYRNG_INLINE bool takes_one_store(const Output* target, int size) {
    return size == kChunkElements && reinterpret_cast<uintptr_t>(target) % kChunkBytes == 0;
  }

  static KEYRNG_INLINE void store(Output* target, int size, const Values& values) {
    if (takes_one_store(target, size)) {
      *reinterpret_cast<Values*>(target) = values;
      return;
    }
    KEYRNG_UNROLL
    for (int i = 0; i < Values::kValues; ++i) {
      if (i >= size * kValuesPerElement) break;
      target[i] = values.get(i);
    }
  }
};

template <class Law>
Kernel elementwise_kernel(const char* name, XLA_FFI_DataType output) {
  return kernel_of<ElementwiseFiller, Law>(signature_of<Law>(name, output), Generators{});
}

}  // namespace keyrng::KEYRNG_TARGET
