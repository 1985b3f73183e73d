#pragma once

#include <memory>

#include "vm/backend.h"
#include "vm/interp/interpreter.h"
#include "vm/jit/emit/image.h"
#include "vm/jit/gates.h"
#include "vm/jit/unit.h"

namespace skep::jit {

// The entry point, the callbacks, and whatever they call without inlining it.
std::unique_ptr<vm::Translation> compile(Unit& unit);

// The same code, as text.
std::vector<MachineLine> list_code(Unit& unit);

// Its one entry goes on with a paused function, and reads the registers from `pause`.
std::unique_ptr<vm::Translation> compile_rest(Unit& unit, const vm::Pause& pause);

// Starts with a vm::Executor for that code.
Image make_executor(const EngineOptions& options);

// Gives each of these its code.
Image make_gates(vm::Executor target, std::span<Gate* const> gates);

}  // namespace skep::jit
