// What the handler and the kernels for rows of scores know of each other.
//
// Each kernel reads `rows` rows of `length` scores, and operands that have one row for each of
// those. An operand with one value per row may instead have one for all. "Reals" are doubles
// beside float64 scores, and floats beside any other. A "scaling" is a real scale and a real floor,
// which only logits take, and which may be absent.
#pragma once

#include <cstdint>

namespace keyrng {

enum class ScoreType { kFloat16, kBFloat16, kFloat32, kFloat64 };

// A row may serve several draws, whose operands and outputs then lie end to end.
enum class RowOperation {
  // Operands: two words per draw, and a scaling. Output: one int32 per draw.
  kPick,
  // kPick, with each run of `width` picks in rising order. It must be lenient.
  kSortedPick,
  // Operands: a scaling. Output: a sum tree, of `stored_tree_size` reals.
  kSumTree,
  // kPick, with the output of kSumTree after its words.
  kPickFromTree,
  // Operands: a real of Gumbel noise per score and draw; then a scaling or, for weights, their
  // logarithms as reals. Output: `width` int32 per draw.
  kGumbelTopK,
  // Operands: a real scale, an int32 count, a real share to drop, and a real gap. Output: a real.
  kCutoff,
  // Operand: one word per draw, or one per ancestor. Output: `width` ancestors, as int32.
  kResample,
};

// keyrng/_src/picks/kernel_call.py computes the same size.
constexpr int64_t stored_tree_size(int64_t length) {
  return (length < 1024 ? 2 * length : length / 4) + 640;
}

// XLA's threads, behind an interface that spares the kernels its headers.
class Threads {
 public:
  using Run = void (*)(const void* context, int64_t first, int64_t end);

  // Runs ranges that cover [0, tasks), and returns once all are done. Calls may nest. `work` is the
  // time that all tasks take, in draws of 32 bits.
  virtual void share(int64_t tasks, int64_t work, Run run, const void* context) = 0;
  virtual void report_out_of_memory() = 0;
  virtual bool is_out_of_memory() const = 0;

 protected:
  ~Threads() = default;
};

struct RowJob {
  static constexpr int kMaxOperands = 4;

  RowOperation operation;
  ScoreType type;
  bool are_weights;  // and not logits
  bool is_lenient;   // whether a row that cannot be drawn from gives an index, and not -1
  const void* scores;
  int64_t rows, length;
  const void* operands[kMaxOperands];  // null where absent
  bool is_shared[kMaxOperands];
  const void* scaling[2];  // likewise
  bool is_scaling_shared[2];
  int64_t first_operand_length, output_length, width;
  void* output;
  Threads* threads;
};

#define KEYRNG_DECLARE_ROW_KERNELS(isa)   \
  namespace isa {                         \
  void pick_from_rows(const RowJob& job); \
  void pick_distinct(const RowJob& job);  \
  void find_cutoffs(const RowJob& job);   \
  void resample_rows(const RowJob& job);  \
  }
KEYRNG_DECLARE_ROW_KERNELS(baseline)
KEYRNG_DECLARE_ROW_KERNELS(avx2)
KEYRNG_DECLARE_ROW_KERNELS(avx512)
#undef KEYRNG_DECLARE_ROW_KERNELS

}  // namespace keyrng
