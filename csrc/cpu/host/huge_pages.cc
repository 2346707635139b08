#include "cpu/host/huge_pages.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <atomic>
#include <cstdint>

#include "call/export.h"

namespace keyrng {

namespace {

std::atomic<bool> is_allowed{true};

}  // namespace

void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < 4 * kHugePage || !is_allowed) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (start + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// The advice stays with the addresses after the buffer is freed, so users may decline it.
KEYRNG_EXPORT void keyrng_allow_huge_pages(bool allowed) { is_allowed = allowed; }

}  // namespace keyrng
