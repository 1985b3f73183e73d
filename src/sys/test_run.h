#pragma once

#include <memory>

#include "engine/bpf_kernel.h"
#include "engine/engine.h"

namespace skep::sys {

// Runs a program with BPF_PROG_TEST_RUN, and keeps the calling thread on `options.cpu` meanwhile.
std::unique_ptr<Runner> make_test_runner(BpfKernel& kernel,
                                         std::shared_ptr<const LoadedProgram> program,
                                         RunnerOptions options, const EngineOptions& engine);

}  // namespace skep::sys
