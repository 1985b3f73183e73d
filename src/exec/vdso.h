#pragma once

#include "exec/call.h"

namespace skep::exec {

// Changes the LINUX_VERSION_CODE in the caller's own copy of the vDSO, where some loaders read it.
// False if the host forbids that.
bool set_vdso_version(const Call& call, std::uint32_t code);

}  // namespace skep::exec
