// A loader first hands the kernel the object's BTF, and carries on without it if that is refused.
// It then creates every map, used or not, loads each program, and fills the maps that start with
// programs or maps in them.
//
// A refusal is charged to the programs that need the thing refused. What is left over is a fault of
// the object, unless a loader can be expected to avoid it: one that leaves out an optional program
// leaves out that program's own maps too.

#include "loader/object_on_kernel.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "link/entry_points.h"
#include "link/link_program.h"
#include "verifier/loading/map_owners.h"

namespace skep {
namespace {

// A loader leaves out the maps of "?.struct_ops" unless it is asked for them.
bool defines_struct_ops(const DataSection& section) {
  return section.name.starts_with(".struct_ops");
}

}  // namespace

ObjectOnKernel::ObjectOnKernel(const Object& object, const VerifyOptions& options,
                               const ChosenPrograms& programs, const AskedKernel& kernel,
                               const Target& target)
    : object_(object),
      options_(options),
      programs_(programs),
      kernel_(kernel),
      target_(target.share()),
      predictions_(programs.size()) {}

void ObjectOnKernel::create_maps() {
  const WorkspaceOptions& workspace = options_.workspace;
  plans_ =
      with_context(object_.path, [&] { return plan_maps(object_, *target_, workspace.settings); });
  for (const MapSize& size : workspace.map_sizes) resize_map(plans_, size);
  if (object_.btf != nullptr)
    refused_type_ = verifier::find_refused_type(*object_.btf, kernel_.profile);
  const std::string types_refusal =
      refused_type_ ? fmt::format("the kernel refuses the object's BTF for its {}: {}",
                                  refused_type_->name, refused_type_->cause)
                    : "";
  maps_.resize(plans_.size());
  for (std::uint32_t plan = 0; plan < plan_of_kconfig(object_); ++plan) {
    const std::uint32_t index = plan - plan_of_section(object_, 0);
    const DataSection* section = plan < object_.maps.size() ? nullptr : &object_.sections[index];
    with_context(object_.path, [&] {
      if (section == nullptr || section->holds_globals()) {
        maps_[plan] = verifier::predict_creation(plans_[plan], *target_, options_.verifier.cpus,
                                                 types_refusal);
      } else if (defines_struct_ops(*section)) {
        maps_[plan].refusal = refused_type_
                                  ? types_refusal
                                  : verifier::find_struct_ops_refusal(object_, index, *target_);
      }
    });
  }
}

std::optional<Message> ObjectOnKernel::find_refused_map(const ChosenProgram& program) const {
  for (const std::uint32_t plan : program.plans) {
    if (!maps_[plan].refusal.empty())
      return fmt::format("the map {} cannot be created: ", plans_[plan].spec.name) +
             maps_[plan].refusal;
  }
  return std::nullopt;
}

void ObjectOnKernel::link_and_verify(const ChosenProgram& chosen, Prediction& prediction,
                                     Target& target) const {
  const auto given = options_.attach_targets.find(prediction.name);
  LinkOptions link{.default_kind = options_.workspace.default_kind,
                   .traced_name = given == options_.attach_targets.end() ? "" : given->second};
  const std::optional<ProgramKind> kind =
      classify_program(object_, object_.functions[chosen.function]);
  const bool lacks_target =
      kind && kind->hook == Hook::kTrampoline && kind->target.empty() && link.traced_name.empty();
  link.traces_program = lacks_target || (kind && kind->type == ProgramType::kExt);
  Program program = link_program(object_, chosen.function, target, link);
  for (Subprogram& function : program.functions) {
    if (refused_type_) function.declaration.reset();
  }
  prediction.program = std::make_shared<const Program>(std::move(program));
  if (const std::optional<Message> refusal = find_refused_map(chosen)) refuse(*refusal);

  verifier::Options options = options_.verifier;
  options.kernel = kernel_.profile;
  options.extended = options_.workspace.default_kind;
  if (options.log) options.log(fmt::format("{} on {}:", prediction.name, kernel_.profile.name()));
  verifier::Verdict& verdict = prediction.verdict;
  verdict = verifier::verify_program(*prediction.program, plans_, target, options);
  if (options.log)
    options.log(fmt::format("{}\n{}\n", verdict.cause.text(), describe(verdict.statistics)));
  if (verdict.answer == verifier::Answer::kUnknown && lacks_target &&
      kind->type != ProgramType::kExt)
    verdict.message +=
        "\n  its section names no target" + Message(Remedy::kGiveTracedFunction, prediction.name);
}

void ObjectOnKernel::verify(std::size_t row) {
  const ChosenProgram& chosen = programs_[row];
  const Function& function = object_.functions[chosen.function];
  Prediction& prediction = predictions_[row] = {function.name, kernel_, chosen.need};
  const std::unique_ptr<Target> target = target_->share();
  try {
    link_and_verify(chosen, prediction, *target);
  } catch (const Error& error) {
    if (target->is_broken()) throw;
    // A map that is refused decides the matter, whatever else may be wrong or unknown.
    const std::optional<Message> refusal = find_refused_map(chosen);
    const bool is_certain = refusal || (error.kind() == ErrorKind::kRefused &&
                                        (!target->was_asked_for_types() || target->has_types()));
    const Message& message = refusal ? *refusal : error.message();
    prediction.verdict = {
        .answer = is_certain ? verifier::Answer::kReject : verifier::Answer::kUnknown,
        .cause = message.first_line(),
        .message = message};
  }
  if (!prediction.verdict.source)
    prediction.verdict.source = find_source_line(object_.btf.get(), function.lines, 0);
  if (target->was_asked_for_types()) prediction.types_used = target->files().types;
  prediction.borrows_types = target->has_borrowed_types();
  const bool reads_config =
      prediction.program != nullptr &&
      std::ranges::count(prediction.program->maps, plan_of_kconfig(object_)) != 0;
  prediction.borrows_config =
      target->has_borrowed_config() || (reads_config && target_->has_borrowed_config());
}

void ObjectOnKernel::add(Finding::Kind kind, std::string subject, Message message, bool is_fault,
                         std::optional<SourceLine> source) {
  findings_.push_back(
      {kind, std::move(subject), kernel_, std::move(message), is_fault, std::move(source)});
}

void ObjectOnKernel::judge_types() {
  if (!refused_type_) return;
  add(Finding::Kind::kTypes, refused_type_->name,
      fmt::format("the kernel refuses the object's BTF, so a loader must do without: {}: {}",
                  refused_type_->name, refused_type_->cause),
      false);
}

void ObjectOnKernel::judge_map(std::uint32_t plan) {
  const std::string& name = plans_[plan].spec.name;
  const verifier::MapVerdict& map = maps_[plan];
  const auto uses_it = [&](const ChosenProgram& program) { return program.plans.contains(plan); };
  const bool is_used = std::ranges::any_of(programs_, uses_it);
  const bool is_whole = options_.program.empty();
  if (!map.refusal.empty()) {
    const auto needs_it = [&](const ChosenProgram& program) {
      return uses_it(program) && program.need == Need::kRequired;
    };
    if (std::ranges::any_of(programs_, needs_it)) return;
    std::string users = is_used ? "only optional programs use" : "no program uses";
    if (!is_whole) users = options_.program + " does not use";
    add(Finding::Kind::kMap, name,
        fmt::format("the map {}, which {}, cannot be created: ", name, users) + map.refusal,
        is_whole && !is_used);
    return;
  }
  if (!is_whole && !is_used) return;
  if (!map.left_open.empty())
    add(Finding::Kind::kMap, name, fmt::format("the map {} ", name) + map.left_open, false);
  if (!plans_[plan].why_untyped.empty() && !refused_type_) {
    add(Finding::Kind::kMap, name,
        fmt::format("the map {} is created without its types: {}", name, plans_[plan].why_untyped),
        false);
  }
  if (!is_whole || plan >= object_.maps.size()) return;
  judge_slots(plan);
  if (verifier::has_owner(plans_[plan].spec.type, kernel_.profile)) judge_sharing(plan);
}

void ObjectOnKernel::judge_slots(std::uint32_t plan) {
  const MapSpec& spec = plans_[plan].spec;
  const bool holds_programs = info(spec.type).contents == MapContents::kPrograms;
  for (const Reference& slot : object_.maps[plan].slots) {
    const std::string& name = object_.name_of(slot.to);
    Message cause;
    if (slot.to.table != (holds_programs ? Table::kFunctions : Table::kMaps)) {
      cause = fmt::format("slot {} cannot hold {}", slot.position, name);
    } else if (spec.type != MapType::kHashOfMaps && spec.max_entries != 0 &&
               slot.position >= spec.max_entries) {
      cause = fmt::format("it starts with {} in slot {}, but its max_entries is {}", name,
                          slot.position, spec.max_entries);
    } else if (!holds_programs) {
      cause = verifier::find_misfit(spec, plans_[slot.to.index].spec);
    }
    if (cause.empty()) continue;
    add(Finding::Kind::kMap, spec.name,
        fmt::format("the map {} cannot be filled: ", spec.name) + cause, true);
    return;
  }
}

// Two optional programs may never be loaded together, so only a required one is taken as the owner.
void ObjectOnKernel::judge_sharing(std::uint32_t plan) {
  std::vector<const Prediction*> users;
  for (const bool wants_slots : {false, true}) {
    for (std::size_t row = 0; row < programs_.size(); ++row) {
      const Referent function{Table::kFunctions, programs_[row].function};
      const bool has_part =
          wants_slots ? std::ranges::count(object_.maps[plan].slots, function, &Reference::to) != 0
                      : programs_[row].plans.contains(plan);
      if (has_part && predictions_[row].verdict.answer == verifier::Answer::kAccept)
        users.push_back(&predictions_[row]);
    }
  }
  const auto is_required = [](const Prediction* user) { return user->need == Need::kRequired; };
  std::ranges::stable_partition(users, is_required);
  if (users.empty() || !is_required(users.front())) return;
  const MapSpec& spec = plans_[plan].spec;
  const Prediction& owner = *users.front();
  for (const Prediction* user : users) {
    const auto difference =
        verifier::find_difference(*owner.program, *user->program, spec.type, plans_, *target_);
    if (!difference) continue;
    add(Finding::Kind::kSharedMap, spec.name,
        fmt::format("{} and {} cannot share the map {}: they {}", owner.name, user->name, spec.name,
                    *difference),
        is_required(user), user->verdict.source);
    return;
  }
}

void ObjectOnKernel::judge_alternatives(const std::vector<std::string>& names) {
  std::optional<SourceLine> source;
  for (const Prediction& each : predictions_) {
    if (std::ranges::count(names, each.name) == 0) continue;
    if (each.verdict.answer == verifier::Answer::kAccept) return;
    source = each.verdict.source;
  }
  const std::string list = join(names, ", ");
  add(Finding::Kind::kAlternatives, list, fmt::format("one of {} must load, and none does", list),
      true, source);
}

std::vector<Finding> ObjectOnKernel::judge_whole() {
  judge_types();
  for (std::uint32_t plan = 0; plan < plans_.size(); ++plan) judge_map(plan);
  for (const std::vector<std::string>& names : options_.alternatives) {
    if (options_.program.empty()) judge_alternatives(names);
  }
  return std::move(findings_);
}

}  // namespace skep
