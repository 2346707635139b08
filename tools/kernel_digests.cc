// Runs every CPU kernel of one target on fixed jobs, without XLA, and prints a digest of each
// output. Its argument is a folder of parameters; tools/kernel_digests.py makes both and runs it.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "cpu/kernel.h"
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
  uint64_t sum = 0;
  for (const uint32_t word : output) sum = (sum ^ word) * 0x100000001B3;
  return sum;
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
}
