// What the handler and the kernels for rows of scores know of each other.
//
// Each kernel reads `rows` rows of `length` scores, and operands that have one row for each of
// those. An operand with one value per row may instead have one for all. "Reals" are doubles
// beside float64 scores, and floats beside any other.
#pragma once

#include <cstdint>

namespace keyrng {

enum class ScoreType { kFloat16, kBFloat16, kFloat32, kFloat64 };

enum class RowOperation {
  // Operands: two words per draw; then, for logits only and optionally, a real scale and floor.
  // Output: one int32 per draw.
  kPickByLogits,
  kPickByWeights,
  // Operands: a real scale, an int32 count, a real share to drop, and a real gap. Output: a real.
  kCutoff,
  // Operand: one word, or one per ancestor. Output: the ancestors, as int32.
  kResample,
};

// XLA's threads, behind an interface that spares the kernels its headers.
class Threads {
 public:
  using Run = void (*)(const void* context, int64_t first, int64_t end);

  // Runs ranges that cover [0, tasks), and returns once all are done. Calls may nest. `work` is the
  // time that all tasks take, in draws of 32 bits.
  virtual void share(int64_t tasks, int64_t work, Run run, const void* context) = 0;
  virtual void report_out_of_memory() = 0;

 protected:
  ~Threads() = default;
};

struct RowJob {
  static constexpr int kMaxOperands = 4;

  RowOperation operation;
  ScoreType type;
  const void* scores;
  int64_t rows, length;
  const void* operands[kMaxOperands];  // null where absent
  bool is_shared[kMaxOperands];
  int64_t first_operand_length, output_length;
  void* output;
  Threads* threads;
};

#define KEYRNG_DECLARE_ROW_KERNELS(isa)   \
  namespace isa {                         \
  void pick_from_rows(const RowJob& job); \
  void find_cutoffs(const RowJob& job);   \
  void resample_rows(const RowJob& job);  \
  }
KEYRNG_DECLARE_ROW_KERNELS(baseline)
KEYRNG_DECLARE_ROW_KERNELS(avx2)
KEYRNG_DECLARE_ROW_KERNELS(avx512)
#undef KEYRNG_DECLARE_ROW_KERNELS

}  // namespace keyrng
