#pragma once

#include <span>

#include "engine/engine.h"
#include "sys/btf_uploads.h"
#include "sys/kernel_verdict.h"

namespace skep::sys {

struct LoadResult {
  Descriptor fd;  // Empty unless it was accepted.
  KernelVerdict verdict;
};

// It throws only if the kernel reached no verdict, as when memory or descriptors ran out.
LoadResult load_program(const Program& program, std::span<Map* const> maps, TracedFunction traced,
                        BtfUploads& uploads);

LoadAttempt attempt_load(const Program& program, std::span<Map* const> maps, BtfUploads& uploads,
                         LogRequest request);

}  // namespace skep::sys
