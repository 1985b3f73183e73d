#pragma once

#include <string_view>

#include "engine/bpf_kernel.h"

namespace skep::sys {

// The BTF of a loaded module, as a descriptor that bpf(2) takes.
Descriptor open_module_types(BpfKernel& kernel, std::string_view name);

}  // namespace skep::sys
