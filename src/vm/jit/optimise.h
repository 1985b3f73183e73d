#pragma once

#include <span>
#include <string_view>

#include "vm/jit/ir/function.h"
#include "vm/jit/unit.h"

namespace skep::jit {

struct Pass {
  std::string_view name;
  void (*run)(Function& function, const Unit& unit);
  bool is_optional = false;  // It is skipped for a function that is dense in phis.
};

// In the order in which they run.
std::span<const Pass> passes();

// Takes a function from lift() to the form that a back end emits.
void optimise(Function& function, const Unit& unit);

}  // namespace skep::jit
