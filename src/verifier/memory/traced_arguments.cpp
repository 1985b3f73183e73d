// The context of a program that is loaded for a kernel function is that function's arguments.
//
// An argument that points to a struct is typed by the prototype, and any other is a scalar. What
// the prototype cannot say depends on the kind of hook: whether the pointer is trusted, may be
// null, is a reference that the program must release, or stands for another struct.

#include <algorithm>

#include "base/text.h"
#include "linux/hooks.h"
#include "linux/name_lists.h"
#include "linux/tracepoints.h"
#include "verifier/calls/calls.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

Flags trusted(const Path& path) { return path.has(Feature::kTrustedPointers) ? flag::kTrusted : 0; }

// An argument's reference was taken at no instruction, so it is known by a slot that none has.
std::uint32_t slot_for_argument(std::uint32_t index) { return kNoSlot - index; }

Register point_at_iterated(const Path& path, btf::Type pointee, std::uint32_t index) {
  const std::string_view iterator = path.subject.hook();
  const bool is_map = index == 1 && is_one_of(iterator, "bpf_map_elem bpf_sk_storage_map sockmap");
  if (index == 0 || is_map) return Register::btf_id(pointee, trusted(path));
  // The others are null once the iteration ends, and only some are pinned meanwhile.
  const bool is_pinned = is_one_of(iterator, "task cgroup bpf_map tcp udp kmem_cache");
  return Register::btf_id(pointee, flag::kMaybeNull | (is_pinned ? trusted(path) : 0));
}

Register point_at_tracepoints(const Path& path, btf::Type pointee, std::uint32_t index) {
  const Subject& subject = path.subject;
  const TracedPointer held = classify_tracepoint_argument(
      subject.hook(), index, subject.program.traced->module != 0, subject.kernel);
  if (held == TracedPointer::kMaybeError) return path.make_scalar();
  return Register::btf_id(
      pointee, trusted(path) | (held == TracedPointer::kMaybeNull ? flag::kMaybeNull : 0));
}

Register point_at_operations(const Path& path, btf::Type pointee, std::uint32_t index) {
  const Subject& subject = path.subject;
  const std::string_view name = subject.traced_argument_name(index);
  // The kernel promises congestion control that its sockets are TCP's.
  const bool is_tcp = pointee.name() == "sock" && subject.struct_ops() == "tcp_congestion_ops";
  Register value =
      Register::btf_id(is_tcp ? subject.kernel_struct("tcp_sock") : pointee,
                       trusted(path) | (name.ends_with("__nullable") ? flag::kMaybeNull : 0));
  if (!name.ends_with("__ref")) return value;
  const auto held =
      std::ranges::find(path.now.references, slot_for_argument(index), &Reference::slot);
  if (held == path.now.references.end())
    reject("argument {} is a reference, which is not held here", index);
  value.ref_obj_id = held->id;
  return value;
}

Register point_at_struct(const Path& path, btf::Type pointee, std::uint32_t index) {
  const Subject& subject = path.subject;
  if (subject.type() == ProgramType::kStructOps) return point_at_operations(path, pointee, index);
  if (subject.is(AttachType::kTraceIter)) return point_at_iterated(path, pointee, index);
  if (subject.is(AttachType::kTraceRawTp)) return point_at_tracepoints(path, pointee, index);
  const bool is_lsm = subject.type() == ProgramType::kLsm;
  const bool may_be_null = subject.traced_argument_name(index).ends_with("__nullable") &&
                           path.has(is_lsm ? Feature::kNullableHookArgs : Feature::kRawTpNullArgs);
  return Register::btf_id(pointee,
                          (is_lsm && !is_untrusted_hook(subject.hook()) ? trusted(path) : 0) |
                              (may_be_null ? flag::kMaybeNull : 0));
}

