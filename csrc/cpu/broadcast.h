// Copies a parameter's values for a range of output elements, following its strides.
#pragma once

#include <algorithm>

#include "call/job.h"
#include "math/lanes.h"

namespace keyrng::KEYRNG_TARGET {

// Writes `count` copies, and up to a vector more.
template <class T>
KEYRNG_INLINE void fill_with(T* target, T value, int count) {
  const auto lanes = splat<Vector<T>>(value);
  for (int i = 0; i < count; i += kLanesIn<Vector<T>>) store(target + i, lanes);
}

// Writes `count` values of a row that repeats, from its column `first` on.
template <class T>
KEYRNG_INLINE void repeat_row(T* target, const T* row, int64_t length, int64_t first, int count) {
  const int end = std::min<int64_t>(count, length - first),
            period = std::min<int64_t>(count, length);
  memcpy(target, row + first, end * sizeof(T));
  if (period > end) memcpy(target + end, row, (period - end) * sizeof(T));
  for (int done = period; done < count; done *= 2) {
    memcpy(target + done, target, std::min(done, count - done) * sizeof(T));
  }
}

// Writes `count` values of a column whose entries each stand `length` times, less the first `skip`.
template <class T>
KEYRNG_INLINE void stretch_column(T* target, const T* column, int64_t length, int64_t skip,
                                  int count) {
  for (int64_t done = 0, run = length - skip; done < count; done += run, run = length) {
    fill_with(target + done, *column++, std::min(run, count - done));
  }
}

// Writes the values of `count` elements from `first` on, and up to a vector more. If they all read
// one entry, it writes only the first and returns true.
template <class T>
bool broadcast(const ParameterOperand& operand, int64_t first, int count, T* target) {
  const T* values = static_cast<const T*>(operand.data);
  if (operand.rank == 1) {
    memcpy(target, values + first, count * sizeof(T));
    return false;
  }
  const Axis inner = operand.axes[0], next = operand.axes[1];
  // Each step covers the two innermost axes, of which one is broadcast.
  for (int done = 0; done < count;) {
    const int64_t column = (first + done) % inner.size, rows = (first + done) / inner.size;
    const int64_t row = rows % next.size;
    const T* source = values + row * next.stride;
    int64_t further_out = rows / next.size;
    for (int axis = 2; axis < operand.rank; ++axis) {
      source += further_out % operand.axes[axis].size * operand.axes[axis].stride;
      further_out /= operand.axes[axis].size;
    }
    if (done == 0 && inner.stride == 0 && inner.size - column >= count) {
      *target = *source;
      return true;
    }
    const int step = std::min<int64_t>(count - done, (next.size - row) * inner.size - column);
    if (inner.stride == 0) stretch_column(target + done, source, inner.size, column, step);
    else repeat_row(target + done, source, inner.size, column, step);
    done += step;
  }
  return false;
}

}  // namespace keyrng::KEYRNG_TARGET
