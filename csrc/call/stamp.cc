// What a library was built from. CMake defines the two macros.
#include "call/export.h"

// The keyrng version and a hash of the C++ sources, so that a stale library can be refused.
KEYRNG_EXPORT const char* keyrng_stamp() { return KEYRNG_STAMP; }

// The FFI handlers, with spaces between. Each file NAME_handler.cc exports keyrng_NAME.
KEYRNG_EXPORT const char* keyrng_handlers() { return KEYRNG_HANDLERS; }
