// A large output is usually fresh memory, whose page faults would take longer than filling it.
#pragma once

#include <cstddef>

namespace keyrng {

// Does nothing for a small buffer, on systems other than Linux, or once Python has switched it off.
void ask_for_huge_pages(void* data, size_t bytes);

}  // namespace keyrng
