#include "cpu/tile.h"

#include "cpu/bundle.h"

namespace keyrng::KEYRNG_TARGET {

namespace {

template <class T>
KEYRNG_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

// Output is fetched this many bytes early, as Philox draws a tile faster than its memory arrives.
constexpr uintptr_t kPrefetchLead = 4096;

// Fetches the words that lie `distance` bytes on from these, which may be past the array's end.
// They go to the second-level cache, which can wait for more lines at once than the first.
KEYRNG_INLINE void prefetch_ahead(const uint32_t* first, int words, uintptr_t distance) {
  for (int word = 0; word < words; word += 16) {
    const uintptr_t address = uintptr_t(first + word) + distance;
    __builtin_prefetch(reinterpret_cast<void*>(address), /*write=*/0, /*locality=*/2);
  }
}

// Stores one block per lane, in lane order.
KEYRNG_INLINE void store_blocks(uint32_t* target, const Words<U32, 1>& blocks) {
  store(target, blocks.word[0]);
}

KEYRNG_INLINE void store_blocks(uint32_t* target, const Words<U32, 2>& blocks) {
  const Halves<U32> zipped = zip(blocks.word[0], blocks.word[1]);
  store(target, zipped.low);
  store(target + kLanes, zipped.high);
}

KEYRNG_INLINE void store_blocks(uint32_t* target, const Words<U32, 4>& blocks) {
  const Halves<U32> even = zip(blocks.word[0], blocks.word[2]);
  const Halves<U32> odd = zip(blocks.word[1], blocks.word[3]);
  store_blocks(target, Words<U32, 2>{{even.low, odd.low}});
  store_blocks(target + 2 * kLanes, Words<U32, 2>{{even.high, odd.high}});
}

// The shuffle that x86 has as one instruction. Within each group of four lanes it takes two of a's,
// then two of b's, all even or all odd.
template <int kParity>
struct Alternates {
  static constexpr int source(int lane) {
    return lane / 4 * 4 + lane % 2 * 2 + kParity + lane / 2 % 2 * kLanes;
  }
};

// Which block each even lane of a sparse vector computes. In this order `store_sparse_blocks` needs
// no shuffle between groups of four lanes.
KEYRNG_INLINE U32 sparse_block_numbers() {
  return lane_numbers() / 4 + lane_numbers() / 2 % 2 * (kLanes / 4);
}

[[maybe_unused]] KEYRNG_INLINE void store_sparse_blocks(uint32_t* target,
                                                        const Words<U32, 4>& blocks) {
  const U32 front = shuffle<Alternates<0>>(blocks.word[0], blocks.word[1]);
  const U32 back = shuffle<Alternates<0>>(blocks.word[2], blocks.word[3]);
  store(target, shuffle<Alternates<0>>(front, back));
  store(target + kLanes, shuffle<Alternates<1>>(front, back));
}

KEYRNG_INLINE Halves<U32> add(Halves<U32> index, U32 step) {
  const U32 low = index.low + step;
  return {index.high - U32(low < step), low};
}

template <int kShift>
KEYRNG_INLINE Halves<U32> shift_right(Halves<U32> index) {
  if constexpr (kShift == 0) return index;
  else return {index.high >> kShift, (index.low >> kShift) | (index.high << (32 - kShift))};
}

// The row and column of each lane, as vectors step through rows of equal length.
class LaneCursor {
 public:
  explicit LaneCursor(uint32_t length)
      : length_(length), row_step_(kLanes / length), column_step_(kLanes % length) {
    row = divide(lane_numbers(), length);
    column = lane_numbers() - row * length;
  }

  // Vectors have no integer division. This float quotient is exact for positions within a tile.
  static KEYRNG_INLINE U32 divide(U32 position, uint32_t length) {
    const F32 quotient = (convert<float>(I32(position)) + 0.5f) * (1.0f / length);
    return U32(convert<int32_t>(quotient));
  }

  KEYRNG_INLINE void advance() {
    column += column_step_;
    const U32 wraps = U32(I32(column) >= int32_t(length_));
    column -= wraps & length_;
    row += row_step_ - wraps;
  }

  // Each lane's entry of an array with one per row.
  KEYRNG_INLINE U32 pick(const uint32_t* per_row) const {
    return gather_near(per_row + row[0], row - row[0]);
  }

  U32 row, column;

