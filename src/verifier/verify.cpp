#include "verifier/verify.h"

#include "base/text.h"
#include "verifier/describe.h"
#include "verifier/explain/advice.h"
#include "verifier/stack_depth.h"
#include "verifier/walk/walker.h"
#include "verifier/whole_program.h"

namespace skep::verifier {
namespace {

std::string describe_culprit(Path& path, std::uint8_t r) {
  const Register& value = path.at(r);
  if (value.is(Kind::kNotInit)) return "";
  std::string text = fmt::format("\n  r{} is {}", r, describe(path.subject, value));
  if (value.origin == kNoSlot) return text;
  const std::optional<SourceLine> source = path.subject.program.source_of(value.origin);
  if (!source) return text + fmt::format("\n  it comes from instruction {}", value.origin);
  return text + fmt::format("\n  it comes from {}: {}", source->place(), trim(source->text));
}

// `path` is null if the walk is not where the trouble was found.
void record(Verdict& verdict, const Rejection& rejection, const Program& program,
            std::span<const MapPlan> plans, Path* path) {
  verdict.answer = rejection.is_unmodelled ? Answer::kUnknown : Answer::kReject;
  verdict.cause = rejection.cause;
  verdict.diagnostic = rejection.diagnostic;
  if (path != nullptr) {
    for (const Step& step : path->precision.trace) verdict.steps.push_back(step.slot);
  }
  const std::optional<std::uint32_t> slot =
      path != nullptr && !rejection.slot ? path->slot : rejection.slot;
  verdict.message = slot ? program.annotate(*slot, rejection.cause) : rejection.cause;
  if (slot) verdict.source = program.source_of(*slot);
  if (path != nullptr && rejection.culprit)
    verdict.message += describe_culprit(*path, *rejection.culprit);
  auto [finding, fix] = advise(program, path, rejection);
  if (!finding.empty()) verdict.message += "\n  " + finding;
  for (const std::uint32_t index : program.maps) {
    const MapPlan& plan = plans[index];
    if (plan.why_untyped.empty()) continue;
    verdict.message += fmt::format("\n  the kernel sees no special fields in {}: {}",
                                   plan.spec.name, plan.why_untyped);
    fix = {};  // The rule knew nothing of this.
  }
  if (!fix.empty()) verdict.message += "\n  the usual fix: " + fix;
}

struct Visits {
  std::uint64_t total = 0;
  std::uint32_t places = 0;
};

Visits count_visits(const Program& program, const Costs& costs, bool (*counts)(Instruction)) {
  Visits visits;
  for (std::size_t slot = 0; slot < costs.visits.size(); ++slot) {
    if (costs.visits[slot] != 0 && counts(program.code[slot]))
      visits = {visits.total + costs.visits[slot], visits.places + 1};
  }
  return visits;
}

// A print that may be skipped makes paths differ, and those are then split again by other code.
void charge_prints(const Program& program, Verdict& verdict, const Verdict& quiet) {
  const auto is_test = [](Instruction each) { return each.is_jump() && !each.is_goto(); };
  // One that cannot be skipped has cut the quiet walk short. Some tests follow only prints.
  const bool is_whole =
      quiet.answer == Answer::kAccept &&
      count_visits(program, quiet.costs, [](Instruction each) { return each.is_exit(); }).total !=
          0 &&
      2 * count_visits(program, quiet.costs, is_test).places >
          count_visits(program, verdict.costs, is_test).places;
  if (!is_whole || quiet.statistics.processed >= verdict.statistics.processed) return;
  std::uint64_t saved = verdict.statistics.processed - quiet.statistics.processed;
  std::uint64_t visits = count_visits(program, verdict.costs, is_print).total;
  Costs& costs = verdict.costs;
  costs.caused = quiet.costs.caused;
  for (std::size_t slot = 0; slot < costs.visits.size(); ++slot) {
    if (costs.visits[slot] == 0 || !is_print(program.code[slot])) continue;
    const std::uint64_t part = saved * costs.visits[slot] / visits;
    costs.caused[slot] += part;
    saved -= part;
    visits -= costs.visits[slot];
  }
}

// A replacement is under the rules of the program that it goes into. Some kinds' rules depend on a
// target of their own, which is not known.
std::optional<Program> take_kind(const Program& program,
                                 const std::optional<ProgramKind>& extended) {
  using enum ProgramType;
  if (program.kind.type != kExt || !extended || extended->type == kTracing ||
      extended->type == kLsm || extended->type == kStructOps ||
      !program.functions.front().declaration)
    return std::nullopt;
  Program replacement = program;
  replacement.kind = *extended;
  replacement.kind.flags &= ~program_flag::kSleepable;
  return replacement;
}

}  // namespace

std::string_view name_of(Answer answer) {
  if (answer == Answer::kAccept) return "accept";
  return answer == Answer::kReject ? "reject" : "unknown";
}

std::string describe(const Statistics& statistics) {
  return fmt::format(
      "processed {} insns (limit {}) max_states_per_insn {} total_states {} peak_states {} "
      "mark_read {}",
      statistics.processed, kBudget, statistics.max_states_per_instruction, statistics.total_states,
      statistics.peak_states, statistics.longest_mark_walk);
}

Verdict verify_program(const Program& program, std::span<const MapPlan> plans, Target& target,
                       const Options& options) {
  Verdict verdict;
  const std::optional<Program> replacement = take_kind(program, options.extended);
  Subject subject(replacement ? *replacement : program, plans, target, options.kernel);
  subject.is_replacement = replacement.has_value();
  std::optional<Path> path;
  bool is_walking = false;
  try {
    check_before_walk(subject);
    path.emplace(subject, options.cpus);
    is_walking = true;
    Walker(*path, options, verdict).walk();
    is_walking = false;
    check_stack_depths(*path);
  } catch (const Rejection& rejection) {
    record(verdict, rejection, program, plans, is_walking ? &*path : nullptr);
  }
  if (path) {
    verdict.stack_depths = path->stack_depths;
    verdict.statistics.longest_mark_walk = path->liveness.longest_walk();
  }
  path.reset();
  if (options.finds_costs && !options.ends_paths_at_prints &&
      count_visits(program, verdict.costs, is_print).total != 0) {
    Options quiet = options;
    quiet.ends_paths_at_prints = true;
    quiet.log = nullptr;
    charge_prints(program, verdict, verify_program(program, plans, target, quiet));
  }
  return verdict;
}

}  // namespace skep::verifier
