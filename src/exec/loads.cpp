#include "exec/loads.h"

#include "base/host.h"
#include "link/relocate.h"

namespace skep::exec {
namespace {

// A loader's own are a few instructions, from no source file.
bool is_probe(const Program& program) {
  constexpr std::size_t kLongestProbe = 16;
  return program.code.size() <= kLongestProbe && program.lines.empty();
}

// A loader leaves a call of no helper where it could not relocate an instruction.
void explain_poison(Program& program) {
  constexpr std::int32_t kMapPoison = 2'001'000'000;
  constexpr std::int32_t kKfuncPoison = 2'002'000'000;
  for (std::size_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots()) {
    const Instruction call = program.code[slot];
    if (!call.is_call(CallKind::kHelper) || program.unresolved.contains(slot)) continue;
    if (static_cast<HelperId>(call.imm) == kUnresolvedHelper) {
      poison(program, slot, "the loader did not find this type or member in the kernel's BTF");
    } else if (call.imm >= kMapPoison) {
      poison(program, slot,
             call.imm >= kKfuncPoison ? "the loader did not find this kfunc"
                                      : "the loader did not create this map");
    }
  }
}

}  // namespace

std::optional<Load> Loads::add(const Program& program, const std::vector<MapPlan>& plans,
                               const verifier::Verdict& verdict) {
  if (is_probe(program)) return std::nullopt;
  // bpf(2) takes only the start of a name.
  const std::string& name =
      program.functions.front().declaration ? program.functions.front().name : program.name;
  const std::scoped_lock lock(mutex_);
  if (!seen_.emplace(name, std::hash<std::string_view>()(as_text(bytes_in(program.code)))).second)
    return std::nullopt;
  auto copy = std::make_shared<Program>(program);
  copy->name = names_.take(name.empty() ? "unnamed" : name);
  explain_poison(*copy);
  Load load{std::move(copy), plans, verdict};
  if (keeps_programs) loads_.push_back(load);
  return load;
}

std::vector<Load> Loads::list() {
  const std::scoped_lock lock(mutex_);
  return loads_;
}

Verification judge(std::span<const Load> loads, std::span<const AskedKernel> kernels,
                   const Target& types, bool finds_costs) {
  Verification all;
  for (const Load& load : loads) {
    for (const AskedKernel& kernel : kernels) {
      Prediction& made = all.predictions.emplace_back(
          Prediction{load.program->name, kernel, Need::kRequired, load.program, load.verdict});
      const bool is_other = &kernel != kernels.data();
      if (is_other || finds_costs || load.verdict.answer == verifier::Answer::kReject) {
        const std::unique_ptr<Target> target = types.share();
        target->set_kernel(kernel.profile);
        made.verdict = verifier::verify_program(
            *load.program, load.plans, *target,
            {.kernel = kernel.profile, .cpus = possible_cpus(), .finds_costs = finds_costs});
        made.borrows_types = is_other && target->was_asked_for_types();
        if (made.borrows_types) made.types_used = target->files().types;
      }
      if (!made.verdict.source) made.verdict.source = load.program->source_of(0);
    }
  }
  return all;
}

}  // namespace skep::exec
