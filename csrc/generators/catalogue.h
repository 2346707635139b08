// The list of generators. Nothing else names them all, so the handlers and kernels of every
// platform serve whichever stand here.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "generators/philox.h"
#include "generators/threefry.h"
#include "math/type_list.h"

namespace keyrng::KEYRNG_TARGET {

using Generators = Types<ThreeFry, Philox>;

template <class... Gen>
constexpr int most_key_words(Types<Gen...>) {
  return std::max({Gen::kKeyWords...});
}

constexpr int kMostKeyWords = most_key_words(Generators{});

template <class Visit, class Gen, class... Rest>
inline __attribute__((always_inline)) auto visit_generator(int number, Visit visit,
                                                           Types<Gen, Rest...>) {
  if (number == 0) return visit(Gen{});
  if constexpr (sizeof...(Rest) > 0) return visit_generator(number - 1, visit, Types<Rest...>{});
  else std::abort();
}

// Returns `visit(generator)`, for the generator at this place in the list.
template <class Visit>
inline __attribute__((always_inline)) auto with_generator(int number, Visit visit) {
  return visit_generator(number, visit, Generators{});
}

}  // namespace keyrng::KEYRNG_TARGET
