// Increments and areas of a Brownian path. Twin of keyrng/_src/laws/brownian.py, which explains the
// method.
#pragma once

#include "laws/brownian_normals.h"
#include "math/triples.h"

namespace keyrng::KEYRNG_TARGET {

// The walks through the tree, which the two laws below share.
template <class T, bool kIsArea>
struct BrownianTree {
  using Unsigned = std::make_unsigned_t<typename Format<T>::Signed>;
  static constexpr int kTopLevels = Format<T>::kFractionBits + 1;
  static constexpr int kMostLevels = Format<T>::kBias + 13;
  static constexpr int kLevelsPerKey = 60;

  template <class F>
  struct Interval {
    LanesOf<Unsigned, F> depth, first, last;
    F from, to;
  };

  // The lower parts of an end's place in its leaf, and how many levels it lies below that leaf.
  template <class F>
  struct Below {
    F middle, low;
    LanesOf<Unsigned, F> levels;
  };

  template <class F, class U = LanesOf<Unsigned, F>>
  static KEYRNG_INLINE Interval<F> interval_of(U depth, U first, U last, F from, F to) {
    const U most = splat<U>(Unsigned(kTopLevels));
    return {depth < most ? depth : most, first, last, from, to};
  }

  template <class F, class Stream>
  static KEYRNG_INLINE F over(const Interval<F>& in, const Stream& root) {
    const NodeNormals<F, Stream> normals_of(root);
    // Ends that lie on the edges of their leaves need no draw there.
    const bool is_inside = any((in.from > 0) | (in.to < 1));
    End<F> a, b;
    walk_down(in, normals_of, is_inside, a, b);
    const auto is_apart = in.first != in.last;
    if (!is_inside && !any(is_apart)) return kIsArea ? a.node.h : a.node.w;
    return between(a, b, is_apart);
  }

  template <class F, class Stream>
  static KEYRNG_INLINE F over(const Interval<F>& in, const Below<F>& below_a,
                              const Below<F>& below_b, const Stream& root) {
    const NodeNormals<F, Stream> normals_of(root);
    End<F> a, b;
    // An end whose place rounds to 1 may still lie inside its leaf.
    walk_down(in, normals_of, any((in.from > 0) | (in.to < 1) | (below_b.middle < 0)), a, b);
    Descent<F, Stream> at_a(a, in.first, below_a, root), at_b(b, in.last, below_b, root);
    auto is_apart = in.first != in.last;
    KEYRNG_ROLLED
    for (int level = kTopLevels; level < kMostLevels; ++level) {
      // An end on the edge of its node has nothing more to learn.
      const Unsigned done = level - kTopLevels;
      const auto a_wishes = (below_a.levels > done) & (a.place.high > 0);
      const auto b_wishes = (below_b.levels > done) & ((b.place.high < 1) | (b.place.middle < 0));
      if (!any(a_wishes | b_wishes)) break;
      const auto a_goes = a_wishes | (b_wishes & !is_apart);
      const auto b_goes = b_wishes | (a_wishes & !is_apart);
      const auto a_is_right = at_a.template step<1>(a, a_goes, is_apart, level + 1, normals_of);
      const auto b_is_right = at_b.template step<-1>(b, b_goes, is_apart, level + 1, normals_of);
      is_apart = is_apart | (a_goes & (a_is_right != b_is_right));
    }
    return between(a, b, is_apart);
  }

 private:
  template <class F>
  struct Node {
    F w, h;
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

  // One end of the interval, in the node that it has reached.
  template <class F>
  struct End {
    Node<F> node;
    Normals<F> normals;
    F length, root_length;  // the node's; `length` is in the same unit as the side's
    Side<F> side;
    Triple<F> place;  // the fraction of the node that lies before the end
  };

  // An end's walk below the top levels.
  template <class F, class Stream>
  struct Descent {
    using Draw = NodeNormals<F, Stream>;
    // Lengths count in a small unit from here on, so that no moment underflows.
    static constexpr T kUnit = T(sizeof(T) == 4 ? 0x1p96 : 0x1p768);
    static constexpr T kInverseRootUnit = T(sizeof(T) == 4 ? 0x1p-48 : 0x1p-384);

    KEYRNG_INLINE Descent(End<F>& end, LanesOf<Unsigned, F> leaf, const Below<F>& below,
                          const Stream& root)
        : key(root), node(Draw::words_of(leaf)) {
      end.place = {end.place.high, below.middle, below.low};
      end.length *= kUnit;
      end.side = {end.side.w, end.side.moment * kUnit, end.side.length * kUnit};
    }

