#include "verifier/calls/global_functions.h"

#include <algorithm>
#include <array>
#include <set>

#include "btf/c_syntax.h"
#include "linux/helpers.h"
#include "linux/kfuncs.h"
#include "linux/name_lists.h"
#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/helper_calls.h"
#include "verifier/memory/memory.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

using enum ProgramType;

btf::Type declaration_of(const Subject& subject, std::size_t function) {
  return subject.program.btf->type(
      subject.program.functions[function].declaration.value_or(TypeId::kVoid));
}

bool is_in_arena(const Subject& subject, btf::Type pointee) {
  return subject.has(Feature::kArenaTypeTags) && has_type_tag(pointee, "arena");
}

Register point_at_parameter(const Subject& subject, btf::Type pointee,
                            const std::vector<std::string_view>& tags) {
  const auto has_tag = [&](std::string_view tag) {
    return std::ranges::find(tags, tag) != tags.end();
  };
  const btf::Type type = pointee.resolved();
  // For kernels that do not know this tag, loaders put in the context's type, if it has one.
  const bool has_context_type = !info(subject.type()).layout.name.empty();
  if ((has_tag("arg:ctx") && (has_context_type || subject.has(Feature::kArgTags))) ||
      is_context_type(subject, pointee))
    return Register::pointer(Kind::kPtrToCtx);
  if (!subject.has(Feature::kGlobalSubprogMemArgs))
    reject("on this kernel, a global function takes only numbers and the context");
  if (subject.has(Feature::kArgTags)) {
    if (type.name() == "bpf_dynptr")
      return Register::pointer(Kind::kConstPtrToDynptr,
                               static_cast<std::uint32_t>(DynptrKind::kLocal));
    if (has_tag("arg:arena") || is_in_arena(subject, pointee)) return {.kind = Kind::kPtrToArena};
    const bool is_untrusted = has_tag("arg:untrusted") && subject.has(Feature::kUntrustedArgTag);
    if (is_untrusted && !type.is_composite() && !type.is(btf::Kind::kPointer))
      return Register::pointer(Kind::kPtrToMem, 0, flag::kReadOnly | flag::kUntrusted);
    if (has_tag("arg:trusted") || is_untrusted) {
      const std::optional<btf::Type> known =
          type.is_composite()
              ? subject.find_kernel_type(type.kind(), btf::without_flavour(type.name()))
              : std::nullopt;
      if (!known) reject("the kernel has no {}", btf::declare(type));
      return Register::btf_id(*known, (has_tag("arg:trusted") ? flag::kTrusted : flag::kUntrusted) |
                                          (has_tag("arg:nullable") ? flag::kMaybeNull : 0));
    }
  }
  if (type.is(btf::Kind::kVoid) || type.is(btf::Kind::kForward) || type.is(btf::Kind::kPrototype))
    reject("a global function cannot take a pointer to {}, which has no size", btf::declare(type));
  return Register::pointer(
      Kind::kPtrToMem, type.size_bytes(),
      has_tag("arg:nonnull") && subject.has(Feature::kArgTags) ? 0 : flag::kMaybeNull);
}

// "arg:nullable" goes with "arg:trusted", and each other tag stands alone.
void check_tags(const Subject& subject, btf::Type type, std::vector<std::string_view> tags) {
  std::erase_if(tags, [](std::string_view tag) { return !tag.starts_with("arg:"); });
  if (tags.empty() || !subject.has(Feature::kArgTags)) return;
  if (tags.size() == 2 && std::ranges::count(tags, "arg:trusted") == 1)
    std::erase(tags, "arg:nullable");
  const bool is_known = is_one_of(tags.front(), "arg:ctx arg:nonnull arg:trusted arg:arena") ||
                        (tags.front() == "arg:untrusted" && subject.has(Feature::kUntrustedArgTag));
  if (tags.size() != 1 || !is_known || !type.is(btf::Kind::kPointer))
    reject("this kernel does not take the tag {} on this parameter", tags.back());
}

bool is_integer(btf::Type type) { return type.is(btf::Kind::kInt) || type.is_enum(); }

