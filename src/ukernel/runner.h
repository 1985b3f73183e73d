#pragma once

#include <memory>

#include "engine/engine.h"
#include "ukernel/hooks/trampoline.h"
#include "ukernel/shared.h"

namespace skep::ukernel {

// Its arguments must outlive it.
std::unique_ptr<Runner> make_user_runner(const Shared& shared, const vm::BoundProgram& program,
                                         const Trampoline& trampoline, RunnerOptions options);

}  // namespace skep::ukernel
