#include <algorithm>

#include "verifier/calls/helper_call.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

// The kinds of register that Linux lists as fit for an argument.
std::string_view log_expected(ArgType type) {
  switch (type) {
    case ArgType::kPtrToCtx: return "ctx";
    case ArgType::kConstMapPtr: return "map_ptr";
    case ArgType::kConstSize:
    case ArgType::kConstSizeOrZero:
    case ArgType::kConstAllocSizeOrZero: return "scalar";
    case ArgType::kPtrToFunc: return "func";
    case ArgType::kPtrToStack: return "fp";
    case ArgType::kPtrToConstStr:
    case ArgType::kPtrToTimer: return "map_value";
    case ArgType::kPtrToSpinLock:
    case ArgType::kKptrXchgDest: return "map_value, ptr_";
    case ArgType::kPtrToSocket: return "sock";
    case ArgType::kPtrToSockCommon: return "sock_common, sock, tcp_sock, xdp_sock";
    case ArgType::kPtrToBtfIdSockCommon:
      return "sock_common, sock, tcp_sock, xdp_sock, ptr_, trusted_ptr_";
    case ArgType::kPtrToBtfId: return "ptr_, trusted_ptr_, rcu_ptr_";
    case ArgType::kPtrToPercpuBtfId: return "percpu_ptr_, percpu_rcu_ptr_, percpu_trusted_ptr_";
    case ArgType::kPtrToRingbufMem: return "ringbuf_mem";
    case ArgType::kPtrToDynptr:
    case ArgType::kPtrToUninitDynptr: return "fp, dynptr_ptr";
    default: return "fp, pkt, pkt_meta, map_key, map_value, mem, ringbuf_mem, buf, trusted_ptr_";
  }
}

Diagnostic diagnose_argument(const HelperCall& call, std::uint8_t r) {
  const Register& value = call.path.at(r);
  const ArgType type = call.proto.args[r - 1].type;
  if (type == ArgType::kConstAllocSizeOrZero && value.is_scalar())
    return denied("R{} is not a known constant'", r);
  return denied("R{} type={} expected={}", r, log_type(value), log_expected(type));
}

void expect(const HelperCall& call, std::uint8_t r, bool fits, std::string_view wanted) {
  if (!fits)
    blame(diagnose_argument(call, r), r, advice::kNone, "argument {} of {} must be {}", r,
          name_of(call.id), wanted);
}

bool is_kernel_struct(const Register& value) {
  return value.is(Kind::kPtrToBtfId) &&
         !value.has(flag::kUntrusted | flag::kPerCpu | flag::kAllocated);
}

void check_struct(const HelperCall& call, std::uint8_t r, std::string_view name) {
  const Register& value = call.path.at(r);
  expect(call, r, is_kernel_struct(value), fmt::format("a usable pointer to struct {}", name));
  check_unmoved(call.path, r, true);
  const bool is_strict =
      call.proto.has(helper_flag::kReleases) && !call.is(helper_id("sk_release"));
  expect(call, r,
         starts_with_type(value.type(), value.offset, call.path.subject.kernel_struct(name),
                          is_strict),
         fmt::format("a pointer to struct {}", name));
}

// A constant key that is in range always finds its element of an array.
bool is_key_in_range(Path& path, const KnownMap& map, const Register& key) {
  if (!key.is(Kind::kPtrToStack) || !key.has_fixed_offset() ||
      info(map.spec.type).contents != MapContents::kIndexed)
    return false;
  const std::size_t index = (-key.fixed_offset() - 1) / 8;
  const Slot& slot = path.now.frames[key.subject].stack[index];
  const std::span bytes = std::span(slot.bytes).subspan(key.fixed_offset() & 7);
  if (bytes.size() >= 4 && std::ranges::count(bytes.first(4), Byte::kZero) == 4) return true;
  if (!slot.holds_scalar() || key.fixed_offset() % 8 != 0 ||
      std::ranges::count(slot.bytes, Byte::kSpill) != 4 || !slot.held.value.is_constant())
    return false;
  path.precision.mark_precise(path.now, {static_cast<std::uint8_t>(key.subject),
                                         static_cast<std::uint8_t>(kRegisterCount + index)});
  return slot.held.value.constant() < map.spec.max_entries;
}