// What each argument may be.
std::vector<Register> read_prototype(const Subject& subject, std::size_t function) {
  const btf::Type declaration = declaration_of(subject, function);
  const btf::Type prototype = declaration.target();
  const btf::Type result = prototype.target().resolved();
  if (prototype.count() > kArgumentCount)
    reject(invalid("Global function {}() with too many args. Buggy compiler.", declaration.name()),
           "{} has more than {} parameters", declaration.name(), kArgumentCount);
  if (!is_integer(result) &&
      !(result.is(btf::Kind::kPointer) && is_in_arena(subject, result.target())) &&
      !(result.is(btf::Kind::kVoid) && subject.has(Feature::kVoidGlobalSubprogs))) {
    throw Rejection{
        .cause = fmt::format("the global function {} must return an integer", declaration.name()),
        .advice = "make it static",
        .diagnostic =
            invalid("Global function {}() doesn't return scalar. Only those are supported.",
                    declaration.name())};
  }
  std::vector<Register> arguments;
  for (std::uint32_t i = 0; i < prototype.count(); ++i) {
    const btf::Type type = prototype.btf().type(prototype.parameter(i).type).resolved();
    if (!is_integer(type) && !type.is(btf::Kind::kPointer))
      reject("a global function cannot take {} by value", btf::declare(type));
    const std::vector<std::string_view> tags = find_tags(declaration, static_cast<std::int32_t>(i));
    check_tags(subject, type, tags);
    arguments.push_back(is_integer(type) ? Register::scalar()
                                         : point_at_parameter(subject, type.target(), tags));
  }
  return arguments;
}

bool fits(Path& path, std::uint8_t r, const Register& wanted) {
  Register& given = path.at(r);
  if (wanted.has(flag::kUntrusted)) return true;
  if (given.is_null() && (wanted.has(flag::kMaybeNull) ||
                          (wanted.is(Kind::kPtrToMem) && !path.has(Feature::kArgTags))))
    return true;
  if (given.has(flag::kMaybeNull) && !wanted.has(flag::kMaybeNull)) return false;
  switch (wanted.kind) {
    case Kind::kConstPtrToDynptr: use_dynptr(path, r, false); return true;
    case Kind::kPtrToArena: return given.is_scalar() || given.is(Kind::kPtrToArena);
    case Kind::kPtrToBtfId: {
      const bool is_trusted =
          !given.has(flag::kUntrusted) &&
          (given.ref_obj_id != 0 || given.has(flag::kTrusted | flag::kRcu) || given.flags == 0);
      return given.is(Kind::kPtrToBtfId) && is_trusted && given.value.is_zero() &&
             starts_with_type(given.type(), given.offset, wanted.type(), false);
    }
    case Kind::kPtrToMem: {
      const Register before = given;
      assume_not_null(path, given);
      for (const bool writes : {false, true})
        lend_memory(path,
                    {.base = r, .bytes = wanted.subject, .writes = writes, .may_be_empty = true},
                    true, false);
      given = before;
      return true;
    }
    default:
      return given.kind == wanted.kind &&
             (given.is_scalar() || (given.offset == 0 && given.value.is_zero()));
  }
}

// Whether a function, or any that it reaches, has a call that `test` picks.
template <typename Test>
bool may_call(const Program& program, std::size_t function, Test test) {
  std::set<std::size_t> seen{function};
  for (std::vector<std::size_t> waiting{function}; !waiting.empty();) {
    const Subprogram& body = program.functions[waiting.back()];
    waiting.pop_back();
    for (std::size_t slot = body.first_slot; slot < body.first_slot + body.slot_count;
         slot += program.code[slot].slots()) {
      const Instruction instruction = program.code[slot];
      if (instruction.opcode == kCallOpcode && test(instruction)) return true;
      const std::size_t callee =
          instruction.names_function() ? program.function_at(instruction.target(slot)) : function;
      if (seen.insert(callee).second) waiting.push_back(callee);
    }
  }
  return false;
}

void check_sections_allow(const Path& path, std::size_t function) {
  const Subject& subject = path.subject;
  const State& now = path.now;
  const std::string& name = subject.program.functions[function].name;
  const bool is_summarised = path.has(Feature::kGlobalCallsWithoutPreemption);
  if (now.lock.is_held || (!is_summarised && now.preemption_guards + now.irq_sections != 0)) {
    throw Rejection{
        .cause = fmt::format(
            "the global function {} is called while a lock is held or preemption is disabled",
            name),
        .advice = "make it static",
        .diagnostic = invalid("global function calls are not allowed while holding a lock,\nuse "
                              "static function instead")};
  }
  const auto sleeps = [&](Instruction call) {
    const Kfunc* kfunc = find_kfunc(subject.kfunc_name(call));
    return calls_helper_with(call, helper_flag::kMightSleep) ||
           (kfunc != nullptr && kfunc->may_sleep(subject.kernel));
  };
  if (is_summarised && !may_sleep_here(path) && may_call(subject.program, function, sleeps))
    reject("{} may sleep, which is not allowed here", name);
}

}  // namespace

