// A call of a helper: its arguments, its effects, and its result.
//
// Arguments are checked in order, because earlier ones explain later ones: a map gives the size of
// its key, and a size belongs to the pointer before it. Then references are released, r1 to r5 are
// forgotten, and r0 is made. A result that may be null gets an id, so that one test settles all its
// copies. A helper that may move the packet turns every packet pointer into a scalar.

#include <algorithm>

#include "verifier/calls/helper_call.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

bool may_change_sockets(const Subject& subject, HelperId id) {
  using enum ProgramType;
  const ProgramType type = subject.type();
  if (subject.has(Feature::kSockmapWritesRestricted) && (has_socket_buffer(type) || type == kXdp))
    return false;
  if (type == kSockOps) return id == helper_id("map_delete_elem");
  return subject.is(AttachType::kTraceIter) || type == kSocketFilter || type == kSchedCls ||
         type == kSchedAct || type == kXdp || type == kSkReuseport || type == kFlowDissector ||
         type == kSkLookup;
}

void check_map_use(const HelperCall& call) {
  const MapSpec& spec = call.map->spec;
  const bool changes = call.proto.has(helper_flag::kWritesMap);
  const bool holds_sockets = spec.type == MapType::kSockmap || spec.type == MapType::kSockhash;
  const bool is_timer = call.proto.args.front().type == ArgType::kPtrToTimer;
  const bool reads_too_soon =
      (call.is(helper_id("map_lookup_elem")) && !call.path.has(Feature::kSockmapLookup)) ||
      (call.is(helper_id("sk_select_reuseport")) && !call.path.has(Feature::kSockmapReuseport));
  if (!is_timer &&
      (!call.proto.maps.contains(spec.type) || (holds_sockets && reads_too_soon) ||
       (holds_sockets && changes && !may_change_sockets(call.path.subject, call.id)))) {
    reject(invalid("cannot pass map_type {} into func {}#{}", static_cast<int>(spec.type),
                   name_of(call.id), static_cast<int>(call.id)),
           "{} cannot be used here on {}, a map of type {}", name_of(call.id), spec.name,
           name_of(spec.type));
  }
  if (changes && (spec.flags & map_flag::kProgramReadOnly) != 0)
    reject(denied("write into map forbidden"), "{} is read-only to programs", spec.name);
  if (info(spec.type).contents == MapContents::kMaps && !call.map->inner)
    give_up(Remedy::kGiveInnerMap, "the file does not describe the inner map of {}", spec.name);
}

void check_tail_call(HelperCall& call) {
  Path& path = call.path;
  if (path.subject.program.functions.size() > 1 && !path.has(Feature::kTailCallsInSubprogs)) {
    throw Rejection{
        .cause = "this kernel allows no tail call in a program that has functions",
        .advice = "mark the functions __always_inline",
        .diagnostic = invalid("tail_calls are not allowed in programs with bpf-to-bpf calls")};
  }
  const Register& index = path.at(3);
  if (index.is_scalar() && index.value.is_constant() &&
      index.value.constant() < call.map->spec.max_entries &&
      path.has(Feature::kTailCallKeyPrecision))
    path.mark_precise(3);
  check_nothing_held(path, "a tail call");
  const bool returns = path.has(Feature::kTailCallReturnPath);
  call.changes_packet =
      returns ? path.now.frames.size() > 1 : path.has(Feature::kTailCallChangesPktData);
}

// What it led to returns to this function's caller.
void return_from_tail_call(Path& path) {
  if (!path.has(Feature::kTailCallReturnPath) || path.now.frames.size() == 1 ||
      path.now.top().role != Role::kSubprogram)
    return;
  path.fork(path.next);
  path.write(0, path.make_scalar());
  path.next = return_to_caller(path.now);
}

// The format must have an argument for each conversion, and only conversions that the kernel knows.
void check_format(Path& path) {
  const std::string_view format = read_constant_string(path, 3);
  const std::uint64_t bytes = path.at(5).value.var_off.value;
  std::uint64_t conversions = 0;
  bool is_valid = bytes % 8 == 0;
  for (std::size_t at = format.find('%'); is_valid && at != std::string_view::npos;
       at = format.find('%', at + 1)) {
    const bool is_percent = format.substr(at).starts_with("%%");
    at = is_percent ? at + 1 : format.find_first_not_of("0123456789+- l", at + 1);
    is_valid =
        at != std::string_view::npos &&
        (is_percent || std::string_view("cdipsuxX").find(format[at]) != std::string_view::npos);
    conversions += is_percent ? 0 : 1;
  }
  if (!is_valid || conversions > bytes / 8)
    blame(invalid("Invalid format string"), 3, advice::kNone,
          "the kernel cannot fill in this format from {} bytes of arguments", bytes);
}

