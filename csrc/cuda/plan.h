// How a job is shared among a GPU's threads. The host makes the plan, and the kernel reads it.
//
// Each row is cut into chunks of 16 bytes, numbered through all rows, so that long and short rows
// keep threads equally busy. A thread fills `steps` chunks that lie one thread block apart.
#pragma once

#include <algorithm>

#include "call/job.h"

namespace keyrng {

constexpr int kChunkBytes = 16;
constexpr int kThreads = 256;

// Divides numbers below 2^63 by a multiply and a shift (Granlund and Montgomery, 1994), since a GPU
// has no instruction that divides.
struct Divisor {
  uint64_t value, multiplier;
  int shift;
};

inline Divisor divisor_of(uint64_t value) {
  int shift = 0;
  while (uint64_t{1} << shift < value) ++shift;
  const __uint128_t excess = (uint64_t{1} << shift) - value;
  return {value, uint64_t((excess << 64) / value) + 1, shift};
}

struct Plan {
  Job job;
  int64_t chunks, thread_blocks;
  int steps;
  // If not 0, rows are cut where memory is aligned, so a row's first chunk may be short.
  uint32_t skew_mask;
  Divisor chunks_per_row, outer_sizes[kMaxAxes];
  Divisor parameter_sizes[kMaxParameters][kMaxParameterAxes - 1];  // the outermost needs none
  bool has_element_parameters;
  // Rows differ only in their keys and parameters, and their columns fit in 32 bits.
  bool rows_are_alike;
  // One step, as whole rows and further chunks.
  int step_rows, step_chunks;
};

static_assert(sizeof(Plan) <= 4096, "CUDA's limit on a kernel's arguments");

// For a job that is not empty, and whose unused parameters are zeroed.
inline Plan make_plan(const Job& job, int element_bytes, int multiprocessors) {
  // More steps spread the cost of finding a row, but must leave enough blocks to share out evenly.
  constexpr int kMostSteps = 16, kBlocksPerMultiprocessor = 16;
  // Cutting at aligned addresses takes one more chunk per row, which only long rows repay.
  constexpr int kFewestChunksToSkew = 8;

  const int64_t row_bytes = job.row_length * element_bytes;
  const bool rows_are_aligned = reinterpret_cast<uintptr_t>(job.output) % kChunkBytes == 0 &&
                                (job.rows == 1 || row_bytes % kChunkBytes == 0);
  const bool skews = !rows_are_aligned && row_bytes >= kFewestChunksToSkew * kChunkBytes;
  const int64_t chunks_per_row = (row_bytes - 1) / kChunkBytes + 1 + skews;

  Plan plan = {job};
  plan.chunks = job.rows * chunks_per_row;
  plan.steps = std::clamp<int64_t>(
      plan.chunks / (kThreads * kBlocksPerMultiprocessor * multiprocessors), 1, kMostSteps);
  plan.thread_blocks = (plan.chunks - 1) / (kThreads * plan.steps) + 1;
  plan.skew_mask = skews ? kChunkBytes / element_bytes - 1 : 0;
  plan.chunks_per_row = divisor_of(chunks_per_row);
  for (int axis = 0; axis < job.outer_rank; ++axis) {
    plan.outer_sizes[axis] = divisor_of(job.outer[axis].size);
  }
  for (int p = 0; p < kMaxParameters; ++p) {
    const ParameterOperand& parameter = job.parameters[p];
    plan.has_element_parameters |= parameter.rank > 0;
    for (int axis = 0; axis < parameter.rank - 1; ++axis) {
      plan.parameter_sizes[p][axis] = divisor_of(parameter.axes[axis].size);
    }
  }
  plan.rows_are_alike =
      job.outer_rank == 0 && job.starts.key_stride == 0 && !skews && job.row_length < 1 << 30;
  plan.step_rows = kThreads / chunks_per_row;
  plan.step_chunks = kThreads % chunks_per_row;
  return plan;
}

}  // namespace keyrng