 private:
  uint32_t length_, row_step_, column_step_;
};

}  // namespace

template <class Gen>
struct TileWords {
  template <class U>
  using Key = Words<U, Gen::kKeyWords>;

  template <class Pick>
  static KEYRNG_INLINE Key<U32> key_from(const RowKeys& keys, Pick pick) {
    Key<U32> key;
    for (int i = 0; i < Gen::kKeyWords; ++i) key.word[i] = pick(keys.word[i]);
    return key;
  }

  static KEYRNG_INLINE Key<U32> child_of(const Key<U32>& key, Halves<uint32_t> counter) {
    return Gen::block(key, Halves<U32>{splat<U32>(counter.high), splat<U32>(counter.low)});
  }

  // As many vectors at once as hide the rounds' latency and still fit in the registers.
  // Across rows, each vector needs registers for its own key as well.
  static constexpr bool kSparse = Gen::kMultiplies && kMultipliesEvenLanes;
  static constexpr int kAlong = (kLanes == 16 ? 16 : 8) / Gen::kKeyWords * (kSparse ? 2 : 1);
  static constexpr int kAcross = 8 / Gen::kKeyWords;
  using RowBatch = Bundle<kAlong, kSparse>;
  using Batch = Bundle<kAcross>;
  static constexpr int kHalfBatchBlocks = kAlong / 2 * RowBatch::kWordsPerVector;

  // Spare lanes read up to a batch of rows past the last, and LaneCursor::pick a vector further.
  static KEYRNG_INLINE void pad_rows(const Tile& tile, RowKeys& keys) {
    const auto pad = [&](uint32_t* per_row) {
      fill_with(per_row + tile.rows_, 0u, (kAcross + 1) * kLanes);
    };
    for (int i = 0; i < Gen::kKeyWords; ++i) pad(keys.word[i]);
    pad(tile.start_high_);
    pad(tile.start_low_);
  }

  // Computes and stores a bundle of blocks, and returns the end of what it stored. Each call of
  // `next(key)` sets one vector's key, and returns its counters.
  template <Form kForm, class B, class Next>
  static KEYRNG_INLINE uint32_t* store_bundle(uint32_t* target, uintptr_t prefetch_distance,
                                              Next next) {
    constexpr int kStep = B::kWordsPerVector * Gen::words_per_block(kForm);
    Key<B> keys;
    Halves<B> counters;
    KEYRNG_UNROLL
    for (int i = 0; i < B::kVectors; ++i) {
      Key<U32> key;
      set_vector(counters, i, next(key));
      set_vector(keys, i, key);
    }
    prefetch_ahead(target, B::kVectors * kStep, prefetch_distance);
    const auto blocks = Gen::block(keys, counters);
    KEYRNG_UNROLL
    for (int i = 0; i < B::kVectors; ++i) {
      const auto elements = Gen::template elements<kForm>(vector_of(blocks, i));
      if constexpr (B::kWordsPerVector == kLanes) store_blocks(target + i * kStep, elements);
      else store_sparse_blocks(target + i * kStep, elements);
    }
    return target + B::kVectors * kStep;
  }

  // Blocks of one key whose counters share a high word, which lets the compiler take much of the
  // first rounds out of the loop.
  template <Form kForm>
  static KEYRNG_INLINE void along_row(const Key<U32>& row_key, uint64_t first_block, int blocks,
                                      uint32_t* target, uintptr_t prefetch_distance) {
    constexpr uint32_t kStep = RowBatch::kWordsPerVector;
    const U32 high = splat<U32>(uint32_t(first_block >> 32));
    U32 low = (kSparse ? sparse_block_numbers() : lane_numbers()) + uint32_t(first_block - kStep);
    const auto next = [&](Key<U32> & key) __attribute__((always_inline)) {
      key = row_key;
      return Halves<U32>{high, low += kStep};
    };
    for (; blocks > kHalfBatchBlocks; blocks -= 2 * kHalfBatchBlocks) {
      target = store_bundle<kForm, RowBatch>(target, prefetch_distance, next);
    }
    if (blocks > int(kStep)) {
      store_bundle<kForm, Bundle<kAlong / 2, kSparse>>(target, prefetch_distance, next);
    } else if (blocks > 0) {
      store_bundle<kForm, Bundle<1, kSparse>>(target, prefetch_distance, next);
    }
  }

