#include "verifier/calls/attachment.h"

#include <algorithm>

#include "btf/c_syntax.h"
#include "linux/hooks.h"
#include "linux/name_lists.h"
#include "linux/syscall_history.h"
#include "verifier/helper_calls.h"
#include "verifier/rejection.h"

namespace skep::verifier {
namespace {

bool fits_trampoline(const Subject& subject, btf::Type type, bool is_result) {
  constexpr std::uint32_t kLargestArgument = 16;
  if (type.is(btf::Kind::kVoid)) return is_result;
  if (!type.is_composite())
    return type.is(btf::Kind::kPointer) || type.is(btf::Kind::kInt) || type.is_enum();
  return !is_result && type.size_bytes() != 0 && type.size_bytes() <= kLargestArgument &&
         subject.has(type.is(btf::Kind::kUnion) ? Feature::kTracedUnionArgs
                                                : Feature::kTracedStructArgs);
}

void check_traced_prototype(const Subject& subject) {
  constexpr std::uint32_t kMostArguments = 12;
  const btf::Type prototype = subject.traced_prototype();
  bool fits = prototype.count() <= kMostArguments &&
              fits_trampoline(subject, prototype.target().resolved(), true);
  for (std::uint32_t i = 0; fits && i < prototype.count(); ++i)
    fits = fits_trampoline(subject, prototype.btf().type(prototype.parameter(i).type).resolved(),
                           false);
  if (!fits)
    reject("this kernel cannot trace a function with such a prototype: {}",
           btf::declare(prototype, subject.hook()));
}

// A kernel opens its system calls to these programs if it has error injection, and newer ones
// always do. The probe tried one.
bool opens_system_calls(const Subject& subject) {
  return Allowances(subject.kernel, classify_section("fentry.s").value_or(ProgramKind{}))
      .kind_exists();
}

bool may_sleep_in_or_modify(const Subject& subject) {
  const std::string_view function = subject.hook();
  if (is_system_call(function)) return opens_system_calls(subject);
  if (is_injectable(function))
    return (!subject.is_sleepable() || function.starts_with("__ia32_")) &&
           subject.is_configured("CONFIG_FUNCTION_ERROR_INJECTION");
  return (!subject.is_sleepable() && function.starts_with("security_")) ||
         is_made_for_fmod_ret(function, subject.is_sleepable(), subject.kernel);
}

void check_traced_function(const Subject& subject) {
  const std::string_view function = subject.hook();
  const bool modifies = subject.is(AttachType::kModifyReturn);
  if (subject.is_sleepable() && !may_sleep_in_or_modify(subject))
    reject(invalid("{} is not sleepable", function), "on this kernel, a program cannot sleep in {}",
           function);
  if (modifies && !may_sleep_in_or_modify(subject))
    reject(invalid("{}() is not modifiable", function),
           "on this kernel, a program cannot change the result of {}", function);
  if (is_untraceable(function, subject.kernel))
    reject("{} cannot be traced, since tracing itself calls it", function);
  if (!subject.is(AttachType::kTraceFentry) && subject.has(Feature::kNoReturnTargets) &&
      never_returns(function))
    reject("{} never returns, so only its entry can be traced", function);
}

void check_security_hook(const Subject& subject) {
  if (is_disabled_hook(subject.hook(), subject.kernel))
    reject("this kernel lets no program use the hook {}", subject.hook());
  if (subject.is_sleepable() && !is_sleepable_hook(subject.hook(), subject.kernel))
    reject("on this kernel, a program cannot sleep in {}", subject.hook());
}

void check_operation(const Subject& subject) {
  const std::optional<bool> is_allowed = subject.allowances.allows_target();
  for (std::uint32_t i = 0; i < subject.traced_prototype().count(); ++i) {
    const std::string_view name = subject.traced_argument_name(i);
    if (name.ends_with("__ref") && std::ranges::any_of(subject.program.code, is_tail_call))
      reject("a program that is given a reference cannot make a tail call");
    if (name.find("__arena") != std::string_view::npos) check_has_arena(subject);
  }
  if (!is_allowed) give_up("whether a program can implement {} is not known", subject.hook());
  if (!*is_allowed)
    reject("on this kernel, a program that {} cannot implement {}",
           subject.is_sleepable() ? "may sleep" : "never sleeps", subject.hook());
}

bool kind_exists(const Subject& subject) {
  const bool is_tracepoint = subject.program.kind.hook == Hook::kTracepoint ||
                             subject.program.kind.hook == Hook::kRawTracepoint ||
                             subject.is(AttachType::kTraceRawTp);
  if (is_tracepoint && subject.is_sleepable() && !subject.has(Feature::kSleepableTracepoints))
    return false;
  if (const ProgramKind& kind = subject.program.kind;
      kind.hook == Hook::kTracingMulti &&
      static_cast<std::uint32_t>(kind.attach_type) >= count_attach_types(subject.kernel))
    return false;
  return subject.allowances.kind_exists() &&
         (!subject.is(AttachType::kTraceFsession) || subject.has(Feature::kFsession));
}

bool is_lazy(const MapSpec& spec) {
  using enum MapType;
  const bool is_hash = spec.type == kHash || spec.type == kPercpuHash || spec.type == kHashOfMaps;
  return (is_hash && (spec.flags & map_flag::kNoPrealloc) != 0) ||
         (spec.inner != nullptr && is_lazy(*spec.inner));
}

bool is_safe_asleep(const Subject& subject, MapType type) {
  using enum MapType;
  switch (type) {
    case kHash:
    case kLruHash:
    case kArray:
    case kUserRingbuf:
    case kCgrpStorage:
    case kArena:
    case kRhash:
    case kInsnArray: return true;
    case kPercpuHash:
    case kPercpuArray:
    case kLruPercpuHash:
    case kArrayOfMaps:
    case kHashOfMaps:
    case kRingbuf:
    case kInodeStorage:
    case kSkStorage:
    case kTaskStorage: return subject.has(Feature::kSleepableRingbufs);
    case kQueue:
    case kStack: return subject.has(Feature::kSleepableQueues);
    case kProgArray: return subject.has(Feature::kSleepableTailCalls);
    case kLpmTrie: return subject.has(Feature::kSleepableTries);
    case kBloomFilter: return subject.has(Feature::kSleepableBloomFilters);
    default: return false;
  }
}

bool may_use_field(const Subject& subject, Special kind) {
  using enum ProgramType;
  const ProgramType type = subject.type();
  const bool interrupts = may_interrupt(type);
  switch (kind) {
    case Special::kSpinLock:
      return !interrupts && type != kSocketFilter &&
             (!subject.is_sleepable() || subject.has(Feature::kSleepableSpinLocks));
    case Special::kResSpinLock: return type != kSocketFilter;
    case Special::kListHead:
    case Special::kRbRoot: return !interrupts;
    case Special::kTimer:
    case Special::kWorkqueue: return !interrupts || subject.has(Feature::kTimersInTracing);
    default: return true;
  }
}

}  // namespace

void check_attachment(const Subject& subject) {
  const ProgramType type = subject.type();
  if (!kind_exists(subject))
    reject(subject.is_sleepable() ? invalid("Only fentry/fexit/fmod_ret, lsm, iter, uprobe, and "
                                            "struct_ops programs can be sleepable")
                                  : Diagnostic{},
           "this kernel does not have this kind of {} program", info(type).name);
  if ((type == ProgramType::kLsm || type == ProgramType::kStructOps) && !subject.is_gpl())
    reject(invalid("{} programs must have a GPL compatible license",
                   type == ProgramType::kLsm ? "LSM" : "struct ops"),
           "a program of type {} needs a licence that allows the GPL", info(type).name);
  if (!subject.program.traced) return;
  if (type == ProgramType::kStructOps) {
    check_operation(subject);
  } else if (subject.is(AttachType::kTraceRawTp)) {
    if (subject.is_sleepable() && !is_one_of(subject.hook(), "sys_enter sys_exit"))
      reject("on this kernel, a program cannot sleep in {}", subject.hook());
  } else if (!subject.is(AttachType::kTraceIter) &&
             subject.program.kind.hook != Hook::kTracingMulti) {
    check_traced_prototype(subject);
    type == ProgramType::kLsm ? check_security_hook(subject) : check_traced_function(subject);
  }
}

void check_map_suits_program(const Subject& subject, const KnownMap& map) {
  const MapSpec& spec = map.spec;
  for (const SpecialField& field : map.fields.all()) {
    if (!may_use_field(subject, field.kind))
      reject(invalid("{} progs cannot use {} yet",
                     subject.type() == ProgramType::kSocketFilter ? "socket filter" : "tracing",
                     name_of(field.kind)),
             "this program of type {} cannot use {}, whose value has a {}",
             info(subject.type()).name, spec.name, name_of(field.kind));
  }
  if ((subject.type() == ProgramType::kPerfEvent || subject.is_sleepable()) && is_lazy(spec) &&
      !subject.has(Feature::kLazyMapsInSamplers))
    reject("on this kernel, such a program cannot use {}, which has BPF_F_NO_PREALLOC", spec.name);
  if (subject.is_sleepable() && !is_safe_asleep(subject, spec.type))
    reject(invalid("Sleepable programs can only use array, hash, ringbuf and local storage maps"),
           "a program that may sleep cannot use {}, a map of type {}", spec.name,
           name_of(spec.type));
  const bool is_single = spec.type == MapType::kArena || spec.type == MapType::kCgroupStorage ||
                         spec.type == MapType::kPercpuCgroupStorage;
  if (is_single && std::ranges::count(subject.maps, spec.type,
                                      [](const KnownMap& each) { return each.spec.type; }) > 1)
    reject(with_error(
               EBUSY, "only one {} is allowed",
               spec.type == MapType::kArena ? "arena per program" : "cgroup storage of each type"),
           "a program can use only one map of type {}", name_of(spec.type));
}

bool may_interrupt(ProgramType type) {
  using enum ProgramType;
  return type == kKprobe || type == kTracepoint || type == kPerfEvent || type == kRawTracepoint ||
         type == kRawTracepointWritable;
}

void check_has_arena(const Subject& subject) {
  if (std::ranges::none_of(subject.maps,
                           [](const KnownMap& map) { return map.spec.type == MapType::kArena; }))
    reject("an argument points into an arena, but the program uses none");
}

}  // namespace skep::verifier
