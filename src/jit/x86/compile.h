#pragma once

#include <memory>

#include "base/mapping.h"
#include "jit/unit.h"
#include "runtime/user_engine.h"

namespace skep::jit::x86 {

// The entry point, the callbacks, and whatever they call without inlining it.
std::unique_ptr<runtime::Translation> compile(Unit& unit);

// Starts with a runtime::Executor for that code.
Mapping make_executor();

}  // namespace skep::jit::x86