  // Blocks of rows of any length, with every lane at work: each finds its own key and counter.
  template <Form kForm>
  static void across_rows(const Tile& tile, const RowKeys& keys, int blocks_per_row,
                          uint32_t* target, uintptr_t prefetch_distance) {
    LaneCursor cursor(blocks_per_row);
    const auto next = [&](Key<U32> & key) __attribute__((always_inline)) {
      key = key_from(keys, [&](const uint32_t* words) { return cursor.pick(words); });
      const Halves<U32> start = {cursor.pick(tile.start_high_), cursor.pick(tile.start_low_)};
      const Halves<U32> counter = add(shift_right<Gen::shift(kForm)>(start), cursor.column);
      cursor.advance();
      return counter;
    };
    for (int left = tile.rows_ * blocks_per_row; left > 0; left -= kAcross * kLanes) {
      target = store_bundle<kForm, Batch>(target, prefetch_distance, next);
    }
  }

  // One or two blocks of each row, as for a scalar or a split under vmap. The lanes then follow the
  // rows in a fixed pattern, which needs no cursor.
  template <Form kForm, int kBlocks>
  static void down_rows(const Tile& tile, const RowKeys& keys, uint32_t* target,
                        uintptr_t prefetch_distance) {
    int row = 0;
    const auto own = [&](const uint32_t* per_row) {
      const U32 lanes = load<U32>(per_row + row);
      return kBlocks == 1 ? lanes : zip(lanes, lanes).low;
    };
    const auto next = [&](Key<U32> & key) __attribute__((always_inline)) {
      key = key_from(keys, own);
      const Halves<U32> start = {own(tile.start_high_), own(tile.start_low_)};
      row += kLanes / kBlocks;
      const Halves<U32> first = shift_right<Gen::shift(kForm)>(start);
      return kBlocks == 1 ? first : add(first, lane_numbers() & 1u);
    };
    while (row < tile.rows_) target = store_bundle<kForm, Batch>(target, prefetch_distance, next);
  }

  template <Form kForm>
  static uint32_t* draw(const Tile& tile, RowKeys& keys, WordBuffer& buffer, const void* prefetch) {
    constexpr int kShift = Gen::shift(kForm), kBlockWords = Gen::words_per_block(kForm);
    constexpr int kElementWords = kBlockWords >> kShift;
    // A row may begin some elements into a block: its lead. An OR over the rows bounds the largest
    // lead, and the largest low word of a first block's counter.
    constexpr uint32_t kLead = (1 << kShift) - 1;
    uint32_t leads = 0, highest_block = 0;
    for (int row = 0; row < tile.rows_; ++row) {
      leads |= tile.start_low_[row] & kLead;
      highest_block |= tile.start_low_[row] >> kShift | tile.start_high_[row] << 1 << (31 - kShift);
    }
    const int blocks = (leads + tile.length_ + kLead) >> kShift, pitch = blocks * kBlockWords;
    const uintptr_t distance =
        prefetch ? uintptr_t(prefetch) + kPrefetchLead - uintptr_t(buffer.blocks) : 0;

    // `along_row` is the quickest, but cannot carry into a counter's high word, and wastes the end
    // of each row's last batch.
    const bool may_carry = highest_block > UINT32_MAX - blocks;
    if (!may_carry &&
        (tile.rows_ == 1 || blocks >= 16 * kLanes || blocks % kHalfBatchBlocks == 0)) {
      for (int row = 0; row < tile.rows_; ++row) {
        const auto key =
            key_from(keys, [&](const uint32_t* words) { return splat<U32>(words[row]); });
        const uint64_t start = uint64_t{tile.start_high_[row]} << 32 | tile.start_low_[row];
        along_row<kForm>(key, start >> kShift, blocks, buffer.blocks + row * pitch, distance);
      }
    } else {
      pad_rows(tile, keys);
      if (blocks == 1) down_rows<kForm, 1>(tile, keys, buffer.blocks, distance);
      else if (blocks == 2) down_rows<kForm, 2>(tile, keys, buffer.blocks, distance);
      else across_rows<kForm>(tile, keys, blocks, buffer.blocks, distance);
    }

    // Rows that begin or end inside a block leave gaps, which are closed by a copy.
    const int row_words = tile.length_ * kElementWords;
    if (tile.rows_ == 1 || pitch == row_words) return buffer.blocks + leads * kElementWords;
    const int rows = tile.rows_;
    if (tile.length_ == 1 && leads == 0) {
      // One value per key under vmap, in a loop that vectorises.
      for (int row = 0; row < rows; ++row) {
        for (int i = 0; i < kElementWords; ++i) {
          buffer.packed[row * kElementWords + i] = buffer.blocks[row * kBlockWords + i];
        }
      }
      return buffer.packed;
    }
    for (int row = 0; row < rows; ++row) {
      const uint32_t* source =
          buffer.blocks + row * pitch + (tile.start_low_[row] & kLead) * kElementWords;
      using Block = VectorType<uint32_t, 4>::type;
      for (int i = 0; i < row_words; i += 4) {
        store(buffer.packed + row * row_words + i, load<Block>(source + i));
      }
    }
    return buffer.packed;
  }

