// How a job is shared among a GPU's threads. The host makes the plan, and the kernel reads it.
//
// Each row is cut into pieces of 16 bytes, numbered through all rows, so that long and short rows
// keep threads equally busy. A thread fills `steps` pieces that lie one thread block apart.
#pragma once

#include <algorithm>

#include "call/job.h"

namespace keyrng {

constexpr int kPieceBytes = 16;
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
  int64_t pieces, thread_blocks;
  int steps;
  // If not 0, rows are cut where memory is aligned, so a row's first piece may be short.
  uint32_t skew_mask;
  Divisor pieces_per_row, outer_sizes[kMaxAxes];
  bool has_element_parameters;
  // Rows differ only in their keys and parameters, and their columns fit in 32 bits.
  bool rows_are_alike;
  // One step, as whole rows and further pieces.
  int step_rows, step_pieces;
};

// For a job that is not empty.
inline Plan make_plan(const Job& job, int element_bytes, int multiprocessors) {
  // More steps spread the cost of finding a row, but must leave enough blocks to share out evenly.
  constexpr int kMostSteps = 16, kBlocksPerMultiprocessor = 16;
  // Cutting at aligned addresses takes one more piece per row, which only long rows repay.
  constexpr int kFewestPiecesToSkew = 8;

  const int64_t row_bytes = job.row_length * element_bytes;
  const bool rows_are_aligned = reinterpret_cast<uintptr_t>(job.output) % kPieceBytes == 0 &&
                                (job.rows == 1 || row_bytes % kPieceBytes == 0);
  const bool skews = !rows_are_aligned && row_bytes >= kFewestPiecesToSkew * kPieceBytes;
  const int64_t pieces_per_row = (row_bytes - 1) / kPieceBytes + 1 + skews;

  Plan plan = {job};
  plan.pieces = job.rows * pieces_per_row;
  plan.steps = std::clamp<int64_t>(
      plan.pieces / (kThreads * kBlocksPerMultiprocessor * multiprocessors), 1, kMostSteps);
  plan.thread_blocks = (plan.pieces - 1) / (kThreads * plan.steps) + 1;
  plan.skew_mask = skews ? kPieceBytes / element_bytes - 1 : 0;
  plan.pieces_per_row = divisor_of(pieces_per_row);
  for (int axis = 0; axis < job.outer_rank; ++axis) {
    plan.outer_sizes[axis] = divisor_of(job.outer[axis].size);
  }
  for (const Operand& parameter : job.parameters) {
    plan.has_element_parameters |= parameter.per_element;
  }
  plan.rows_are_alike =
      job.outer_rank == 0 && job.starts.key_stride == 0 && !skews && job.row_length < 1 << 30;
  plan.step_rows = kThreads / pieces_per_row;
  plan.step_pieces = kThreads % pieces_per_row;
  return plan;
}

}  // namespace keyrng
