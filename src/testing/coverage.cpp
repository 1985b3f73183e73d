#include "testing/coverage.h"

#include "base/error.h"

namespace skep::testing {

void Coverage::add(const Object& object) {
  if (std::ranges::all_of(object.functions,
                          [](const Function& each) { return each.lines.empty(); }))
    fail("{}: coverage needs source lines; compile with -g", object.path);
  for (const Function& function : object.functions) {
    tally(
        function.name, function.code, std::vector<Count>(function.code.size()),
        [&](std::size_t slot) { return find_source_line(object.btf.get(), function.lines, slot); });
  }
}

void Coverage::add(const Program& program) {
  counts_[&program].resize(program.code.size());
  collect();
}

void Coverage::count(const StepSight& step) {
  std::vector<Count>& counts = counts_[&step.program];
  counts.resize(step.program.code.size());
  Count& here = counts[step.slot];
  ++here.visits;
  if (last_ != nullptr && last_ + 1 == &here) ++last_->passes;
  last_ = &here;
}

void Coverage::collect() {
  for (const auto& [program, counts] : counts_) {
    for (const Subprogram& function : program->functions) {
      tally(function.name, program->code_of(function),
            std::span(counts).subspan(function.first_slot), [&, owner = program](std::size_t slot) {
              return owner->source_of(function.first_slot + slot);
            });
    }
  }
  counts_.clear();
  last_ = nullptr;
}

// A line ran as often as the most run of its instructions.
void Coverage::tally(const std::string& name, CodeView code, std::span<const Count> counts,
                     const std::function<std::optional<SourceLine>(std::size_t slot)>& source_of) {
  std::map<std::uint64_t*, std::uint64_t> most;
  std::uint32_t branches = 0;
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    const std::optional<SourceLine> source = source_of(slot);
    if (!source) continue;
    FileCoverage& file = files_[source->file];
    const auto [visits, passes] = counts[slot];
    if (most.empty())
      file.functions.try_emplace(name, FileCoverage::Entry{source->line}).first->second.calls +=
          visits;
    std::uint64_t& line = most[&file.lines[source->line]];
    line = std::max(line, visits);
    if (!code[slot].is_jump() || code[slot].is_goto()) continue;
    FileCoverage::Branch& branch = file.branches[{source->line, name, branches++}];
    branch.taken += visits - passes;
    branch.passed += passes;
  }
  for (const auto& [total, visits] : most) *total += visits;
}

}  // namespace skep::testing