void check_memory(HelperCall& call, std::uint8_t r, const HelperArg& arg) {
  Path& path = call.path;
  const Register& value = path.at(r);
  const ArgType type = arg.type;
  const bool is_btf_id = value.is(Kind::kPtrToBtfId) && value.flags == flag::kTrusted;
  const bool is_memory =
      value.is(Kind::kPtrToStack) || value.is_in_packet() || value.is(Kind::kPtrToMapKey) ||
      value.is(Kind::kPtrToMapValue) || value.is(Kind::kPtrToMem) || value.is(Kind::kPtrToBuf) ||
      is_btf_id ||
      (value.is(Kind::kPtrToCtx) && path.subject.type() == ProgramType::kSyscall &&
       path.has(Feature::kMovedContexts));
  expect(call, r, is_memory && !value.has(flag::kUntrusted),
         "a pointer to the stack, a map's value or other known memory");
  const bool is_filled = type == ArgType::kPtrToUninitMem || type == ArgType::kPtrToUninitMapValue;
  Access access{.base = r, .bytes = arg.bytes, .writes = is_filled || type == ArgType::kPtrToMem};
  if (type == ArgType::kPtrToMapKey || type == ArgType::kPtrToMapValue ||
      type == ArgType::kPtrToUninitMapValue) {
    // Linux does not mark these as only read, and lends its own structs to nothing else.
    expect(call, r, !is_btf_id, "a copy, and not part of a kernel struct");
    if (!path.has(Feature::kMemAsMapKey))
      expect(call, r, !value.is(Kind::kPtrToMem) && !value.is(Kind::kPtrToBuf),
             "on the stack, in the packet or in a map");
    access.bytes =
        type == ArgType::kPtrToMapKey ? call.map->spec.key_bytes : call.map->spec.value_bytes;
  } else if (access.bytes == 0) {
    return;  // Its size comes next.
  }
  lend_memory(path, access, call.proto.has(helper_flag::kPktAccess), is_filled);
  // A number that a helper writes must be aligned.
  if (arg.bytes != 0 && access.writes && value.is(Kind::kPtrToStack))
    expect(call, r, value.has_fixed_offset() && value.fixed_offset() % arg.bytes == 0,
           "aligned to its size");
  if (type == ArgType::kPtrToMapKey && path.has(Feature::kNullnessElision))
    call.is_key_in_range = is_key_in_range(path, *call.map, value);
}

void check_size(HelperCall& call, std::uint8_t r, const HelperArg& arg) {
  const ArgType memory = call.proto.args[r - 2].type;
  const Access access{.base = static_cast<std::uint8_t>(r - 1),
                      .writes = memory != ArgType::kPtrToRdonlyMem,
                      .may_be_empty = arg.type == ArgType::kConstSizeOrZero};
  call.largest_size = lend_sized_memory(call.path, access, call.proto.has(helper_flag::kPktAccess),
                                        memory == ArgType::kPtrToUninitMem);
}

void take_map(HelperCall& call, std::uint8_t r) {
  const Register& value = call.path.at(r);
  expect(call, r, value.is(Kind::kConstPtrToMap), "a map");
  const bool has_timer = call.map != nullptr;
  if (has_timer && (call.map_index != value.subject || call.map_owner != value.owner))
    blame(invalid("timer pointer in R1 map_uid={} doesn't match map pointer in R2 map_uid={}",
                  call.map_owner, value.owner),
          r, advice::kNone, "the timer is in another map than this one");
  call.map = &call.path.map_of(value);
  call.map_index = value.subject;
  call.map_owner = value.owner;
}

void take_field(HelperCall& call, std::uint8_t r, ArgType type) {
  Path& path = call.path;
  const Register& value = path.at(r);
  if (type == ArgType::kPtrToSpinLock) {
    call.is(helper_id("spin_lock")) ? take_lock(path, r) : drop_lock(path, r);
  } else if (type == ArgType::kPtrToTimer) {
    expect(call, r, value.is(Kind::kPtrToMapValue), "a timer in a map's value");
    find_field(path, r, {Special::kTimer});
    call.map = &path.map_of(value);
    call.map_index = value.subject;
    call.map_owner = value.owner;
  } else {
    call.kptr = &find_field(path, r, {Special::kKptr, Special::kPerCpuKptr});
    call.kptr_types = value.is(Kind::kPtrToBtfId) ? value.btf : path.map_of(value).spec.btf.get();
  }
}

void check_socket(const HelperCall& call, std::uint8_t r, ArgType type) {
  const Register& value = call.path.at(r);
  if (type == ArgType::kPtrToBtfIdSockCommon && value.is(Kind::kPtrToBtfId)) {
    check_struct(call, r, "sock_common");
  } else {
    expect(call, r,
           type == ArgType::kPtrToSocket ? value.is(Kind::kPtrToSocket) : value.is_socket(),
           "a socket");
  }
}

}  // namespace

