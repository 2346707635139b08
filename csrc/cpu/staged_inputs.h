// A tile's parameters and random words, in the types that the stages of a law take.
#pragma once

#include <tuple>

#include "cpu/bundle.h"
#include "cpu/tile.h"
#include "laws/staged.h"

namespace keyrng::KEYRNG_TARGET {

// Runs a law's `prepare` on the parameters of a tile's elements.
template <class Law, class = typename Law::Parameters,
          class = std::make_index_sequence<Law::Parameters::kCount>>
class Preparer;

template <class Law, class... T, size_t... kNumber>
class Preparer<Law, Types<T...>, std::index_sequence<kNumber...>> {
  using F = Vector<typename Law::Lane>;

 public:
  // The empty constructor keeps std::tuple from clearing the arrays.
  template <class U>
  struct Room : TileArray<U> {
    Room() {}
  };
  using Storage = std::tuple<Room<Stored<T>>...>;

  Preparer([[maybe_unused]] const Tile& tile, [[maybe_unused]] Storage& storage)
      : parameters_(tile.parameters<Stored<T>>(kNumber, std::get<kNumber>(storage))...) {}

  bool shared() const { return (... && std::get<kNumber>(parameters_).shared()); }

  // `where` is the position of the first lane, or points to the position of each.
  template <class Where>
  KEYRNG_INLINE auto at([[maybe_unused]] Where where) const {
    return Law::template prepare<F>(
        std::get<kNumber>(parameters_).template at<LanesOf<Stored<T>, F>>(where)...);
  }

 private:
  std::tuple<Parameters<Stored<T>>...> parameters_;
};

// The words of a stream at the positions from `first` on.
template <Form kForm, class F>
KEYRNG_INLINE auto words_at(const uint32_t* words, int first) {
  if constexpr (kForm == Form::kWord) return load<WordOf<F>>(words + first);
  else if constexpr (kLanesIn<F> == kLanes) return load_halves(words + 2 * first);
  else return load<U64>(words + 2 * first);
}

// One of a law's Reads, for a whole tile. `prefetch` is as for Tile::draw.
template <class Read>
struct TileRead;

template <Form kForm>
struct StreamRead {
  template <class F>
  KEYRNG_INLINE auto at(int first) const {
    return words_at<kForm, F>(words, first);
  }

  WordBuffer buffer;
  const uint32_t* words;
};

template <Form kForm>
struct TileRead<OwnStream<kForm>> : StreamRead<kForm> {
  TileRead(const Tile& tile, const void* prefetch) {
    this->words = tile.draw(kForm, this->buffer, prefetch);
  }
};

template <Form kForm, uint32_t kTag, uint32_t kNumber>
struct TileRead<ChildStream<kForm, kTag, kNumber>> : StreamRead<kForm> {
  TileRead(const Tile& tile, const void* prefetch) {
    this->words = tile.draw_child({kTag, kNumber}, kForm, this->buffer, prefetch);
  }
};

template <int kNumber>
struct TileRead<KeyWord<kNumber>> {
  TileRead(const Tile& tile, const void*) : words(tile.key_word(kNumber, storage)) {}

  template <class F>
  KEYRNG_INLINE auto at(int first) const {
    return words.at<WordOf<F>>(first);
  }

  TileArray<uint32_t> storage;
  Parameters<uint32_t> words;
};

template <>
struct TileRead<LowIndex> {
  TileRead(const Tile& tile, const void*) { tile.low_indices(indices); }

  template <class F>
  KEYRNG_INLINE auto at(int first) const {
    return load<WordOf<F>>(indices.at + first);
  }

  TileArray<uint32_t> indices;
};

// The keys and indices of a vector of elements. W has one word for each, so beside 64-bit lanes it
// fills half a register.
template <class Gen, class W>
struct LaneStream {
  Words<U32, Gen::kKeyWords> key;
  U32 index;

  KEYRNG_INLINE LaneStream child(uint32_t tag, W number) const {
    return {Gen::block(key, Halves<U32>{splat<U32>(tag), filled(number)}), index};
  }

  KEYRNG_INLINE Halves<W> words_at(W high) const {
    const auto block = Gen::block(key, Halves<U32>{filled(high), index});
    return {load<W>(&block.word[0]), load<W>(&block.word[1])};
  }

  static constexpr int kBlocksAtOnce = 4;

  KEYRNG_INLINE auto words_at(const Words<U32, kBlocksAtOnce>& highs) const {
    using B = Bundle<kBlocksAtOnce>;
    Words<B, Gen::kKeyWords> keys;
    KEYRNG_UNROLL
    for (int i = 0; i < kBlocksAtOnce; ++i) set_vector(keys, i, key);
    const Halves<B> counters = {B::of([&](int i) { return highs.word[i]; }),
                                B::of([&](int) { return index; })};
    const auto blocks = Gen::block(keys, counters);
    Words<Halves<U32>, kBlocksAtOnce> words;
    KEYRNG_UNROLL
    for (int i = 0; i < kBlocksAtOnce; ++i)
      words.word[i] = {blocks.word[0].vector[i], blocks.word[1].vector[i]};
    return words;
  }

  static KEYRNG_INLINE U32 filled(W words) {
    U32 lanes{};
    memcpy(&lanes, &words, sizeof words);
    return lanes;
  }
};

template <>
struct TileRead<AnyBlocks> {
  TileRead(const Tile& tile, const void*) : generator(tile.generator()), index(tile, nullptr) {
    for (int i = 0; i < tile.key_words(); ++i) key[i] = tile.key_word(i, storage[i]);
  }

  template <class W>
  struct Lanes {
    const TileRead& read;
    int first;

    template <class Use>
    KEYRNG_INLINE auto with_generator(Use use) const {
      return KEYRNG_TARGET::with_generator(read.generator, [&](auto generator) {
        using Stream = LaneStream<decltype(generator), W>;
        Stream stream;
        for (int i = 0; i < generator.kKeyWords; ++i) {
          stream.key.word[i] = Stream::filled(read.key[i].template at<W>(first));
        }
        stream.index = Stream::filled(load<W>(read.index.indices.at + first));
        return use(stream);
      });
    }
  };

  template <class F>
  KEYRNG_INLINE auto at(int first) const {
    return Lanes<WordOf<F>>{*this, first};
  }

  int generator;
  TileRead<LowIndex> index;
  TileArray<uint32_t> storage[kMostKeyWords];
  Parameters<uint32_t> key[kMostKeyWords];
};

// Calls `use` with a TileRead for each of the list.
template <class Use>
KEYRNG_INLINE void with_reads(const Tile&, const void*, Types<>, Use use) {
  use();
}

template <class Use, class Read, class... Rest>
KEYRNG_INLINE void with_reads(const Tile& tile, const void* prefetch, Types<Read, Rest...>,
                              Use use) {
  const TileRead<Read> read(tile, prefetch);
  with_reads(tile, nullptr, Types<Rest...>{}, [&](const auto&... rest) { use(read, rest...); });
}

}  // namespace keyrng::KEYRNG_TARGET
