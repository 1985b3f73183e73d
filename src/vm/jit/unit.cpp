#include "vm/jit/unit.h"

namespace skep::jit {
namespace {

// In slots. A function this short costs no more than the code to call it.
constexpr std::size_t kAlwaysWorthInlining = 40;
constexpr std::size_t kMostGrowthForOneFunction = 1500;

}  // namespace

Unit::Unit(const vm::BoundProgram& bound, const EngineOptions& options, Processor processor)
    : bound_(bound),
      options_(options),
      processor_(processor),
      provenance_(vm::plan_provenance(bound, options.checked)),
      functions_(program().functions.size()),
      inlining_budget_(2 * program().code.size() + 4000) {
  const Code& code = program().code;
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    if (code[slot].names_function()) {
      ++functions_[bound.callee_at(slot)].references;
    } else if (bound.calls_runtime_at(slot)) {
      const vm::Helper& helper = bound.helper_at(slot);
      const bool is_tail_call = helper.id == helper_id("tail_call");
      functions_[program().function_at(slot)].makes_tail_call |= is_tail_call;
      calls_move_packet_ |= is_tail_call || helper.changes_packet();
    } else if (code[slot].opcode == kCallRegisterOpcode) {
      calls_move_packet_ = true;
    }
  }
}

bool Unit::take_for_inlining(std::size_t function) {
  const Summary& summary = functions_[function];
  const std::size_t slots = program().functions[function].slot_count;
  // A tail call replaces its own function's frame, so that function must have one.
  if (summary.makes_tail_call || slots > inlining_budget_) return false;
  if (slots > kAlwaysWorthInlining &&
      slots * (summary.references - 1) > kMostGrowthForOneFunction) {
    return false;
  }
  inlining_budget_ -= slots;
  return true;
}

}  // namespace skep::jit