  static const uint32_t* draw(const Tile& tile, RowKeys& keys, Form form, WordBuffer& buffer,
                              const void* prefetch) {
    if (form == Form::kBlock) return draw<Form::kBlock>(tile, keys, buffer, prefetch);
    const bool is_wide = form == Form::kWide;
    uint32_t* words = is_wide ? draw<Form::kWide>(tile, keys, buffer, prefetch)
                              : draw<Form::kWord>(tile, keys, buffer, prefetch);
    if (tile.size() % kLanes != 0) fill_with(words + (tile.size() << is_wide), 0u, 2 * kLanes);
    return words;
  }

  static const uint32_t* draw_child(const Tile& tile, Halves<uint32_t> counter, Form form,
                                    WordBuffer& buffer, const void* prefetch) {
    for (int i = 0; i < Gen::kKeyWords; ++i) store(tile.keys_.word[i] + tile.rows_, U32{});
    RowKeys subkeys;
    for (int row = 0; row < tile.rows_; row += kLanes) {
      const auto key =
          key_from(tile.keys_, [&](const uint32_t* words) { return load<U32>(words + row); });
      const Key<U32> child = child_of(key, counter);
      for (int i = 0; i < Gen::kKeyWords; ++i) store(subkeys.word[i] + row, child.word[i]);
    }
    return draw(tile, subkeys, form, buffer, prefetch);
  }

  // Stores each lane's 64-bit element at its own index.
  static KEYRNG_INLINE void store_wides(const Key<Batch>& keys, const Halves<U32>* indices,
                                        uint32_t* high, uint32_t* low) {
    constexpr int kShift = Gen::shift(Form::kWide);
    static_assert(kShift <= 1, "a block may hold one or two wide words");
    Halves<Batch> counters;
    KEYRNG_UNROLL
    for (int i = 0; i < kAcross; ++i) set_vector(counters, i, shift_right<kShift>(indices[i]));
    const Key<Batch> blocks = Gen::block(keys, counters);
    KEYRNG_UNROLL
    for (int i = 0; i < kAcross; ++i) {
      const auto wides = Gen::template elements<Form::kWide>(vector_of(blocks, i));
      const I32 second = (indices[i].low & kShift) != 0;
      store(low + i * kLanes, second ? wides.word[2 * kShift] : wides.word[0]);
      store(high + i * kLanes, second ? wides.word[2 * kShift + 1] : wides.word[1]);
    }
  }

