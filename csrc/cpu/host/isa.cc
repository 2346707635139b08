#include "cpu/host/isa.h"

#include <atomic>
#include <optional>
#include <string_view>

#include "call/export.h"

namespace keyrng {

namespace {

// Nothing if the library was built without the instruction set, or this processor lacks it.
std::optional<Isa> available_isa(std::string_view name) {
#ifdef KEYRNG_HAS_avx512
  if (name == "avx512" && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    return Isa::kAvx512;
  }
#endif
#ifdef KEYRNG_HAS_avx2
  if (name == "avx2" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return Isa::kAvx2;
  }
#endif
  if (name == "baseline") return Isa::kBaseline;
  return std::nullopt;
}

std::atomic<Isa> selected{Isa::kBaseline};

}  // namespace

Isa selected_isa() { return selected; }

// Switches to an instruction set, and says whether it is available.
KEYRNG_EXPORT bool keyrng_select_isa(const char* name) {
  const std::optional<Isa> isa = available_isa(name);
  if (isa) selected = *isa;
  return isa.has_value();
}

}  // namespace keyrng