    // Moves the end to `level` where it goes on, and returns whether it turns right. `kSign` is 1
    // for the first end, and -1 for the second.
    template <int kSign, class Mask>
    KEYRNG_INLINE auto step(End<F>& end, Mask goes_on, MaskOf<F> is_apart, int level,
                            const Draw& normals_of) {
      const F one = splat<F>(T(1)), length = end.length * T(0.5);
      const Triple<F> doubled = {2 * end.place.high, 2 * end.place.middle, 2 * end.place.low};
      const Triple<F> past = doubled.plus(-one);
      const auto is_right = kSign == 1 ? past.high >= 0 : past.high > 0;
      const auto half = [&](F sign) {
        return half_of(end.node, end.normals, end.root_length, sign);
      };
      end.side.add(goes_on & is_apart & (kSign == 1 ? !is_right : is_right), half(T(-kSign) * one),
                   length, kSign);
      end.node = either(goes_on, half(is_right ? -one : one), end.node);
      const auto keep = [&](F& own, F deeper) { own = goes_on ? deeper : own; };
      keep(end.place.high, is_right ? past.high : doubled.high);
      keep(end.place.middle, is_right ? past.middle : doubled.middle);
      keep(end.place.low, is_right ? past.low : doubled.low);
      keep(end.length, length);
      keep(end.root_length, square_root(length) * kInverseRootUnit);

      using U = LanesOf<Unsigned, F>;
      const WordOf<F> turn = convert<uint32_t>(is_right ? U{} + 1 : U{});
      node = {node.high << 1 | node.low >> 31, node.low << 1 | turn};
      if (level % kLevelsPerKey == 0) {
        key = Draw::attempt(Draw::attempt(key, node.high | 0x80000000u), node.low);
        node = {WordOf<F>{}, WordOf<F>{} + 1};
      }
      const Normals<F> x = Draw::kIsSingle && level < 32
                               ? Draw::drawn(normals_of.high, normals_of.low, node.low)
                               : Draw::in_subtree(key, node);
      keep(end.normals.x1, x.x1);
      keep(end.normals.x2, x.x2);
      return is_right;
    }

    Stream key;  // of the subtree
    Halves<WordOf<F>> node;
  };

  // The left half for a `sign` of 1, and the right half for -1.
  template <class F, class Root>
  static KEYRNG_INLINE Node<F> half_of(Node<F> node, Normals<F> x, Root root_length, F sign) {
    const F z = T(0.25) * root_length * x.x1, n = T(0.14433756729740643) * root_length * x.x2;
    return {T(0.5) * node.w + sign * (T(1.5) * node.h + z),
            T(0.25) * node.h - T(0.5) * z + sign * n};
  }

  // The left `share` = 1 - `rest` of the end's node for a `sign` of 1. For -1, the right one.
  template <class F>
  static KEYRNG_INLINE Node<F> part_of(const End<F>& end, F share, F rest, T sign) {
    const Normals<F> x = end.normals;
    const F bridge = square_root(share * rest) * end.root_length;
    const F norm = square_root(share * share * share + rest * rest * rest);
    const F noise = sign * T(0.28867513459481287) * rest * x.x2 - T(0.5) * share * share * x.x1;
    return {share * end.node.w + sign * (6 * share * rest * end.node.h + bridge * norm * x.x1),
            share * share * end.node.h + bridge / norm * noise};
  }

  template <class F, class Mask>
  static KEYRNG_INLINE Node<F> either(Mask condition, Node<F> a, Node<F> b) {
    return {condition ? a.w : b.w, condition ? a.h : b.h};
  }

