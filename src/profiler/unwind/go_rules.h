#pragma once

#include "profiler/symbols/pclntab.h"
#include "profiler/unwind/rows.h"

namespace skep::profiler {

// The runtime's assembly, which the pcsp table does not describe.
enum class GoRole : std::uint8_t {
  kPlain,
  kRoot,
  kLeavesGoroutine,
  kCalledByC,
  kEntersGoroutine,
  kMovesStack,
  kInterrupts,
  kSignalReturn
};

void add_go_rules(const Pclntab& table, Rows& rows);

}  // namespace skep::profiler
