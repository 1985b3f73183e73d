// A loaded program, and the fentry, fexit and freplace programs that attach to it.
//
// Each function that has something attached has a Trampoline. The runner itself enters the entry
// point's. For any other, attaching translates a copy of the program in which calls of that
// function take a detour through its trampoline, and then swaps the one pointer to the program's
// code. So the backends know nothing of tracing, and a program with nothing attached pays nothing
// for it.
//
// Old versions live as long as the program, since another thread may still be running one.

#include "ukernel/user_program.h"

#include <algorithm>
#include <utility>

#include "base/host.h"
#include "btf/c_syntax.h"
#include "btf/compare.h"
#include "link/prototypes.h"
#include "ukernel/hooks/detours.h"
#include "ukernel/maps/program_array.h"
#include "ukernel/runner.h"

namespace skep::ukernel {
namespace {

void claim_program_arrays(std::span<Map* const> maps, ProgramType type) {
  for (Map* map : maps) {
    auto* programs = dynamic_cast<ProgramArray*>(map);
    if (programs != nullptr && !programs->admits(type))
      refuse("map {} already serves programs of another type", map->spec().name);
  }
}

void check_replacement(const Program& replacement, const Program& target,
                       const Subprogram& function) {
  const std::optional<TypeId> own = replacement.functions.front().declaration;
  if (!own || !function.declaration)
    refuse("to replace {}, both objects need BTF; compile with -g", function.name);
  const btf::Type original = target.btf->type(*function.declaration);
  if (original.scope() != btf::Scope::kGlobal)
    refuse("{} is static, and only a global function can be replaced", function.name);
  const btf::Type prototype = replacement.btf->type(*own).target();
  if (!btf::are_compatible_types(prototype, original.target())) {
    refuse("{} cannot replace {}", btf::declare(prototype, replacement.name),
           btf::declare(original.target(), function.name));
  }
}

}  // namespace

class UserProgram::Attachment final : public Link {
 public:
  explicit Attachment(std::shared_ptr<UserProgram> program) : program_(std::move(program)) {}
  ~Attachment() override {
    const std::scoped_lock lock(program_->shared_.mutex);
    Hooks hooks = program_->target_->trampoline_of(program_->target_function_).hooks();
    std::erase(hooks.on_entry, program_->entry_);
    std::erase(hooks.on_exit, program_->entry_);
    program_->target_->set_hooks(program_->target_function_,
                                 hooks.replacement == program_->entry_ ? Hooks{} : hooks);
  }

