// Increments and areas of a Brownian path. Twin of keyrng/_src/laws/brownian.py, which explains the
// method.
#pragma once

#include "laws/normal.h"
#include "laws/staged.h"

namespace keyrng::KEYRNG_TARGET {

template <class T, bool kIsArea>
struct Brownian : Staged<T, std::make_unsigned_t<typename Format<T>::Signed>,
                         std::make_unsigned_t<typename Format<T>::Signed>,
                         std::make_unsigned_t<typename Format<T>::Signed>, T, T> {
  using Unsigned = std::make_unsigned_t<typename Format<T>::Signed>;
  static constexpr const char* kName = kIsArea ? "brownian_area" : "brownian_increment";
  static constexpr int kCost = 64;
  static constexpr int kMostLevels = Format<T>::kFractionBits + 1;
  static constexpr Unsigned kShiftMask = 8 * sizeof(T) - 1;
  using Reads = Types<AnyBlocks>;

  template <class F>
  struct Interval {
    LanesOf<Unsigned, F> depth, first, last;
    F from, to;
  };

  template <class F>
  static KEYRNG_INLINE Interval<F> prepare(LanesOf<Unsigned, F> depth, LanesOf<Unsigned, F> first,
                                           LanesOf<Unsigned, F> last, F from, F to) {
    const auto most = splat<LanesOf<Unsigned, F>>(Unsigned(kMostLevels));
    return {depth < most ? depth : most, first, last, from, to};
  }

  template <class Output, class F, class Blocks>
  static KEYRNG_INLINE F finish(const Interval<F>& interval, const Blocks& blocks) {
    return blocks.with_generator([&](const auto& root) { return over(interval, root); });
  }

 private:
  template <class F>
  struct Node {
    F w, h;
  };

  template <class F>
  struct Normals {
    F x1, x2;
  };

  // The pieces on one side of the point where the two ends part.
  template <class F>
  struct Side {
    F w, moment, length;

    // `sign` is 1 before that point, and -1 after it.
    KEYRNG_INLINE void add(MaskOf<F> is_inside, Node<F> piece, F piece_length, T sign) {
      w = is_inside ? w + piece.w : w;
      if constexpr (kIsArea) {
        const F lever = sign * (length + T(0.5) * piece_length);
        moment = is_inside ? moment + (piece_length * piece.h + lever * piece.w) : moment;
        length = is_inside ? length + piece_length : length;
      }
    }
  };

  template <class F, class Stream>
  struct NodeNormals {
    using U = LanesOf<Unsigned, F>;

    KEYRNG_INLINE explicit NodeNormals(const Stream& root)
        : root(root),
          high(attempt(WordOf<F>{})),
          low(sizeof(T) == 8 ? attempt(WordOf<F>{} + 1) : high) {}

    KEYRNG_INLINE Stream attempt(WordOf<F> number) const { return root.child(kAttemptTag, number); }

    KEYRNG_INLINE Normals<F> operator()(U node) const {
      if constexpr (sizeof(T) == 4) {
        const Halves<U> words = high.words_at(node);
        return {normal_float(words.high), normal_float(words.low)};
      } else {
        const WordOf<F> number = convert<uint32_t>(node), turn = convert<uint32_t>(node >> 32) * 2;
        const bool is_deep = any(node >> 32 != 0);
        const auto upper = (is_deep ? attempt(turn) : high).words_at(number);
        const auto lower = (is_deep ? attempt(turn + 1) : low).words_at(number);
        const auto joined = [](WordOf<F> a, WordOf<F> b) {
          return convert<uint64_t>(a) << 32 | convert<uint64_t>(b);
        };
        return {normal_double(joined(upper.high, lower.high)),
                normal_double(joined(upper.low, lower.low))};
      }
    }

    const Stream root, high, low;
  };

  // The left half for a `sign` of 1, and the right half for -1.
  template <class F>
  static KEYRNG_INLINE Node<F> half_of(Node<F> node, Normals<F> x, T root_length, F sign) {
    const F z = T(0.25) * root_length * x.x1, n = T(0.14433756729740643) * root_length * x.x2;
    return {T(0.5) * node.w + sign * (T(1.5) * node.h + z),
            T(0.25) * node.h - T(0.5) * z + sign * n};
  }

  // The left part, of length r, for a `sign` of 1. For -1, the right part of that length.
  template <class F>
  static KEYRNG_INLINE Node<F> part_of(Node<F> node, Normals<F> x, F root_length, F r, F q,
                                       T sign) {
    const F g = square_root(r * q) * root_length, d = square_root(r * r * r + q * q * q);
    return {r * node.w + sign * (6 * r * q * node.h + g * d * x.x1),
            r * r * node.h +
                g / d * (sign * T(0.28867513459481287) * q * x.x2 - T(0.5) * r * r * x.x1)};
  }

  template <class F, class Mask>
  static KEYRNG_INLINE Node<F> either(Mask condition, Node<F> a, Node<F> b) {
    return {condition ? a.w : b.w, condition ? a.h : b.h};
  }

  template <class F, class Stream>
  static KEYRNG_INLINE F over(const Interval<F>& in, const Stream& root) {
    using U = LanesOf<Unsigned, F>;
    const NodeNormals<F, Stream> normals_of(root);
    const Normals<F> whole = normals_of(U{});
    const F one = splat<F>(T(1));
    Node<F> a{whole.x1, T(0.28867513459481287) * whole.x2};
    T length = 1, root_length = 1;
    Unsigned level = 0;
    // Most levels of a short interval lie above the point where its ends part, in every lane.
    const U parting = in.first ^ in.last;
    const auto are_shared = [&](Unsigned levels) {
      const U below = (in.depth - level - levels) & kShiftMask;
      return !any((in.depth < level + levels) | (parting >> below != 0));
    };
    const auto step_down = [&](Normals<F> x) {
      const U child = in.first >> (in.depth - ++level);
      a = half_of(a, x, root_length, (child & 1) == 0 ? one : -one);
      root_length = square_root(length *= T(0.5));
    };
    if constexpr (constexpr int kCount = Stream::kBlocksAtOnce; kCount > 1 && sizeof(T) == 4) {
      while (are_shared(kCount)) {
        Words<U, kCount> nodes;
        KEYRNG_UNROLL
        for (int i = 0; i < kCount; ++i) nodes.word[i] = in.first >> (in.depth - level - i);
        const auto words = normals_of.high.words_at(nodes);
        KEYRNG_UNROLL
        for (int i = 0; i < kCount; ++i) {
          step_down({normal_float(words.word[i].high), normal_float(words.word[i].low)});
        }
      }
    }
    KEYRNG_ROLLED
    while (are_shared(1)) step_down(normals_of(in.first >> (in.depth - level)));

    Node<F> b = a;
    Side<F> before{}, after{};
    F leaf_length = length * one;
    KEYRNG_ROLLED
    for (; any(in.depth > level); ++level) {
      const auto goes_on = in.depth > level;
      const U below = goes_on ? in.depth - level - 1 : U{};
      const U child_a = in.first >> below, child_b = in.last >> below;
      const auto is_apart = goes_on & (child_a >> 1 != child_b >> 1);
      const auto a_goes_left = (child_a & 1) == 0, b_goes_left = (child_b & 1) == 0;
      const F sign_a = a_goes_left ? one : -one, sign_b = b_goes_left ? one : -one;
      const Normals<F> x_a = normals_of(child_a >> 1);
      Normals<F> x_b = x_a;
      length *= T(0.5);
      if (any(is_apart)) {
        x_b = normals_of(child_b >> 1);
        before.add(is_apart & a_goes_left, half_of(a, x_a, root_length, -one), length * one, 1);
        after.add(is_apart & !b_goes_left, half_of(b, x_b, root_length, one), length * one, -1);
      }
      a = either(goes_on, half_of(a, x_a, root_length, sign_a), a);
      b = either(goes_on, half_of(b, x_b, root_length, sign_b), b);
      leaf_length = goes_on ? length * one : leaf_length;
      root_length = square_root(length);
    }

    const auto is_no_leaf = (in.from > 0) | (in.to < 1) | (parting != 0);
    if (!any(is_no_leaf)) return kIsArea ? a.h : a.w;
    // An end that lies on the edge of its leaf needs no draw.
    const Normals<F> x_a = any(in.from > 0) ? normals_of(in.first) : Normals<F>{};
    const Normals<F> x_b = any(in.to < 1) ? normals_of(in.last) : Normals<F>{};
    const F root_leaf = square_root(leaf_length);
    const auto is_apart = in.first != in.last, always = one > 0;
    // Within one leaf, the part before `from` is taken away from the part before `to`.
    const Node<F> head = part_of(a, x_a, root_leaf, in.from, 1 - in.from, 1);
    before.add(is_apart, part_of(a, x_a, root_leaf, 1 - in.from, in.from, -1),
               (1 - in.from) * leaf_length, 1);
    after.add(always, part_of(b, x_b, root_leaf, in.to, 1 - in.to, 1), in.to * leaf_length, -1);
    const F w = (is_apart ? before.w : -head.w) + after.w;
    if constexpr (!kIsArea) return w;
    const F skipped = in.from * leaf_length;
    const F moment =
        (is_apart ? before.moment : skipped * (T(0.5) * head.w - head.h)) + after.moment;
    const F reach = is_apart ? before.length : -skipped;
    const F area = (moment + T(0.5) * w * (after.length - reach)) / (after.length + reach);
    // A whole leaf has the same bits as on the short way out, whatever the other lanes hold.
    return is_no_leaf ? area : a.h;
  }
};

}  // namespace keyrng::KEYRNG_TARGET