void check_particulars(HelperCall& call) {
  Path& path = call.path;
  if (call.is(helper_id("tail_call"))) {
    check_tail_call(call);
  } else if (call.is(helper_id("snprintf"))) {
    check_format(path);
  } else if (call.is(helper_id("get_local_storage")) && !path.at(2).is_null()) {
    blame(invalid("get_local_storage() doesn't support non-zero flags"), 2, advice::kNone,
          "the flags must be zero");
  } else if (call.is(helper_id("dynptr_from_mem"))) {
    if (!path.at(1).is(Kind::kPtrToMapValue))
      blame(denied("Unsupported reg type {} for bpf_dynptr_from_mem data", log_type(path.at(1))), 1,
            advice::kNone, "a dynptr can only be made over a map's value");
    make_dynptr(path, 4, DynptrKind::kLocal);
  } else if (call.is(helper_id("ringbuf_reserve_dynptr"))) {
    make_dynptr(path, 4, DynptrKind::kRing);
  } else if (call.is(helper_id("dynptr_write"))) {
    const auto kind = static_cast<DynptrKind>(call.dynptr->subject);
    call.changes_packet = kind == DynptrKind::kSkb || kind == DynptrKind::kSkbMeta;
  } else if (call.is(helper_id("for_each_map_elem")) && !path.has(Feature::kForEachManyMaps)) {
    Usage& first = path.usages[path.slot];
    if (first.kind == Kind::kNotInit) first = {.kind = Kind::kConstPtrToMap, .map = call.map_index};
    if (first.map != call.map_index)
      blame(1, advice::kNone, "on this kernel, every path must bring the same map to this call");
  } else if (call.is(helper_id("set_retval")) && path.subject.is(AttachType::kLsmCgroup) &&
             find_traced_result(path.subject).is(btf::Kind::kVoid)) {
    reject(invalid("BPF_LSM_CGROUP that attach to void LSM hooks can't modify return value!"),
           "this hook has no result to set");
  }
}

Register point_into_map(const HelperCall& call, Kind kind) {
  Register pointer = Register::pointer(kind, call.map_index);
  pointer.owner = call.map_owner;
  return pointer;
}

std::optional<Callback> plan_callback(HelperCall& call) {
  Path& path = call.path;
  if (call.is(helper_id("loop"))) {
    if (path.at(4).is_null()) path.mark_precise(4);
    if (!path.has(Feature::kIteratingCallbacks)) return Callback{{path.make_scalar(), path.at(3)}};
    if (!path.at(1).is_scalar())
      blame(denied("R1 type={} expected=scalar", log_type(path.at(1))), 1, advice::kNone,
            "the count of rounds must be a number");
    path.mark_precise(1);
    if (path.now.top().rounds < path.at(1).value.whole.plain.max)
      return Callback{{path.make_scalar(), path.at(3)}};
    path.now.top().rounds = 0;
  } else if (call.is(helper_id("for_each_map_elem"))) {
    const std::vector<Register> element = point_at_element(path, call.map_index, call.map_owner);
    return Callback{{path.at(1), element[1], element[2], path.at(3)}};
  } else if (call.is(helper_id("find_vma"))) {
    return Callback{{path.at(1), Register::btf_id(path.subject.kernel_struct("vm_area_struct"), 0),
                     path.at(4)}};
  } else if (call.is(helper_id("user_ringbuf_drain"))) {
    Register sample =
        Register::pointer(Kind::kConstPtrToDynptr, static_cast<std::uint32_t>(DynptrKind::kLocal));
    sample.id = path.make_id();
    return Callback{{sample, path.at(3)}};
  } else if (call.is(helper_id("timer_set_callback"))) {
    call_back_async(path, call.callback,
                    {point_at_element(path, call.map_index, call.map_owner), {0, 0}},
                    path.subject.is_sleepable() && !path.has(Feature::kTimersNeverSleep));
  }
  return std::nullopt;
}

Register give_scalar(const HelperCall& call) {
  constexpr std::int64_t kLowestErrno = -4095;
  const Path& path = call.path;
  if (call.proto.has(helper_flag::kReturnsLength)) {
    return path.make_scalar(path.math.ranging(
        path.has(Feature::kRetvalErrnoBound) ? kLowestErrno : INT64_MIN, call.largest_size));
  }
  if (call.is(helper_id("get_smp_processor_id")) && path.has(Feature::kSmpProcessorIdRange))
    return path.make_scalar(path.math.ranging(0, path.cpus - 1));
  return path.make_scalar();
}

Register give_per_cpu_copy(const Register& source) {
  const btf::Type type = source.type();
  if (source.has(flag::kRcu)) return Register::btf_id(type, flag::kAllocated | flag::kRcu);
  return type.is_composite()
             ? Register::btf_id(type, 0)
             : Register::pointer(Kind::kPtrToMem, type.size_bytes(), flag::kReadOnly);
}