  // Takes the two ends to their leaves. Without `with_leaves`, their normals there are left at 0.
  template <class F, class Stream>
  static KEYRNG_INLINE void walk_down(const Interval<F>& in,
                                      const NodeNormals<F, Stream>& normals_of, bool with_leaves,
                                      End<F>& end_a, End<F>& end_b) {
    const PathNormals<F, Stream> path(normals_of, in.depth, in.first, in.last, with_leaves);
    const Normals<F> whole = path.whole();
    const F one = splat<F>(T(1));
    Node<F> a{whole.x1, T(0.28867513459481287) * whole.x2};
    T length = 1, root_length = 1;
    uint32_t level = 0;
    // Most levels of a short interval lie above the point where its ends part, in every lane.
    KEYRNG_ROLLED
    for (; !any(in.depth <= level); ++level) {
      const auto child = path.node(0, level + 1);
      if (any(child != path.node(1, level + 1))) break;
      a = half_of(a, path.at(0, level), root_length, (child & 1) == 0 ? one : -one);
      root_length = square_root(length *= T(0.5));
    }

    Node<F> b = a;
    Side<F> before{}, after{};
    F leaf_length = length * one;
    KEYRNG_ROLLED
    for (; any(in.depth > level); ++level) {
      const auto goes_on = in.depth > level;
      const auto child_a = path.node(0, level + 1), child_b = path.node(1, level + 1);
      const auto is_apart = goes_on & (child_a >> 1 != child_b >> 1);
      const auto a_goes_left = (child_a & 1) == 0, b_goes_left = (child_b & 1) == 0;
      const F sign_a = a_goes_left ? one : -one, sign_b = b_goes_left ? one : -one;
      const Normals<F> x_a = path.at(0, level);
      Normals<F> x_b = x_a;
      length *= T(0.5);
      if (any(is_apart)) {
        x_b = path.at(1, level);
        before.add(is_apart & a_goes_left, half_of(a, x_a, root_length, -one), length * one, 1);
        after.add(is_apart & !b_goes_left, half_of(b, x_b, root_length, one), length * one, -1);
      }
      a = either(goes_on, half_of(a, x_a, root_length, sign_a), a);
      b = either(goes_on, half_of(b, x_b, root_length, sign_b), b);
      leaf_length = goes_on ? length * one : leaf_length;
      root_length = square_root(length);
    }
    const F root_leaf = square_root(leaf_length);
    const Normals<F> x_a = with_leaves ? path.at(0, level) : Normals<F>{};
    const Normals<F> x_b = with_leaves && any(in.first != in.last) ? path.at(1, level) : x_a;
    end_a = End<F>{a, x_a, leaf_length, root_leaf, before, {in.from, F{}, F{}}};
    end_b = End<F>{b, x_b, leaf_length, root_leaf, after, {in.to, F{}, F{}}};
  }

  // Adds what lies within the ends' last nodes.
  template <class F>
  static KEYRNG_INLINE F between(const End<F>& a, const End<F>& b, MaskOf<F> is_apart) {
    const F from = a.place.high, to = b.place.high;
    Side<F> before = a.side, after = b.side;
    // Within one leaf, the part before `from` is taken away from the part before `to`.
    const Node<F> head = part_of(a, from, 1 - from, 1);
    before.add(is_apart, part_of(a, 1 - from, from, -1), (1 - from) * a.length, 1);
    after.add(F{} == 0, part_of(b, to, 1 - to, 1), to * b.length, -1);
    const F w = (is_apart ? before.w : -head.w) + after.w;
    if constexpr (!kIsArea) return w;
    const F skipped = from * a.length;
    const F moment =
        (is_apart ? before.moment : skipped * (T(0.5) * head.w - head.h)) + after.moment;
    const F reach = is_apart ? before.length : -skipped, length = after.length + reach;
    const F area = (moment + T(0.5) * w * (after.length - reach)) / length;
    // A whole leaf has the same bits as on the short way out, whatever the other lanes hold.
    return (from > 0) | (to < 1) | is_apart ? (length == 0 ? F{} : area) : a.node.h;
  }
};

template <class T, bool kIsArea, class Tree = BrownianTree<T, kIsArea>,
          class U = typename Tree::Unsigned>
struct Brownian : Staged<T, U, U, U, T, T> {
  static constexpr const char* kName = kIsArea ? "brownian_area" : "brownian_increment";
  static constexpr int kCost = 128;
  using Reads = Types<AnyBlocks>;

  template <class F, class... Parameters>
  static KEYRNG_INLINE auto prepare(Parameters... parameters) {
    return Tree::template interval_of<F>(parameters...);
  }

  template <class Output, class Interval, class Blocks>
  static KEYRNG_INLINE auto finish(const Interval& interval, const Blocks& blocks) {
    return blocks.with_generator([&](const auto& root) { return Tree::over(interval, root); });
  }
};

template <class T, bool kIsArea, class Tree = BrownianTree<T, kIsArea>,
          class U = typename Tree::Unsigned>
struct DeepBrownian : Staged<T, U, U, U, T, T, T, T, U, T, T, U> {
  static constexpr const char* kName = kIsArea ? "brownian_deep_area" : "brownian_deep_increment";
  static constexpr int kCost = 128;
  using Reads = Types<AnyBlocks>;

  template <class F>
  struct Prepared {
    typename Tree::template Interval<F> interval;
    typename Tree::template Below<F> a, b;
  };

  template <class F, class N = LanesOf<U, F>>
  static KEYRNG_INLINE Prepared<F> prepare(N depth, N first, N last, F from, F to, F from_middle,
                                           F from_low, N from_levels, F to_middle, F to_low,
                                           N to_levels) {
    return {Tree::template interval_of<F>(depth, first, last, from, to),
            {from_middle, from_low, from_levels},
            {to_middle, to_low, to_levels}};
  }

  template <class Output, class F, class Blocks>
  static KEYRNG_INLINE F finish(const Prepared<F>& in, const Blocks& blocks) {
    return blocks.with_generator(
        [&](const auto& root) { return Tree::over(in.interval, in.a, in.b, root); });
  }
};

}  // namespace keyrng::KEYRNG_TARGET
