#include "verifier/subject.h"

#include <algorithm>

#include "linux/licenses.h"
#include "verifier/rejection.h"

namespace skep::verifier {
namespace {

KnownMap know(const MapSpec& spec) {
  KnownMap map{.spec = spec};
  // A loader chooses the size that a map leaves open.
  if (map.spec.max_entries == 0) map.spec.max_entries = 1;
  if (const std::optional<btf::Type> value = spec.value()) map.fields = SpecialFields(*value);
  return map;
}

// Where a kernel allows a kind of tracing program only on a few targets, the probe may have missed
// it. check_attachment() judges the target, and the program may call what any fentry program may.
Allowances find_allowances(const KernelDescription& kernel, ProgramKind kind) {
  if (kind.hook == Hook::kTracingMulti) kind.attach_type = for_one_function(kind.attach_type);
  Allowances allowances(kernel, kind);
  const bool is_traced = kind.type == ProgramType::kTracing || kind.type == ProgramType::kLsm;
  if (allowances.kind_exists() || !is_traced || kind.hook != Hook::kTrampoline ||
      kind.attach_type == AttachType::kTraceRawTp)
    return allowances;
  kind.flags &= ~program_flag::kSleepable;
  if (kind.attach_type == AttachType::kModifyReturn) kind.attach_type = AttachType::kTraceFentry;
  return {kernel, kind};
}

}  // namespace

Subject::Subject(const Program& verified, std::span<const MapPlan> plans, Target& kernel_types,
                 const KernelDescription& description)
    : program(verified),
      kernel(description),
      allowances(find_allowances(description, verified.kind)),
      target_(kernel_types) {
  for (const std::uint32_t plan : program.maps) {
    maps.push_back(know(plans[plan].spec));
    if (plans[plan].frozen) maps.back().frozen = &plans[plan];
  }
  for (std::size_t index = 0; index < program.maps.size(); ++index) {
    const std::shared_ptr<const MapSpec> inner = maps[index].spec.inner;
    if (inner == nullptr) continue;
    maps[index].inner = maps.size();
    maps.push_back(know(*inner));
    maps.back().spec.name = "the inner map of " + maps[index].spec.name;
  }
  for (KnownMap& map : maps) {
    const std::optional<btf::Type> value = map.spec.value();
    if (value && value->is(btf::Kind::kSection) && !has(Feature::kSpecialFieldsInSections))
      map.fields = {};
    map.fields.keep_those_seen_by(kernel);
  }
}

bool Subject::is_gpl() const { return allows_gpl(program.license); }

std::string_view Subject::hook() const {
  const std::string_view target = program.kind.target;
  return target.substr(target.find(':') + 1);
}

btf::Type Subject::traced_prototype() const {
  if (!program.traced) give_up("what the program is attached to is not known");
  const btf::Type traced = kernel_type(*program.traced);
  if (type() != ProgramType::kStructOps)
    return traced.is(btf::Kind::kTypedef) ? traced.resolved().target() : traced.target();
  const btf::Member member = traced.member(static_cast<std::uint32_t>(program.kind.attach_type));
  const btf::Type pointer = traced.btf().type(member.type).resolved();
  if (!pointer.is(btf::Kind::kPointer) || !pointer.target().resolved().is(btf::Kind::kPrototype))
    reject("the member {} of {} is not a function", member.name, traced.name());
  return pointer.target().resolved();
}

// A pointer to a function has no names in BTF, so a struct_ops has a stub for each member.
std::string_view Subject::traced_argument_name(std::uint32_t index) const {
  btf::Type prototype = traced_prototype();
  if (type() == ProgramType::kStructOps) {
    const std::string_view member = hook().substr(hook().find('.') + 1);
    const auto find_stub = [&](std::string_view table) {
      return target_.find(btf::Kind::kFunction, fmt::format("{}__{}", table, member),
                          program.traced->module == 0 ? "vmlinux" : "");
    };
    std::optional<Target::Found> stub = find_stub(struct_ops());
    if (!stub && struct_ops() == "sched_ext_ops_cid") stub = find_stub("sched_ext_ops");
    if (stub) prototype = stub->type.target();
  }
  return index < prototype.count() ? prototype.parameter(index).name : "";
}

bool Subject::is_configured(std::string_view option) const {
  return target_.find_option(option) == "y";
}

bool Subject::is_global(std::size_t function) const {
  const std::optional<TypeId> declaration = program.functions[function].declaration;
  return function != 0 && has(Feature::kGlobalSubprogs) && declaration &&
         program.btf->type(*declaration).scope() == btf::Scope::kGlobal;
}

std::optional<std::size_t> Subject::find_exception_callback() const {
  constexpr std::string_view kTag = "exception_callback:";
  if (!has(Feature::kExceptionCallbacks)) return std::nullopt;
  const std::optional<TypeId> entry = program.functions.front().declaration;
  std::optional<std::size_t> callback;
  for (const std::string_view tag :
       entry ? find_tags(program.btf->type(*entry)) : std::vector<std::string_view>()) {
    if (!tag.starts_with(kTag)) continue;
    const auto found =
        std::ranges::find(program.functions, tag.substr(kTag.size()), &Subprogram::name);
    if (callback || found == program.functions.end())
      reject("a program needs exactly one function as its exception callback");
    callback = found - program.functions.begin();
  }
  return callback;
}

btf::Type Subject::kernel_type(KernelType which) const {
  if (!target_.has_types()) give_up(Remedy::kGiveBtf, "this needs the kernel's BTF");
  if (which.module > program.modules.size()) reject("there is no such kernel module");
  return target_.types_of(which.module == 0 ? "" : program.modules[which.module - 1])
      .type(which.id);
}

std::optional<btf::Type> Subject::find_kernel_type(btf::Kind kind, std::string_view name) const {
  if (!target_.has_types()) give_up(Remedy::kGiveBtf, "this needs the kernel's BTF");
  const std::optional<Target::Found> found = target_.find(kind, name);
  return found ? std::optional(found->type) : std::nullopt;
}

btf::Type Subject::kernel_struct(std::string_view name) const {
  const std::optional<btf::Type> found = find_kernel_type(btf::Kind::kStruct, name);
  if (!found) give_up("the kernel's BTF has no struct {}", name);
  return *found;
}

std::optional<btf::Type> Subject::find_promises(btf::Type holder, std::string_view ending) const {
  const auto [entry, is_new] = promises_.try_emplace({holder.name(), ending});
  if (is_new) {
    const std::optional<Target::Found> found =
        target_.find(holder.kind(), fmt::format("{}{}", holder.name(), ending), "vmlinux");
    if (found) entry->second = found->type;
  }
  return entry->second;
}

std::optional<btf::Type> Subject::find_kfunc(Instruction call) const {
  if (!call.is_call(CallKind::kKfunc)) return std::nullopt;
  const btf::Type function =
      kernel_type({static_cast<TypeId>(call.imm), static_cast<std::uint32_t>(call.offset)});
  if (!function.is(btf::Kind::kFunction))
    reject("type {} of the kernel's is not a function", call.imm);
  return function;
}

std::string_view Subject::kfunc_name(Instruction call) const {
  const std::optional<btf::Type> function = find_kfunc(call);
  return function ? function->name() : "";
}

const SpecialFields& Subject::fields_of(btf::Type own_type) const {
  return fields_.try_emplace(own_type.id(), own_type).first->second;
}

}  // namespace skep::verifier
