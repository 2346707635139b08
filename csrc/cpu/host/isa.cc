#include "cpu/host/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <atomic>
#include <optional>
#include <string_view>

#include "call/export.h"

namespace keyrng {

namespace {

#if defined(KEYRNG_HAS_avx2) || defined(KEYRNG_HAS_avx512)
// Whether the processor has FMA and these features of CPUID leaf 7, and the operating system saves
// these groups of registers. __builtin_cpu_supports would need a runtime that Windows lacks.
bool supports(unsigned features, unsigned registers) {
  const auto has_all = [](unsigned found, unsigned wanted) { return (found & wanted) == wanted; };
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_FMA)) return false;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, features)) return false;
  asm volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return has_all(a, registers);
}
#endif

// Nothing if the library was built without the instruction set, or this processor lacks it.
std::optional<Isa> available_isa(std::string_view name) {
#ifdef KEYRNG_HAS_avx512
  constexpr unsigned kAvx512 = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  constexpr unsigned kZmmRegisters = 0xe6;
  if (name == "avx512" && supports(kAvx512, kZmmRegisters)) return Isa::kAvx512;
#endif
#ifdef KEYRNG_HAS_avx2
  constexpr unsigned kYmmRegisters = 0x06;
  if (name == "avx2" && supports(bit_AVX2, kYmmRegisters)) return Isa::kAvx2;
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
