// The contexts and sockets whose layout is part of the kernel's interface.

#include "base/text.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

using enum ProgramType;

Register load_pointer_field(Path& path, const ContextPointer& field) {
  const auto point_to = [&](Kind kind) {
    Register pointer = Register::pointer(kind, 0, field.may_be_null ? flag::kMaybeNull : 0);
    if (field.may_be_null) pointer.id = path.make_id();
    return pointer;
  };
  switch (field.target) {
    case PointsTo::kPacket: return point_to(Kind::kPtrToPacket);
    case PointsTo::kPacketEnd: return point_to(Kind::kPtrToPacketEnd);
    case PointsTo::kPacketMeta: return point_to(Kind::kPtrToPacketMeta);
    case PointsTo::kFlowKeys: return point_to(Kind::kPtrToFlowKeys);
    case PointsTo::kSocket: return point_to(Kind::kPtrToSocket);
    case PointsTo::kSockCommon: return point_to(Kind::kPtrToSockCommon);
    case PointsTo::kTpBuffer: return point_to(Kind::kPtrToTpBuffer);
    case PointsTo::kBtfId: break;
  }
  return Register::btf_id(path.subject.kernel_struct(field.btf_struct), flag::kTrusted);
}

constexpr std::uint32_t kSyscallContextBytes = 0xffff;

// Whether the program reads the kernel's own bytes, so that no access needs rewriting.
bool is_context_plain(ProgramType type) {
  return type == kKprobe || type == kTracepoint || type == kRawTracepoint ||
         type == kRawTracepointWritable || type == kTracing || type == kLsm || type == kStructOps ||
         type == kSyscall || type == kNetfilter || type == kCgroupDevice || type == kLircMode2;
}

bool is_allowed(const Subject& subject, const Access& access) {
  const auto lies_within = [&](std::int64_t first, std::int64_t end) {
    return access.offset >= first && access.offset < end && access.offset % access.bytes == 0;
  };
  // An older kernel passes the padding here at first, and fails when it comes to rewrite the load.
  constexpr std::int64_t kTstampType = 180;
  if (has_socket_buffer(subject.type()) && access.offset / 4 == kTstampType / 4 &&
      !subject.has(Feature::kSkbTstampType))
    return false;
  switch (subject.type()) {
    // The kernel's test lets negative offsets through.
    case kTracepoint: return !access.writes && (lies_within(8, 8192) || lies_within(INT16_MIN, 0));
    case kRawTracepoint:
    case kRawTracepointWritable: return !access.writes && lies_within(0, 96);
    case kSyscall: return lies_within(0, kSyscallContextBytes);
    default: return subject.allowances.allows_context(access.offset, access.bytes, access.writes);
  }
}

bool is_socket_field(Kind kind, std::int64_t offset, std::uint32_t bytes) {
  if (offset < 0 || offset % bytes != 0) return false;
  if (kind == Kind::kPtrToXdpSock) return offset == 0 && bytes == 4;
  if (kind == Kind::kPtrToTcpSock)
    return offset < 112 && bytes == (offset == 80 || offset == 88 ? 8 : 4);
  // From `type` to `priority`, a full socket is needed. Two bytes after `dst_port` are padding.
  if (offset >= 80 || bytes == 8 || offset == 50 || offset == 51 ||
      (kind == Kind::kPtrToSockCommon && offset >= 8 && offset < 24))
    return false;
  return bytes == 4 || (offset >= 4 && (offset < 16 || offset >= 24));
}

}  // namespace

Diagnostic diagnose_context_access(const Access& access) {
  return denied("invalid bpf_context access off={} size={}", access.offset, access.bytes);
}

Register access_context(Path& path, const Access& access) {
  const ProgramType type = path.subject.type();
  const bool may_move = path.has(Feature::kMovedContexts) && is_context_plain(type);
  if (may_move && type == kSyscall) {
    check_inside(path, access, kSyscallContextBytes, "a context");
    return path.make_scalar();
  }
  check_unmoved(path, access.base, may_move);
  if (type == kTracing || type == kLsm || type == kStructOps)
    return access_traced_argument(path, access);
  if (path.instruction().type() == InstructionClass::kSt && !path.has(Feature::kStImmToContext))
    reject(denied("BPF_ST stores into R{} ctx is not allowed", access.base),
           "on this kernel, only a register can be stored into the context");
  if (!is_allowed(path.subject, access)) {
    reject(diagnose_context_access(access),
           "a program of type {} cannot {} {} at offset {} of its context", info(type).name,
           access.writes ? "write" : "read", count_of(access.bytes, "byte"), access.offset);
  }
  for (const ContextPointer& field : info(type).layout.pointers) {
    if (field.offset == access.offset) return load_pointer_field(path, field);
  }
  return path.make_scalar();
}

void check_socket_access(Path& path, const Access& access) {
  const Register& socket = path.at(access.base);
  const bool splits_port = socket.kind <= Kind::kPtrToSockCommon && access.offset / 4 == 12 &&
                           access.bytes < 4 && !path.has(Feature::kNarrowDstPort);
  if (access.writes || splits_port || !is_socket_field(socket.kind, access.offset, access.bytes)) {
    blame(access.writes ? denied("R{} cannot write into {}", access.base, log_type(socket))
                        : denied("R{} invalid {} access off={} size={}", access.base,
                                 log_type(socket), access.offset, access.bytes),
          access.base,
          socket.is(Kind::kPtrToSockCommon) ? "get the full socket with bpf_sk_fullsock()"
                                            : advice::kNone,
          "a program cannot {} {} at offset {} of {}", access.writes ? "write" : "read",
          count_of(access.bytes, "byte"), access.offset, name_kind(socket));
  }
}

}  // namespace skep::verifier
