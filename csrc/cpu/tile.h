// The part of a job that a kernel works on at one time, and its random words and parameters.
#pragma once

#include "cpu/broadcast.h"
#include "cpu/kernel.h"
#include "generators/catalogue.h"

namespace keyrng::KEYRNG_TARGET {

// Loops run in whole vectors, so every array has room after its last entry. The words and
// parameters that a tile hands out are padded up to a multiple of kLanes elements.
constexpr int kSlack = 8 * kLanes;

template <class T>
struct alignas(64) TileArray {
  T at[kTileElements + kSlack];
};

// The keys of a tile's rows, one array per word.
struct RowKeys {
  alignas(64) uint32_t word[kMostKeyWords][kTileRows + kSlack];
};

// Room for a tile's elements of any form, and for the blocks that short rows use only in part.
struct WordBuffer {
  alignas(64) uint32_t blocks[4 * kTileElements + 4 * kSlack];
  alignas(64) uint32_t packed[2 * kTileElements + kSlack];
};

// Parameters of a tile's elements. A mask of 0 says that all share one value.
template <class T>
struct Parameters {
  const T* values;
  int mask;

  bool shared() const { return mask == 0; }

  template <class V>
  KEYRNG_INLINE V at(int position) const {
    return load<V>(values + (position & mask));
  }

  // Each lane from a position of its own.
  template <class V>
  KEYRNG_INLINE V at(const uint32_t* positions) const {
    if (shared()) return load<V>(values);
    V picked{};
    KEYRNG_UNROLL
    for (int lane = 0; lane < kLanesIn<V>; ++lane) picked[lane] = values[positions[lane]];
    return picked;
  }
};

class Tile {
 public:
  Tile(const Job& job, const Tiling& tiling) : job_(job), tiling_(tiling) {}

  // Makes this the job's tile of the given number.
  void move_to(int64_t number);

  int size() const { return rows_ * length_; }
  int generator() const { return job_.generator; }
  int key_words() const {
    return with_generator(job_.generator, [](auto generator) { return generator.kKeyWords; });
  }

  template <class T>
  T* output(int words_per_element = 1) const {
    return static_cast<T*>(job_.output) + first_element_ * words_per_element;
  }

  // Each element's entry in its key's stream. On the way, as many bytes a little past `prefetch`
  // are fetched, so that waiting for the output's memory overlaps the arithmetic.
  const uint32_t* draw(Form form, WordBuffer& buffer, const void* prefetch = nullptr) const;

  // The same from the stream of the child key at a counter.
  const uint32_t* draw_child(Halves<uint32_t> counter, Form form, WordBuffer& buffer,
                             const void* prefetch = nullptr) const;

  const uint32_t* draw_attempt(uint32_t attempt, Form form, WordBuffer& buffer) const {
    return draw_child({kAttemptTag, attempt}, form, buffer);
  }

  // The 64-bit entries in an attempt's stream of the elements at some positions. The positions
  // must be padded with valid ones to a whole vector, and `high` and `low` need slack.
  void draw_attempt_at(uint32_t attempt, const uint32_t* positions, int count, uint32_t* high,
                       uint32_t* low) const;

  template <class T>
  Parameters<T> parameters(int number, TileArray<T>& storage) const {
    const ParameterOperand& operand = job_.parameters[number];
    if (operand.rank > 0) {
      const bool shared = broadcast(operand, first_element_, size(), storage.at);
      fill_with(storage.at + (shared ? 0 : size()), storage.at[0], kLanes);
      return {storage.at, shared ? 0 : -1};
    }
    const T* values = static_cast<const T*>(operand.data);
    return spread(operand, storage, [&](int row) {
      const int64_t key =
          job_.rows_per_key == 1 ? first_row_ + row : (first_row_ + row) / job_.rows_per_key;
      return values[key * operand.key_stride];
    });
  }

  // One word of each element's key.
  Parameters<uint32_t> key_word(int number, TileArray<uint32_t>& storage) const {
    return spread(job_.keys, storage, [&](int row) { return keys_.word[number][row]; });
  }

  // The low word of each element's index in its stream.
  void low_indices(TileArray<uint32_t>& indices) const {
    if (length_ == 1) return one_per_row(indices, [&](int row) { return start_low_[row]; });
    for (int row = 0; row < rows_; ++row) {
      for (int i = 0; i < length_ + kLanes; i += kLanes) {
        store(indices.at + row * length_ + i, lane_numbers() + (start_low_[row] + i));
      }
    }
  }

 private:
  // Gives each element its row's value of an operand.
  template <class T, class OfRow>
  Parameters<T> spread(const Operand& operand, TileArray<T>& storage, OfRow of_row) const {
    const bool shared = rows_ == 1 || operand.key_stride == 0;
    if (shared) {
      fill_with<T>(storage.at, of_row(0), kLanes);
    } else if (length_ == 1) {
      one_per_row(storage, of_row);
    } else {
      for (int row = 0; row < rows_; ++row) {
        fill_with<T>(storage.at + row * length_, of_row(row), length_ + kLanes);
      }
    }
    return {storage.at, shared ? 0 : -1};
  }

  // A scalar under vmap, in a loop that vectorises.
  template <class T, class OfRow>
  void one_per_row(TileArray<T>& storage, OfRow of_row) const {
    const int rows = rows_;
    for (int row = 0; row < rows; ++row) storage.at[row] = of_row(row);
    fill_with<T>(storage.at + rows, storage.at[rows - 1], kLanes);
  }

  template <class Gen>
  friend struct TileWords;

  template <int kKeyWords>
  void locate_rows(int64_t first_column);

  const Job& job_;
  const Tiling& tiling_;
  int64_t first_row_, first_element_;
  int rows_, length_;
  // These are mutable because a draw pads them, if its spare lanes will read past the last row.
  mutable RowKeys keys_;
  // The stream index of each row's first element.
  alignas(64) mutable uint32_t start_high_[kTileRows + kSlack], start_low_[kTileRows + kSlack];
};

// Stores the lanes, or as many of them as there is room for.
template <class T, class V>
KEYRNG_INLINE void store_up_to(T* target, V lanes, int room) {
  if (__builtin_expect(room >= kLanesIn<V>, 1)) {
    store(target, lanes);
  } else {
    const V last = lanes;
    memcpy(target, &last, room * sizeof(T));
  }
}

// Makes a kernel of a function that fills one tile.
template <void (*kFill)(const Tile&)>
void for_each_tile(const Job& job, const Tiling& tiling, int64_t first_tile, int64_t end_tile) {
  Tile tile(job, tiling);
  for (int64_t number = first_tile; number < end_tile; ++number) {
    tile.move_to(number);
    kFill(tile);
  }
}

}  // namespace keyrng::KEYRNG_TARGET