  static void draw_attempt_at(const Tile& tile, uint32_t attempt, const uint32_t* positions,
                              int count, uint32_t* high, uint32_t* low) {
    const auto first = [](const uint32_t* per_row) { return splat<U32>(per_row[0]); };
    const Key<U32> first_subkey = child_of(key_from(tile.keys_, first), {kAttemptTag, attempt});
    const int last_vector = (count - 1) / kLanes * kLanes;
    for (int done = 0; done < count; done += kAcross * kLanes) {
      Key<Batch> keys;
      Halves<U32> indices[kAcross];
      KEYRNG_UNROLL
      for (int i = 0; i < kAcross; ++i) {
        const U32 position = load<U32>(positions + smaller(done + i * kLanes, last_vector));
        if (tile.rows_ == 1) {
          set_vector(keys, i, first_subkey);
          indices[i] = add({first(tile.start_high_), first(tile.start_low_)}, position);
        } else {
          const U32 row = LaneCursor::divide(position, tile.length_);
          const auto own = [&](const uint32_t* per_row) { return gather(per_row, row); };
          set_vector(keys, i, key_from(tile.keys_, own));
          indices[i] = add({own(tile.start_high_), own(tile.start_low_)},
                           position - row * uint32_t(tile.length_));
        }
      }
      if (tile.rows_ > 1) keys = Gen::block(keys, {Batch{} + kAttemptTag, Batch{} + attempt});
      store_wides(keys, indices, high + done, low + done);
    }
  }
};

template <int kKeyWords>
void Tile::locate_rows(int64_t first_column) {
  const auto* keys = static_cast<const uint32_t*>(job_.keys.data);
  const auto* starts = static_cast<const uint32_t*>(job_.starts.data);
  const auto set_key = [&](int row, const uint32_t* words) {
    for (int i = 0; i < kKeyWords; ++i) keys_.word[i][row] = words[i];
  };
  const auto start_of = [&](int64_t key) {
    const uint32_t* words = starts + 2 * key * job_.starts.key_stride;
    return (uint64_t{words[0]} << 32 | words[1]) + first_column;
  };
  const auto set_start = [&](int row, uint64_t start) {
    start_high_[row] = start >> 32;
    start_low_[row] = uint32_t(start);
  };
  const int rows = rows_;
  const int64_t first_row = first_row_;

  if (job_.rows_per_key == 1 && job_.keys.key_stride == 1 && job_.starts.key_stride == 0) {
    // vmap over keys, in loops that vectorise.
    const uint64_t start = start_of(0);
    for (int row = 0; row < rows; ++row) set_key(row, keys + (first_row + row) * kKeyWords);
    for (int row = 0; row < rows; ++row) set_start(row, start);
    // The next tile's keys arrive while this one is drawn.
    const int words = rows * kKeyWords;
    prefetch_ahead(keys + first_row * kKeyWords, words, words * sizeof(uint32_t));
    return;
  }
  // Rows come in runs along the innermost outer axis, so only a run's first row needs divisions.
  const Axis inner = job_.outer_rank > 0 ? job_.outer[0] : Axis{1, 0};
  for (int row = 0; row < rows;) {
    int64_t key = first_row + row, run = 1;
    uint64_t skipped = 0;
    for (int axis = 0; axis < job_.outer_rank; ++axis) {
      const int64_t step = key % job_.outer[axis].size;
      key /= job_.outer[axis].size;
      skipped += step * job_.outer[axis].stride;
      if (axis == 0) run = inner.size - step;
    }
    uint64_t start = start_of(key) + skipped;
    for (const int end = smaller<int64_t>(rows, row + run); row < end; ++row) {
      set_key(row, keys + key * job_.keys.key_stride * kKeyWords);
      set_start(row, start);
      start += inner.stride;
    }
  }
}

void Tile::move_to(int64_t number) {
  const bool one_row = job_.rows == 1, whole_rows = tiling_.tiles_per_row == 1;
  const int64_t group = one_row ? 0 : whole_rows ? number : number / tiling_.tiles_per_row;
  const int64_t first_column = (number - group * tiling_.tiles_per_row) * kTileElements;
  first_row_ = group * tiling_.rows_per_tile;
  first_element_ = first_row_ * job_.row_length + first_column;
  rows_ = smaller(tiling_.rows_per_tile, job_.rows - first_row_);
  length_ = smaller<int64_t>(kTileElements, job_.row_length - first_column);
  with_generator(job_.generator, [&](auto generator) {
    locate_rows<decltype(generator)::kKeyWords>(first_column);
  });
}

const uint32_t* Tile::draw(Form form, WordBuffer& buffer, const void* prefetch) const {
  return with_generator(job_.generator, [&](auto generator) {
    return TileWords<decltype(generator)>::draw(*this, keys_, form, buffer, prefetch);
  });
}

const uint32_t* Tile::draw_child(Halves<uint32_t> counter, Form form, WordBuffer& buffer,
                                 const void* prefetch) const {
  return with_generator(job_.generator, [&](auto generator) {
    return TileWords<decltype(generator)>::draw_child(*this, counter, form, buffer, prefetch);
  });
}

void Tile::draw_attempt_at(uint32_t attempt, const uint32_t* positions, int count, uint32_t* high,
                           uint32_t* low) const {
  with_generator(job_.generator, [&](auto generator) {
    TileWords<decltype(generator)>::draw_attempt_at(*this, attempt, positions, count, high, low);
  });
}

}  // namespace keyrng::KEYRNG_TARGET
