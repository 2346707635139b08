// Runs every CPU kernel of one target on fixed jobs, without XLA, and prints a digest of each
// output. Its argument is a folder of parameters; tools/kernel_digests.py makes both and runs it.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "cpu/kernel.h"
#include "cpu/picks/job.h"
#include "generators/catalogue.h"

namespace {

using namespace keyrng;

using Bytes = std::vector<char>;

// So many values of each parameter are in its file.
constexpr int kEntries = 5003;

enum class Varies { kNever, kByKey, kByColumn, kByElement };

struct Case {
  int64_t rows, length;
  Varies parameters;
};

constexpr Case kCases[] = {{1, kEntries, Varies::kNever}, {1, kEntries, Varies::kByElement},
                           {1, 1, Varies::kNever},        {300, 1, Varies::kNever},
                           {41, 37, Varies::kByKey},      {41, 37, Varies::kByColumn},
                           {3, 2, Varies::kByElement}};

ParameterOperand operand_for(const Case& layout, const Bytes& values) {
  ParameterOperand operand = {{values.data(), layout.parameters == Varies::kByKey}, 0, {}};
  if (layout.parameters == Varies::kByColumn) {
    operand.axes[operand.rank++] = {layout.length, 1};
    operand.axes[operand.rank++] = {layout.rows, 0};
  } else if (layout.parameters == Varies::kByElement) {
    operand.axes[operand.rank++] = {layout.rows * layout.length, 1};
  }
  return operand;
}

uint64_t digest_of(const std::vector<uint32_t>& words) {
  uint64_t sum = 0;
  for (const uint32_t word : words) sum = (sum ^ word) * 0x100000001B3;
  return sum;
}

uint64_t digest(const Kernel& kernel, XLA_FFI_DataType dtype, int generator, const Case& layout,
                const std::vector<Bytes>& parameters) {
  constexpr int kWords = KEYRNG_TARGET::kMostKeyWords;
  std::vector<uint32_t> keys(kWords * layout.rows), output(kWords * layout.rows * layout.length);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = 0x9E3779B9u * (i + 1);
  const uint32_t start[] = {0, layout.rows == 1 ? UINT32_MAX - 98 : 0};
  Job job = {generator, {keys.data(), 1}, {start, 0},    output.data(),
             dtype,     layout.rows,      layout.length, 1};
  for (size_t i = 0; i < parameters.size(); ++i)
    job.parameters[i] = operand_for(layout, parameters[i]);
  const Tiling tiling = tiling_of(job);
  kernel.run(job, tiling, 0, tiling.tiles);
  return digest_of(output);
}

void print_digests(const Kernel& kernel, const NamedDtype& dtype, const std::string& folder) {
  const std::string name = std::string(kernel.signature.law) + "-" + dtype.name;
  std::vector<Bytes> parameters;
  for (int i = 0; i < kernel.signature.parameter_count; ++i) {
    std::ifstream file;
    file.exceptions(std::ios::failbit);
    file.open(folder + "/" + name + "-" + std::to_string(i), std::ios::binary);
    parameters.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  printf("%s", name.c_str());
  for (int generator = 0; generator < KEYRNG_TARGET::Generators::kCount; ++generator) {
    for (const Case& layout : kCases) {
      printf(" %016llx",
             (unsigned long long)digest(kernel, dtype.code, generator, layout, parameters));
    }
  }
  puts("");
}

class OneThread final : public Threads {
  void share(int64_t tasks, int64_t, Run run, const void* context) override {
    run(context, 0, tasks);
  }
  void report_out_of_memory() override { std::abort(); }
  bool is_out_of_memory() const override { return false; }
};

// Rows of positive scores, which serve as logits and as weights, through every operation.
template <class T>
void print_row_digests(const char* name, ScoreType type) {
  struct Shape {
    int64_t rows, length, draws;
  };
  printf("%s", name);
  for (const auto [rows, length, draws] :
       {Shape{37, 5, 3}, Shape{2, 301, 1}, Shape{1, 4099, 21}, Shape{2, 1031, 700}}) {
    std::vector<uint32_t> words(2 * rows * draws), output(2 * rows * draws);
    std::vector<T> scores(rows * length), noise(rows * length);
    uint32_t state = 1;
    for (uint32_t& word : words) word = state = state * 747796405u + 2891336453u;
    for (auto* values : {&scores, &noise}) {
      for (T& value : *values) value = T((state = state * 747796405u + 2891336453u) >> 20) / 512;
    }
    // Left uninitialised, as XLA leaves it.
    const std::unique_ptr<T[]> trees(new T[rows * stored_tree_size(length)]);
    const T scale = 1.25, dropped = 0.1, gap = -5;
    const int32_t top_k = 40;
    OneThread thread;
    const auto run = [&](auto kernel, RowOperation operation, bool are_weights,
                         std::vector<const void*> operands, int64_t first_length, int64_t width,
                         int64_t output_length) {
      RowJob job{operation, type, are_weights, false, scores.data(), rows, length};
      for (size_t i = 0; i < operands.size(); ++i) {
        job.operands[i] = operands[i];
        job.is_shared[i] = operation == RowOperation::kCutoff;
      }
      job.first_operand_length = first_length;
      job.width = width;
      job.output_length = output_length;
      job.output =
          operation == RowOperation::kSumTree ? static_cast<void*>(trees.get()) : output.data();
      job.threads = &thread;
      kernel(job);
      printf(" %016llx", (unsigned long long)digest_of(output));
    };
    using namespace KEYRNG_TARGET;
    for (const bool are_weights : {false, true}) {
      run(pick_from_rows, RowOperation::kPick, are_weights, {words.data()}, 2 * draws, 1, draws);
      run(pick_from_rows, RowOperation::kSumTree, are_weights, {}, 0, 1, stored_tree_size(length));
      run(pick_from_rows, RowOperation::kPickFromTree, are_weights, {words.data(), trees.get()},
          2 * draws, 1, draws);
      run(pick_distinct, RowOperation::kGumbelTopK, are_weights, {noise.data(), scores.data()},
          length, draws, draws);
    }
    run(pick_from_rows, RowOperation::kSortedPick, true, {words.data()}, 2 * draws, draws, draws);
    run(find_cutoffs, RowOperation::kCutoff, false, {&scale, &top_k, &dropped, &gap}, 1, 1, 1);
    for (const int64_t words_per_row : {int64_t{1}, draws}) {
      run(resample_rows, RowOperation::kResample, false, {words.data()}, words_per_row, draws,
          draws);
    }
  }
  puts("");
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  for (const Kernel* const* list = KEYRNG_TARGET::kernel_lists(); *list; ++list) {
    for (const Kernel* kernel = *list; kernel->run; ++kernel) {
      for (const NamedDtype& dtype : kDtypes) {
        if (kernel->signature.outputs.has(dtype.code)) print_digests(*kernel, dtype, arguments[1]);
      }
    }
  }
  print_row_digests<float>("rows-float32", ScoreType::kFloat32);
  print_row_digests<double>("rows-float64", ScoreType::kFloat64);
}