Register point_at_argument(const Path& path, btf::Type tagged, std::uint32_t index) {
  const Subject& subject = path.subject;
  const btf::Type pointee = tagged.resolved();
  if (subject.is(AttachType::kTraceIter) && pointee.is(btf::Kind::kVoid)) {
    const bool is_key = index == 2 && subject.hook() != "bpf_sk_storage_map";
    return Register::pointer(Kind::kPtrToBuf, 0, flag::kMaybeNull | (is_key ? flag::kReadOnly : 0));
  }
  if (subject.type() == ProgramType::kStructOps) {
    if (subject.traced_argument_name(index).find("__arena") != std::string_view::npos)
      return {.kind = Kind::kPtrToArena};
    // A queue's list of packets to free is wrapped, so that only a kfunc can use it.
    if (subject.struct_ops() == "Qdisc_ops" && pointee.is(btf::Kind::kPointer))
      return Register::btf_id(subject.kernel_struct("bpf_sk_buff_ptr"), flag::kTrusted);
  }
  if (pointee.is_composite()) {
    Register value = point_at_struct(path, pointee, index);
    if (value.is_pointer()) value.flags |= flags_of_tags(tagged);
    return value;
  }
  const bool is_number = pointee.is(btf::Kind::kInt) &&
                         (pointee.size_bytes() == 1 || path.has(Feature::kIntPointerArgs));
  if (!pointee.is(btf::Kind::kVoid) && !is_number && !path.has(Feature::kMultiLevelPtrArgs))
    reject("argument {} of the traced function does not point to a struct", index);
  return path.make_scalar();
}

}  // namespace

btf::Type find_traced_result(const Subject& subject) {
  return subject.traced_prototype().target().resolved();
}

void take_over_arguments(Path& path, State& first) {
  const Subject& subject = path.subject;
  if (subject.type() != ProgramType::kStructOps) return;
  for (std::uint32_t index = 0; index < subject.traced_prototype().count(); ++index) {
    if (subject.traced_argument_name(index).ends_with("__ref"))
      first.references.push_back({path.make_id(), slot_for_argument(index)});
  }
}

Register access_traced_argument(Path& path, const Access& access) {
  const Subject& subject = path.subject;
  const btf::Type prototype = subject.traced_prototype();
  if (access.writes || access.offset < 0 || access.offset % 8 != 0)
    reject(diagnose_context_access(access),
           "the traced function's arguments can only be read, each from its start");
  if (subject.program.kind.hook == Hook::kTracingMulti)
    reject(diagnose_context_access(access),
           "a program for many functions reads their arguments only with bpf_get_func_arg");
  // A tracepoint's first parameter is the kernel's own affair.
  const std::uint32_t hidden = subject.is(AttachType::kTraceRawTp) ? 1 : 0;
  std::uint32_t index = hidden;
  std::int64_t end = 0;
  for (; index < prototype.count(); ++index) {
    end += round_up(
        std::max(prototype.btf().type(prototype.parameter(index).type).size_bytes(), 1U), 8);
    if (access.offset < end) break;
  }
  const bool is_result = index == prototype.count();
  const bool sees_result =
      subject.is(AttachType::kTraceFexit) || subject.is(AttachType::kTraceFsession) ||
      subject.is(AttachType::kModifyReturn) || subject.type() == ProgramType::kLsm;
  const btf::Type type =
      (is_result ? prototype.target() : prototype.btf().type(prototype.parameter(index).type))
          .resolved();
  if (is_result && (!sees_result || access.offset > end || type.is(btf::Kind::kVoid)))
    reject(diagnose_context_access(access), "the traced function has only {}",
           count_of(prototype.count() - hidden, "argument"));
  if (is_result && subject.is(AttachType::kLsmMac) && path.has(Feature::kLsmRetvalRange)) {
    const Interval<std::int64_t> results =
        find_allowed_results(subject).value_or(Interval<std::int64_t>{});
    return path.make_scalar(path.math.ranging(results.min, results.max));
  }
  const bool is_unreadable = type.is(btf::Kind::kInt) ? type.size_bytes() > 8
                             : is_result
                                 ? subject.is(AttachType::kModifyReturn)
                                 : type.is_composite() && !path.has(Feature::kTracedStructArgs);
  if (is_unreadable)
    reject(diagnose_context_access(access),
           "a program cannot read this argument or result, for its type");
  if (!type.is(btf::Kind::kPointer)) return path.make_scalar();
  if (access.bytes != 8 && path.has(Feature::kCtxPointerLoadSize))
    reject(diagnose_context_access(access), "this reads part of a pointer");
  Register value = point_at_argument(path, type.target(), index - hidden);
  if (value.has(flag::kMaybeNull)) value.id = path.make_id();
  return value;
}

}  // namespace skep::verifier