 private:
  std::shared_ptr<UserProgram> program_;
};

UserProgram::UserProgram(Shared& shared, Program given, std::span<Map* const> maps,
                         TracedFunction traced)
    : LoadedProgram(std::move(given)),
      shared_(shared),
      maps_(maps.begin(), maps.end()),
      target_function_(traced.function) {
  for (Map* map : maps) held_maps_.push_back(static_cast<UserMap*>(map)->shared_from_this());
  if (traced.program == nullptr) return;
  target_ = static_cast<UserProgram*>(traced.program)->shared_from_this();
  const Program& target = target_->program();
  const ProgramKind& kind = program().kind;
  const bool replaces = kind.type == ProgramType::kExt;
  if (!replaces &&
      (kind.type != ProgramType::kTracing || (kind.attach_type != AttachType::kTraceFentry &&
                                              kind.attach_type != AttachType::kTraceFexit))) {
    refuse("only fentry, fexit and freplace programs attach to another program");
  }
  if (target.kind.type == ProgramType::kTracing ||
      (replaces && target.kind.type == ProgramType::kExt)) {
    refuse("it cannot attach to {}, which is itself of type {}", target.name,
           info(target.kind.type).name);
  }
  if (replaces) check_replacement(program(), target, target.functions.at(target_function_));
}

ProgramType UserProgram::type_run_as() const {
  const ProgramType type = program().kind.type;
  return type == ProgramType::kExt && target_ != nullptr ? target_->program().kind.type : type;
}

UserProgram::Version& UserProgram::version_for(const Detours& detours) {
  Version& version = versions_[detours];
  if (version.bound == nullptr) {
    version.program = add_detours(program(), detours);
    version.program.kind.type = type_run_as();
    version.bound = std::make_unique<vm::BoundProgram>(version.program, maps_, shared_.registry,
                                                       program().kind.type == ProgramType::kExt);
    for (std::size_t function = 0; function < version.program.functions.size(); ++function)
      version.bound->routine(function).program_id = id_;
    claim_program_arrays(maps_, type_run_as());
  }
  if (version.translation == nullptr) {
    version.translation = shared_.backend->translate(*version.bound);
    for (std::size_t function = 0; function < version.translation->entries.size(); ++function)
      version.translation->install(function, version.bound->routine(function));
  }
  return version;
}

void UserProgram::translate(std::uint32_t id) {
  id_ = id;
  entry_ = &version_for({}).bound->routine(0);
}

template <typename Visit>
void UserProgram::for_each_routine(Visit visit) {
  for (const auto& [detours, version] : versions_) {
    for (std::size_t i = 0; version.bound != nullptr && i < version.program.functions.size(); ++i)
      visit(version.bound->routine(i));
  }
}

void UserProgram::revoke() {
  for_each_routine([&](const vm::Routine& routine) { shared_.registry.revoke_routine(routine); });
  for (const auto& [function, point] : trace_points_) shared_.trampolines.remove(point.id);
}

void UserProgram::unregister() {
  for_each_routine([&](const vm::Routine& routine) { shared_.registry.remove_routine(routine); });
  for (const auto& [detours, version] : versions_) {
    if (version.bound != nullptr) shared_.registry.remove_sites(version.bound->site_of(0));
  }
}

void UserProgram::bind(std::shared_ptr<UserMap> map) {
  const std::scoped_lock lock(shared_.mutex);
  if (std::ranges::find(held_maps_, map) == held_maps_.end()) held_maps_.push_back(std::move(map));
}

std::vector<std::uint32_t> UserProgram::list_map_ids() const {
  const std::scoped_lock lock(shared_.mutex);
  std::vector<std::uint32_t> ids(held_maps_.size());
  std::ranges::transform(held_maps_, ids.begin(), &UserMap::id);
  return ids;
}

std::vector<ByteView> UserProgram::machine_code() {
  const std::scoped_lock lock(shared_.mutex);
  return version_for({}).translation->machine_code();
}

std::vector<MachineLine> UserProgram::list_code() {
  const std::scoped_lock lock(shared_.mutex);
  return shared_.backend->list_code(*version_for({}).bound);
}

Trampoline& UserProgram::trampoline_of(std::size_t function) {
  TracePoint& point = trace_points_[function];
  if (point.trampoline == nullptr) {
    const bool is_replacement = function == 0 && program().kind.type == ProgramType::kExt;
    const std::optional<std::size_t> count =
        is_replacement ? count_trusted_arguments(target_->program(), target_function_)
                       : count_trusted_arguments(program(), function);
    point.trampoline = std::make_unique<Trampoline>(count.value_or(kArgumentCount));
    point.id = shared_.trampolines.add(point.trampoline.get());
  }
  return *point.trampoline;
}

std::unique_ptr<Runner> UserProgram::make_runner(RunnerOptions options) {
  if (options.cpu >= possible_cpus()) fail("this machine has no CPU {}", options.cpu);
  if (program().kind.type == ProgramType::kExt)
    refuse("it runs only in place of the function that it replaces");
  const std::shared_ptr<UserProgram> held = hold_for_user(shared_, shared_from_this());
  const std::scoped_lock lock(shared_.mutex);
  return make_user_runner(shared_, {held, version_for({}).bound.get()}, trampoline_of(0),
                          std::move(options));
}

Hooks UserProgram::with_this_added(Hooks hooks) {
  const std::string& name = target_->program().functions[target_function_].name;
  if (program().kind.type == ProgramType::kExt) {
    if (hooks != Hooks{}) refuse("cannot replace {}: it is traced or replaced already", name);
    if (target_->array_slots != 0)
      refuse("cannot replace {}: its program is in a program array", name);
    return {.replacement = entry_, .around_replacement = &trampoline_of(0)};
  }
  if (hooks.replacement != nullptr) refuse("cannot trace {}: it is replaced", name);
  std::vector<const vm::Routine*>& list =
      program().kind.attach_type == AttachType::kTraceFentry ? hooks.on_entry : hooks.on_exit;
  if (std::ranges::find(list, entry_) != list.end()) refuse("it is attached to {} already", name);
  list.insert(list.begin(), entry_);
  return hooks;
}

// An idle detour does no harm, so taking hooks away never needs new code, and cannot fail.
void UserProgram::set_hooks(std::size_t function, const Hooks& hooks) {
  Detours detours;
  bool replaced = false;
  for (const auto& [index, point] : trace_points_) {
    const Hooks wanted = index == function ? hooks : point.trampoline->hooks();
    if (index != 0 && wanted != Hooks{}) detours[index] = point.id;
    replaced = replaced || wanted.replacement != nullptr;
  }
  Trampoline& trampoline = trampoline_of(function);
  const auto known = versions_.find(detours);
  if (trampoline.is_idle() || (known != versions_.end() && known->second.translation != nullptr))
    version_for(detours).translation->install(0, *entry_);
  entry_->has_replacement = replaced;
  trampoline.set(hooks, shared_.registry.rcu());
}

std::unique_ptr<Link> UserProgram::attach(const AttachPoint& /*point*/) {
  if (target_ == nullptr) refuse("attaching to a hook of the kernel's needs the kernel engine");
  const std::scoped_lock lock(shared_.mutex);
  target_->set_hooks(target_function_,
                     with_this_added(target_->trampoline_of(target_function_).hooks()));
  return std::make_unique<Attachment>(hold_for_user(shared_, shared_from_this()));
}

}  // namespace skep::ukernel
