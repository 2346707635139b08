// Finds a chunk of the output in memory and in its key's stream, and its key and parameters.
#pragma once

#include "cuda/plan.h"
#include "generators/stream.h"

namespace keyrng::KEYRNG_TARGET {

struct Chunk {
  int64_t key;       // which of the job's keys it belongs to
  int64_t position;  // of its first element in the output
  uint64_t index;    // of its first element in the stream
  int64_t row_rest;  // elements from the first to the end of the row
  int size;          // in elements; none, if it is not positive
};

struct Division {
  uint64_t quotient, remainder;
};

KEYRNG_INLINE Division divide(uint64_t number, const Divisor& divisor) {
  const uint64_t high = __uint128_t{number} * divisor.multiplier >> 64;
  const uint64_t quotient = (high + number) >> divisor.shift;
  return {quotient, number - quotient * divisor.value};
}

// A key's entry in an operand whose entries have `width` numbers.
template <class T>
KEYRNG_INLINE const T* entry_of(const Operand& operand, int64_t key, int width = 1) {
  return static_cast<const T*>(operand.data) + key * operand.key_stride * width;
}

template <class Gen>
KEYRNG_INLINE Words<uint32_t, Gen::kKeyWords> key_of(const Job& job, int64_t number) {
  const uint32_t* words = entry_of<uint32_t>(job.keys, number, Gen::kKeyWords);
  Words<uint32_t, Gen::kKeyWords> key;
  KEYRNG_UNROLL
  for (int i = 0; i < Gen::kKeyWords; ++i) key.word[i] = words[i];
  return key;
}

// A parameter of the element that belongs to this key and has this position in the output.
template <class T>
KEYRNG_INLINE T parameter_at(const Plan& plan, int number, int64_t key, uint64_t position) {
  const ParameterOperand& operand = plan.job.parameters[number];
  if (operand.rank == 0) return *entry_of<T>(operand, key);
  uint64_t entry = 0;
  KEYRNG_ROLLED
  for (int axis = 0; axis < operand.rank - 1; ++axis) {
    const auto [further_out, step] = divide(position, plan.parameter_sizes[number][axis]);
    position = further_out;
    entry += step * operand.axes[axis].stride;
  }
  return static_cast<const T*>(
      operand.data)[entry + position * operand.axes[operand.rank - 1].stride];
}

template <int kElementBytes>
KEYRNG_INLINE Chunk locate(const Plan& plan, int64_t number) {
  constexpr int kElements = kChunkBytes / kElementBytes;
  const Job& job = plan.job;
  const auto [row, in_row] = divide(number, plan.chunks_per_row);
  const int64_t row_position = row * job.row_length;
  const int skew =
      (reinterpret_cast<uintptr_t>(job.output) / kElementBytes + row_position) & plan.skew_mask;
  const int64_t column = in_row == 0 ? 0 : in_row * kElements - skew;
  const int room = in_row == 0 ? kElements - skew : kElements;

  uint64_t key = row, index = column;
  KEYRNG_ROLLED
  for (int axis = 0; axis < job.outer_rank; ++axis) {
    const auto [further_out, step] = divide(key, plan.outer_sizes[axis]);
    key = further_out;
    index += step * job.outer[axis].stride;
  }
  const uint32_t* start = entry_of<uint32_t>(job.starts, key, 2);
  const int64_t row_rest = job.row_length - column;
  return {int64_t(key), row_position + column, index + (uint64_t{start[0]} << 32 | start[1]),
          row_rest, row_rest < room ? int(row_rest) : room};
}

}  // namespace keyrng::KEYRNG_TARGET
