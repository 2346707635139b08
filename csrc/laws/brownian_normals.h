// The two normals of each node of a Brownian path's tree. docs/formats.md has their counters.
#pragma once

#include "laws/normal.h"
#include "laws/staged.h"

namespace keyrng::KEYRNG_TARGET {

template <class F>
struct Normals {
  F x1, x2;
};

template <class Work>
__attribute__((noinline)) auto out_of_line(const Work& work) {
  return work();
}

template <class F, class Stream>
struct NodeNormals {
  static constexpr bool kIsSingle = sizeof(F) == sizeof(WordOf<F>);
  using W = WordOf<F>;
  using U = LanesOf<std::conditional_t<kIsSingle, uint32_t, uint64_t>, F>;

  KEYRNG_INLINE explicit NodeNormals(const Stream& root)
      : root(root), high(attempt(root, W{})), low(kIsSingle ? high : attempt(root, W{} + 1)) {}

  // The walks draw in many places. A CPU's kernels share one copy, or they take minutes to compile.
  template <class Work>
  static KEYRNG_INLINE auto shared(const Work& work) {
    if constexpr (std::is_scalar_v<F>) return work();
    else return out_of_line(work);
  }

  static KEYRNG_INLINE Stream attempt(const Stream& stream, W number) {
    return shared([&] { return stream.child(kAttemptTag, number); });
  }

  static KEYRNG_INLINE Halves<W> words_of(U node) {
    if constexpr (kIsSingle) return {W{}, node};
    else return {convert<uint32_t>(node >> 32), convert<uint32_t>(node)};
  }

  KEYRNG_INLINE Normals<F> operator()(U node) const {
    if constexpr (!kIsSingle) {
      if (any(node >> 32 != 0)) return in_subtree(root, words_of(node));
    }
    return drawn(high, low, words_of(node).low);
  }

  static KEYRNG_INLINE Normals<F> in_subtree(const Stream& key, Halves<W> node) {
    const Stream upper = attempt(key, node.high * 2);
    return drawn(upper, kIsSingle ? upper : attempt(key, node.high * 2 + 1), node.low);
  }

  static KEYRNG_INLINE Normals<F> drawn(const Stream& high, const Stream& low, W number) {
    return shared([&]() -> Normals<F> {
      const Halves<W> upper = high.words_at(number);
      if constexpr (kIsSingle) {
        return {normal_float(upper.high), normal_float(upper.low)};
      } else {
        const Halves<W> lower = low.words_at(number);
        const auto joined = [](W a, W b) {
          return convert<uint64_t>(a) << 32 | convert<uint64_t>(b);
        };
        return {normal_double(joined(upper.high, lower.high)),
                normal_double(joined(upper.low, lower.low))};
      }
    });
  }

  const Stream root, high, low;
};

// The normals of the nodes through which the two ends of an interval pass, by their level. An end
// that has reached its leaf stays there.
template <class F, class Stream,
          bool kIsAhead = (Stream::kBlocksAtOnce > 1 && sizeof(F) == sizeof(WordOf<F>))>
class PathNormals {
  using Draw = NodeNormals<F, Stream>;
  using U = typename Draw::U;

 public:
  KEYRNG_INLINE PathNormals(const Draw& draw, U depth, U first, U last, bool /*with_leaves*/)
      : draw_(draw), depth_(depth), leaves_{first, last} {}

  KEYRNG_INLINE U node(int end, uint32_t level) const {
    return leaves_[end] >> (depth_ > level ? depth_ - level : U{});
  }
  KEYRNG_INLINE Normals<F> whole() const { return draw_(U{}); }
  KEYRNG_INLINE Normals<F> at(int end, uint32_t level) const { return draw_(node(end, level)); }

 private:
  const Draw& draw_;
  const U depth_, leaves_[2];
};

// One block at a time leaves a CPU waiting on each round, so in float32 it draws them all ahead.
template <class F, class Stream>
class PathNormals<F, Stream, true> : PathNormals<F, Stream, false> {
  using U = WordOf<F>;
  using OneByOne = PathNormals<F, Stream, false>;
  static constexpr int kAtOnce = Stream::kBlocksAtOnce;
  static constexpr int kLevels = Format<float>::kFractionBits + 2, kRoom = 2 * kLevels + kAtOnce;

 public:
  __attribute__((noinline))
  PathNormals(const NodeNormals<F, Stream>& draw, U depth, U first, U last, bool with_leaves)
      : OneByOne(draw, depth, first, last, with_leaves) {
    U nodes[kRoom];
    int count = 0;
    nodes[count++] = U{};
    for (uint32_t level = 0;; ++level) {
      const U a = nodes_[0][level] = OneByOne::node(0, level),
              b = nodes_[1][level] = OneByOne::node(1, level);
      if (!any(depth + with_leaves > level)) break;
      nodes[places_[0][level] = count++] = a;
      nodes[count] = b;
      count += any(a != b);
      places_[1][level] = count - 1;
    }
    for (int i = 1; i < kAtOnce; ++i) nodes[count - 1 + i] = U{};
    int done = 0;
    for (; count - done > 1; done += kAtOnce) {
      Words<U, kAtOnce> next;
      memcpy(&next, nodes + done, sizeof next);
      const auto blocks = draw.high.words_at(next);
      KEYRNG_UNROLL
      for (int i = 0; i < kAtOnce; i += 2) {
        const Halves<U> a = blocks.word[i], b = blocks.word[i + 1];
        const U words[] = {a.high, a.low, b.high, b.low};
        if (done + i < count) normal_floats<4>(words, normals_ + 2 * (done + i));
      }
    }
    if (done < count) {
      const Normals<F> x = draw(nodes[done]);
      normals_[2 * done] = x.x1;
      normals_[2 * done + 1] = x.x2;
    }
  }

  KEYRNG_INLINE U node(int end, uint32_t level) const { return nodes_[end][level]; }
  KEYRNG_INLINE Normals<F> whole() const { return {normals_[0], normals_[1]}; }
  KEYRNG_INLINE Normals<F> at(int end, uint32_t level) const {
    return {normals_[2 * places_[end][level]], normals_[2 * places_[end][level] + 1]};
  }

 private:
  U nodes_[2][kLevels + 1];
  F normals_[2 * kRoom];
  int places_[2][kLevels];
};

}  // namespace keyrng::KEYRNG_TARGET
