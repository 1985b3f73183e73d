#pragma once

#include <memory>

#include "engine/engine.h"
#include "ukernel/hooks/trampoline.h"
#include "ukernel/shared.h"

namespace skep::ukernel {

// It holds `program`, whose trampoline that is.
std::unique_ptr<Runner> make_user_runner(const Shared& shared,
                                         std::shared_ptr<const vm::BoundProgram> program,
                                         const Trampoline& trampoline, RunnerOptions options);

}  // namespace skep::ukernel