Register give_plain(const HelperCall& call) {
  const Path& path = call.path;
  switch (call.proto.result.type) {
    case RetType::kInteger: return give_scalar(call);
    case RetType::kVoid: return {};
    case RetType::kPtrToMapValue: return point_into_map(call, Kind::kPtrToMapValue);
    case RetType::kPtrToSocket: return Register::pointer(Kind::kPtrToSocket);
    case RetType::kPtrToSockCommon: return Register::pointer(Kind::kPtrToSockCommon);
    case RetType::kPtrToTcpSock: return Register::pointer(Kind::kPtrToTcpSock);
    case RetType::kPtrToDynptrMem: return Register::pointer(Kind::kPtrToMem, call.largest_size);
    case RetType::kPtrToRingbufMem:
      return Register::pointer(Kind::kPtrToMem, call.largest_size, flag::kRingbuf);
    case RetType::kPtrToMemOrBtfId: return give_per_cpu_copy(call.path.at(1));
    case RetType::kPtrToKptrValue: return point_from_kptr(path, *call.kptr_types, *call.kptr, 0);
    default:
      return Register::btf_id(path.subject.kernel_struct(call.proto.result.btf_struct),
                              call.proto.result.type == RetType::kPtrToBtfIdTrusted &&
                                      path.has(Feature::kTrustedPointers)
                                  ? flag::kTrusted
                                  : 0);
  }
}

Register give(const HelperCall& call) {
  Path& path = call.path;
  Register result = give_plain(call);
  if (call.proto.result.may_be_null &&
      !(call.is(helper_id("map_lookup_elem")) && call.is_key_in_range))
    result.flags |= flag::kMaybeNull;
  if (result.has(flag::kMaybeNull) ||
      (result.is(Kind::kPtrToMapValue) && call.map->fields.has_lock()))
    result.id = path.make_id();
  const bool casts = result.is_pointer() && !call.is(helper_id("get_listener_sock")) &&
                     (call.proto.args.front().type == ArgType::kPtrToSockCommon ||
                      call.proto.args.front().type == ArgType::kPtrToBtfIdSockCommon);
  if (call.proto.has(helper_flag::kAcquires))
    result.id = result.ref_obj_id = acquire_reference(path);
  if (casts) result.ref_obj_id = call.ref_obj_id;
  if (call.is(helper_id("dynptr_data"))) {
    result.ref_obj_id = call.dynptr->ref_obj_id;
    result.owner = call.dynptr->id;
  }
  return result;
}

// A per-CPU object that was put into a map can still be used, for as long as RCU protects it.
void lend_to_map(Path& path, std::uint32_t ref_obj_id) {
  path.now.for_each_register([&](Register& each) {
    if (each.ref_obj_id != ref_obj_id) return;
    each.ref_obj_id = 0;
    each.flags = (each.flags & ~flag::kAllocated) | flag::kRcu;
  });
}

void release(HelperCall& call) {
  Path& path = call.path;
  const std::uint8_t r = call.kptr != nullptr ? 2 : 1;
  const std::uint32_t ref_obj_id = path.at(r).ref_obj_id;
  if (path.at(r).has(flag::kPerCpu) && ref_obj_id != 0 && is_in_rcu_section(path)) {
    lend_to_map(path, ref_obj_id);
    release_reference(path, ref_obj_id);
  } else if (call.dynptr) {
    release_dynptr(path, r, DynptrKind::kRing);
  } else if (!path.at(r).is_null() && !release_reference(path, ref_obj_id)) {
    blame(invalid("R{} must be referenced when passed to release function", r), r, advice::kNone,
          "argument {} of {} is not a reference that the program holds", r, name_of(call.id));
  }
}

}  // namespace

std::vector<Register> point_at_element(const Path& path, std::uint32_t map, std::uint32_t owner) {
  std::vector<Register> element;
  for (const Kind kind : {Kind::kConstPtrToMap, Kind::kPtrToMapKey, Kind::kPtrToMapValue}) {
    element.push_back(Register::pointer(kind, map));
    if (path.has(Feature::kCallbacksKnowInnerMaps)) element.back().owner = owner;
  }
  return element;
}

void step_helper_call(Path& path, Instruction instruction) {
  const auto id = static_cast<HelperId>(instruction.imm);
  check_helper_available(path, id);
  HelperCall call{path, id, choose_helper_proto(path, id)};
  for (std::size_t r = 1; r <= call.proto.arg_count(); ++r) check_helper_argument(call, r);
  if (call.map != nullptr) check_map_use(call);
  check_particulars(call);
  const std::optional<Callback> callback = plan_callback(call);
  const bool repeats = path.has(Feature::kIteratingCallbacks);
  if (callback && repeats) call_back(path, call.callback, *callback);
  if (call.proto.has(helper_flag::kReleases)) release(call);
  const Register result = give(call);
  path.forget_caller_saved();
  path.write(0, result);
  // An older kernel walks failure and success apart.
  if (call.proto.has(helper_flag::kReturnsLength) && !path.has(Feature::kRetvalRefinement)) {
    path.fork(path.next).top().registers[0].value = path.math.ranging(INT32_MIN, -1);
    path.at(0).value = path.math.ranging(0, call.largest_size);
  }
  if (call.changes_packet) forget_packet(path, path.now);
  if (callback && !repeats) call_back(path, call.callback, *callback);
  if (id == helper_id("tail_call")) return_from_tail_call(path);
}

}  // namespace skep::verifier