std::string_view read_constant_string(Path& path, std::uint8_t r) {
  const Register& value = path.at(r);
  const MapPlan* plan = value.is(Kind::kPtrToMapValue) && !value.has(flag::kMaybeNull)
                            ? path.map_of(value).frozen
                            : nullptr;
  if (plan == nullptr || !value.has_fixed_offset())
    blame(denied("R{} does not point to a readonly map'", r), r, "declare it static const",
          "argument {} must be a constant string", r);
  check_map_access(path, {.base = r, .offset = value.offset, .bytes = 1, .is_by_helper = true});
  if (plan->contents.empty()) return "";
  const ByteView rest = ByteView(plan->contents).subspan(value.fixed_offset());
  if (as_c_string(rest).size() == rest.size())
    blame(invalid("string is not zero-terminated"), r, advice::kNone,
          "the string in argument {} has no end", r);
  return as_c_string(rest);
}

void check_helper_argument(HelperCall& call, std::uint8_t r) {
  Path& path = call.path;
  const HelperArg& arg = call.proto.args[r - 1];
  const Register& value = path.read(r);
  if (arg.type == ArgType::kAnything || (arg.may_be_null && value.is_null())) return;
  const bool takes_unchecked =
      arg.type == ArgType::kKptrXchgValue || (arg.may_be_null && value.is(Kind::kPtrToBtfId));
  if (value.has(flag::kMaybeNull) && !takes_unchecked)
    blame(diagnose_argument(call, r), r, advice::kTestForNull, "argument {} of {} may be null", r,
          name_of(call.id));
  if (value.ref_obj_id != 0 && arg.type != ArgType::kKptrXchgDest)
    call.ref_obj_id = value.ref_obj_id;

  switch (arg.type) {
    case ArgType::kPtrToCtx:
      expect(call, r, value.is(Kind::kPtrToCtx), "the context");
      check_unmoved(path, r);
      break;
    case ArgType::kConstMapPtr: take_map(call, r); break;
    case ArgType::kConstSize:
    case ArgType::kConstSizeOrZero: check_size(call, r, arg); break;
    case ArgType::kConstAllocSizeOrZero:
      expect(call, r, value.is_scalar() && value.value.is_constant(), "a constant");
      if (path.has(Feature::kAllocationSizeLimit))
        expect(call, r, value.value.constant() <= UINT32_MAX, "a size that fits 32 bits");
      call.largest_size = value.value.constant();
      path.mark_precise(r);
      break;
    case ArgType::kPtrToFunc:
      expect(call, r, value.is(Kind::kPtrToFunc), "a static function");
      call.callback = value.subject;
      break;
    case ArgType::kPtrToStack:
      expect(call, r, value.is(Kind::kPtrToStack), "a pointer to the stack, or null");
      break;
    case ArgType::kPtrToConstStr: read_constant_string(path, r); break;
    case ArgType::kPtrToSpinLock:
    case ArgType::kPtrToTimer:
    case ArgType::kKptrXchgDest: take_field(call, r, arg.type); break;
    case ArgType::kKptrXchgValue:
      check_kptr_value(path, r, *call.kptr_types, *call.kptr);
      check_unmoved(path, r);
      break;
    case ArgType::kPtrToSockCommon:
    case ArgType::kPtrToBtfIdSockCommon:
    case ArgType::kPtrToSocket: check_socket(call, r, arg.type); break;
    case ArgType::kPtrToBtfId: check_struct(call, r, arg.btf_struct); break;
    case ArgType::kPtrToPercpuBtfId:
      expect(call, r,
             value.is(Kind::kPtrToBtfId) && value.has(flag::kPerCpu) &&
                 !value.has(flag::kAllocated | flag::kUntrusted),
             "a per-CPU pointer");
      break;
    case ArgType::kPtrToRingbufMem:
      expect(call, r, value.has(flag::kRingbuf), "a reserved ring buffer record");
      if (path.has(Feature::kFixedRingbufRecords)) check_unmoved(path, r);
      break;
    case ArgType::kPtrToDynptr:
      call.dynptr = use_dynptr(path, r, call.proto.has(helper_flag::kReleases));
      break;
    case ArgType::kPtrToUninitDynptr: check_room_for_dynptr(path, r); break;
    default: check_memory(call, r, arg); break;
  }
}

}  // namespace skep::verifier
