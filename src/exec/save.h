#pragma once

#include <span>
#include <string>

#include "exec/loads.h"

namespace skep::exec {

// Writes NAME.o for each. `types` is the kernel that they were loaded on. Returns the paths of any
// that do not get the same verdict and count again, since an object cannot say all that bpf(2) can.
std::vector<std::string> save_programs(std::span<const Load> loads, const AskedKernel& kernel,
                                       const Target& types, const std::string& folder);

}  // namespace skep::exec
