// A list of types, for templates to expand.
#pragma once

namespace keyrng {

template <class... T>
struct Types {
  static constexpr int kCount = sizeof...(T);
};

}  // namespace keyrng
