// What the handler knows of the kernels, which are compiled once per instruction set.
#pragma once

#include <algorithm>

#include "call/job.h"

namespace keyrng {

// A kernel works through the output in tiles that stay in the first-level cache. A tile is either
// a stretch of one row or several whole rows.
constexpr int kTileElements = 1024;
constexpr int kTileRows = 256;

struct Tiling {
  int64_t rows_per_tile, tiles_per_row, tiles;
};

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline Tiling tiling_of(const Job& job) {
  const int64_t rows_per_tile = std::clamp<int64_t>(kTileElements / job.row_length, 1, kTileRows);
  const int64_t tiles_per_row = divide_up(job.row_length, kTileElements);
  return {rows_per_tile, tiles_per_row, divide_up(job.rows, rows_per_tile) * tiles_per_row};
}

struct Kernel {
  Signature signature;
  void (*run)(const Job&, const Tiling&, int64_t first_tile, int64_t end_tile);
  int cost = 1;  // time per element, in draws of bits; it decides when threads pay
};

// Each returns null-terminated lists of kernels, itself null-terminated.
namespace baseline {
const Kernel* const* kernel_lists();
}
namespace avx2 {
const Kernel* const* kernel_lists();
}
namespace avx512 {
const Kernel* const* kernel_lists();
}

}  // namespace keyrng
