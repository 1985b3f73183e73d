#pragma once

#include <memory>

#include "jit/emit/image.h"
#include "jit/unit.h"
#include "runtime/user_engine.h"

namespace skep::jit {

// The entry point, the callbacks, and whatever they call without inlining it.
std::unique_ptr<runtime::Translation> compile(Unit& unit);

// The same code, as text.
std::vector<MachineLine> list_code(Unit& unit);

// Starts with a runtime::Executor for that code.
Image make_executor(const EngineOptions& options);

}  // namespace skep::jit