bool is_context_type(const Subject& subject, btf::Type pointee) {
  const std::string_view name = pointee.resolved().name();
  while (pointee.is_qualifier()) pointee = pointee.target();
  if (subject.type() == kKprobe && pointee.name() == "bpf_user_pt_regs_t") return true;
  if (subject.type() == kKprobe && subject.kernel.architecture() == Architecture::kArm64)
    return name == "user_pt_regs";
  const ContextLayout& layout = info(subject.type()).layout;
  return !name.empty() && (name == layout.name || name == layout.kernel_name);
}

State make_first_state(Path& path, std::size_t function, bool may_sleep) {
  State state{.frames = {make_frame(function, 0, kNoSlot)}, .may_sleep = may_sleep};
  if (function == 0 && !path.subject.is_replacement) {
    state.top().registers[1] = Register::pointer(Kind::kPtrToCtx);
    take_over_arguments(path, state);
    return state;
  }
  std::vector<Register> arguments = read_prototype(path.subject, function);
  if (function == path.subject.find_exception_callback() &&
      (arguments.size() != 1 || !arguments.front().is_scalar()))
    reject("an exception callback takes one integer");
  for (Register& argument : arguments) {
    if (argument.is_scalar() || argument.is(Kind::kPtrToArena)) argument = path.make_scalar();
    if (argument.is(Kind::kPtrToMem) || argument.is(Kind::kPtrToBtfId) ||
        argument.is(Kind::kConstPtrToDynptr))
      argument.id = path.make_id();
  }
  std::ranges::copy(arguments, &state.top().registers[1]);
  return state;
}

void call_global_function(Path& path, std::size_t function) {
  const Program& program = path.subject.program;
  const std::string& name = program.functions[function].name;
  const std::vector<Register> wanted = read_prototype(path.subject, function);
  const auto moves_packet = [&](Instruction call) {
    return calls_helper_with(call, helper_flag::kChangesPktData) || is_tail_call(call) ||
           path.subject.kfunc_name(call) == "bpf_xdp_pull_data";
  };
  for (std::size_t r = 1; r <= wanted.size(); ++r) {
    const bool is_in_packet = path.at(r).is_in_packet() || path.at(r).has(flag::kPacketSlice);
    if (is_in_packet && !wanted[r - 1].has(flag::kUntrusted) &&
        path.has(Feature::kPacketArgsGuarded) && may_call(program, function, moves_packet))
      blame(r, advice::kNone, "{} may move the packet, so it cannot be given a pointer into it",
            name);
    if (!fits(path, r, wanted[r - 1]))
      blame(invalid("Caller passes invalid args into func ('{}')", name), r, advice::kNone,
            "argument {} of {} must be {}", r, name, name_kind(wanted[r - 1]));
  }
  check_sections_allow(path, function);
  if (path.has(Feature::kSubprogChangesPktData) && may_call(program, function, moves_packet))
    forget_packet(path, path.now);
  path.called_globals.emplace(function, path.has(Feature::kGlobalsFollowCallers)
                                            ? may_sleep_here(path)
                                            : path.subject.is_sleepable());
  path.forget_caller_saved();
  if (!declaration_of(path.subject, function).target().target().is(btf::Kind::kVoid))
    path.write(0, path.make_scalar());
  const auto throws = [&](Instruction call) {
    return path.subject.kfunc_name(call) == "bpf_throw";
  };
  if (path.has(Feature::kGlobalCallsMayThrow) && may_call(program, function, throws)) {
    path.fork(path.next);
    check_throw(path);
    path.has_ended = true;
  }
}

void check_global_result(Path& path) {
  if (declaration_of(path.subject, path.now.top().subprogram)
          .target()
          .target()
          .is(btf::Kind::kVoid))
    return;
  if (!path.read(0).is_scalar() &&
      !(path.at(0).is(Kind::kPtrToArena) && path.has(Feature::kArenaTypeTags)))
    blame(invalid("At subprogram exit the register R0 is not a scalar value"), 0, advice::kNone,
          "a global function must return a number");
}

}  // namespace skep::verifier
