#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/message.h"
#include "link/map_plan.h"
#include "link/program.h"
#include "linux/kernel_description.h"
#include "verifier/diagnostic.h"
#include "verifier/explain/costs.h"

// Predicts what a kernel's verifier will say of a program, loaded with full privileges.
namespace skep::verifier {

inline constexpr std::uint32_t kBudget = 1'000'000;

enum class Answer : std::uint8_t { kAccept, kReject, kUnknown };

std::string_view name_of(Answer answer);

// As the last line of the kernel's log has them.
struct Statistics {
  std::uint32_t processed = 0;
  std::uint32_t max_states_per_instruction = 0;
  std::uint32_t total_states = 0;
  std::uint32_t peak_states = 0;
  std::uint32_t longest_mark_walk = 0;
};

struct Verdict {
  Answer answer = Answer::kAccept;
  Message cause;    // One line.
  Message message;  // The cause, with its source line, the value at fault and the usual fix.
  Statistics statistics;
  std::vector<std::uint32_t> stack_depths;  // By function.
  std::optional<SourceLine> source;         // Of the instruction at fault.
  Costs costs;                              // If they were asked for.
  Diagnostic diagnostic;
  std::vector<std::uint32_t> steps;  // The slots of the path that was rejected.
};

struct Options {
  KernelDescription kernel;
  std::uint32_t cpus = 1;  // A CPU's number is below this; see kSmpProcessorIdRange.
  bool finds_costs = false;
  bool ends_paths_at_prints = false;  // To see what the program would cost without them.
  std::function<void(std::string_view line)> log;

  // For an freplace program: the kind of the one whose function it replaces.
  std::optional<ProgramKind> extended;
};

// `plans` are its object's, and `target` is what it was linked for.
Verdict verify_program(const Program& program, std::span<const MapPlan> plans, Target& target,
                       const Options& options);

// "processed 12 insns (limit 1000000) max_states_per_insn 0 ..."
std::string describe(const Statistics& statistics);

}  // namespace skep::verifier
