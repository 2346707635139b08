// Tells Python which kernels a library holds.
#pragma once

#include <string>

#include "call/job.h"

namespace keyrng {

// A line "law dtype" for each dtype that the kernel writes.
inline std::string listing_of(const Signature& signature) {
  std::string lines;
  for (const NamedDtype& dtype : kDtypes) {
    if (!signature.outputs.has(dtype.code)) continue;
    lines += std::string(signature.law) + " " + dtype.name + "\n";
  }
  return lines;
}

}  // namespace keyrng
