#pragma once

#include <memory>
#include <string>

#include "engine/bpf_kernel.h"

namespace skep::sys {

// Linux, with a token from the BPF file system at `folder` added to each request that takes one.
// Without a folder it tries /sys/fs/bpf, and is null if that gives no token.
std::unique_ptr<BpfKernel> use_token(const std::string& folder);

}  // namespace skep::sys
