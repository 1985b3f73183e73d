#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "linux/contexts.h"
#include "linux/version.h"
#include "uapi/numbers.h"

namespace skep {

enum class ProgramType : std::uint32_t {
  kUnspec = uapi::BPF_PROG_TYPE_UNSPEC,
  kSocketFilter = uapi::BPF_PROG_TYPE_SOCKET_FILTER,
  kKprobe = uapi::BPF_PROG_TYPE_KPROBE,
  kSchedCls = uapi::BPF_PROG_TYPE_SCHED_CLS,
  kSchedAct = uapi::BPF_PROG_TYPE_SCHED_ACT,
  kTracepoint = uapi::BPF_PROG_TYPE_TRACEPOINT,
  kXdp = uapi::BPF_PROG_TYPE_XDP,
  kPerfEvent = uapi::BPF_PROG_TYPE_PERF_EVENT,
  kCgroupSkb = uapi::BPF_PROG_TYPE_CGROUP_SKB,
  kCgroupSock = uapi::BPF_PROG_TYPE_CGROUP_SOCK,
  kLwtIn = uapi::BPF_PROG_TYPE_LWT_IN,
  kLwtOut = uapi::BPF_PROG_TYPE_LWT_OUT,
  kLwtXmit = uapi::BPF_PROG_TYPE_LWT_XMIT,
  kSockOps = uapi::BPF_PROG_TYPE_SOCK_OPS,
  kSkSkb = uapi::BPF_PROG_TYPE_SK_SKB,
  kCgroupDevice = uapi::BPF_PROG_TYPE_CGROUP_DEVICE,
  kSkMsg = uapi::BPF_PROG_TYPE_SK_MSG,
  kRawTracepoint = uapi::BPF_PROG_TYPE_RAW_TRACEPOINT,
  kCgroupSockAddr = uapi::BPF_PROG_TYPE_CGROUP_SOCK_ADDR,
  kLwtSeg6local = uapi::BPF_PROG_TYPE_LWT_SEG6LOCAL,
  kLircMode2 = uapi::BPF_PROG_TYPE_LIRC_MODE2,
  kSkReuseport = uapi::BPF_PROG_TYPE_SK_REUSEPORT,
  kFlowDissector = uapi::BPF_PROG_TYPE_FLOW_DISSECTOR,
  kCgroupSysctl = uapi::BPF_PROG_TYPE_CGROUP_SYSCTL,
  kRawTracepointWritable = uapi::BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE,
  kCgroupSockopt = uapi::BPF_PROG_TYPE_CGROUP_SOCKOPT,
  kTracing = uapi::BPF_PROG_TYPE_TRACING,
  kStructOps = uapi::BPF_PROG_TYPE_STRUCT_OPS,
  kExt = uapi::BPF_PROG_TYPE_EXT,
  kLsm = uapi::BPF_PROG_TYPE_LSM,
  kSkLookup = uapi::BPF_PROG_TYPE_SK_LOOKUP,
  kSyscall = uapi::BPF_PROG_TYPE_SYSCALL,
  kNetfilter = uapi::BPF_PROG_TYPE_NETFILTER,
};

// Zero is also what a program that needs no attach type is loaded with.
enum class AttachType : std::uint32_t {
  kCgroupInetIngress = uapi::BPF_CGROUP_INET_INGRESS,
  kCgroupInetEgress = uapi::BPF_CGROUP_INET_EGRESS,
  kCgroupInetSockCreate = uapi::BPF_CGROUP_INET_SOCK_CREATE,
  kCgroupSockOps = uapi::BPF_CGROUP_SOCK_OPS,
  kSkSkbStreamParser = uapi::BPF_SK_SKB_STREAM_PARSER,
  kSkSkbStreamVerdict = uapi::BPF_SK_SKB_STREAM_VERDICT,
  kCgroupDevice = uapi::BPF_CGROUP_DEVICE,
  kSkMsgVerdict = uapi::BPF_SK_MSG_VERDICT,
  kCgroupInet4Bind = uapi::BPF_CGROUP_INET4_BIND,
  kCgroupInet6Bind = uapi::BPF_CGROUP_INET6_BIND,
  kCgroupInet4Connect = uapi::BPF_CGROUP_INET4_CONNECT,
  kCgroupInet6Connect = uapi::BPF_CGROUP_INET6_CONNECT,
  kCgroupInet4PostBind = uapi::BPF_CGROUP_INET4_POST_BIND,
  kCgroupInet6PostBind = uapi::BPF_CGROUP_INET6_POST_BIND,
  kCgroupUdp4Sendmsg = uapi::BPF_CGROUP_UDP4_SENDMSG,
  kCgroupUdp6Sendmsg = uapi::BPF_CGROUP_UDP6_SENDMSG,
  kLircMode2 = uapi::BPF_LIRC_MODE2,
  kFlowDissector = uapi::BPF_FLOW_DISSECTOR,
  kCgroupSysctl = uapi::BPF_CGROUP_SYSCTL,
  kCgroupUdp4Recvmsg = uapi::BPF_CGROUP_UDP4_RECVMSG,
  kCgroupUdp6Recvmsg = uapi::BPF_CGROUP_UDP6_RECVMSG,
  kCgroupGetsockopt = uapi::BPF_CGROUP_GETSOCKOPT,
  kCgroupSetsockopt = uapi::BPF_CGROUP_SETSOCKOPT,
  kTraceRawTp = uapi::BPF_TRACE_RAW_TP,
  kTraceFentry = uapi::BPF_TRACE_FENTRY,
  kTraceFexit = uapi::BPF_TRACE_FEXIT,
  kModifyReturn = uapi::BPF_MODIFY_RETURN,
  kLsmMac = uapi::BPF_LSM_MAC,
  kTraceIter = uapi::BPF_TRACE_ITER,
  kCgroupInet4Getpeername = uapi::BPF_CGROUP_INET4_GETPEERNAME,
  kCgroupInet6Getpeername = uapi::BPF_CGROUP_INET6_GETPEERNAME,
  kCgroupInet4Getsockname = uapi::BPF_CGROUP_INET4_GETSOCKNAME,
  kCgroupInet6Getsockname = uapi::BPF_CGROUP_INET6_GETSOCKNAME,
  kXdpDevmap = uapi::BPF_XDP_DEVMAP,
  kCgroupInetSockRelease = uapi::BPF_CGROUP_INET_SOCK_RELEASE,
  kXdpCpumap = uapi::BPF_XDP_CPUMAP,
  kSkLookup = uapi::BPF_SK_LOOKUP,
  kXdp = uapi::BPF_XDP,
  kSkSkbVerdict = uapi::BPF_SK_SKB_VERDICT,
  kSkReuseportSelect = uapi::BPF_SK_REUSEPORT_SELECT,
  kSkReuseportSelectOrMigrate = uapi::BPF_SK_REUSEPORT_SELECT_OR_MIGRATE,
  kPerfEvent = uapi::BPF_PERF_EVENT,
  kTraceKprobeMulti = uapi::BPF_TRACE_KPROBE_MULTI,
  kLsmCgroup = uapi::BPF_LSM_CGROUP,
  kStructOps = uapi::BPF_STRUCT_OPS,
  kNetfilter = uapi::BPF_NETFILTER,
  kTcxIngress = uapi::BPF_TCX_INGRESS,
  kTcxEgress = uapi::BPF_TCX_EGRESS,
  kTraceUprobeMulti = uapi::BPF_TRACE_UPROBE_MULTI,
  kCgroupUnixConnect = uapi::BPF_CGROUP_UNIX_CONNECT,
  kCgroupUnixSendmsg = uapi::BPF_CGROUP_UNIX_SENDMSG,
  kCgroupUnixRecvmsg = uapi::BPF_CGROUP_UNIX_RECVMSG,
  kCgroupUnixGetpeername = uapi::BPF_CGROUP_UNIX_GETPEERNAME,
  kCgroupUnixGetsockname = uapi::BPF_CGROUP_UNIX_GETSOCKNAME,
  kNetkitPrimary = uapi::BPF_NETKIT_PRIMARY,
  kNetkitPeer = uapi::BPF_NETKIT_PEER,
  kTraceKprobeSession = uapi::BPF_TRACE_KPROBE_SESSION,
  kTraceUprobeSession = uapi::BPF_TRACE_UPROBE_SESSION,
  kTraceFsession = uapi::BPF_TRACE_FSESSION,
  kTraceFentryMulti = uapi::BPF_TRACE_FENTRY_MULTI,
  kTraceFexitMulti = uapi::BPF_TRACE_FEXIT_MULTI,
  kTraceFsessionMulti = uapi::BPF_TRACE_FSESSION_MULTI,
};

// How a test run sets up what r1 points to.
enum class ContextKind : std::uint8_t {
  kXdp,           // struct xdp_md
  kSocketBuffer,  // struct __sk_buff
  kRecord,        // Plain bytes, read-only.
  kScratch,       // Plain bytes, which the program may change.
  kKernelOnly,    // Something that only a kernel can set up.
};

constexpr bool has_packet(ContextKind kind) {
  return kind == ContextKind::kXdp || kind == ContextKind::kSocketBuffer;
}

// Of a kind that has a packet.
constexpr const ContextLayout& layout_of(ContextKind kind) {
  return kind == ContextKind::kXdp ? context_rows::kXdpMd : context_rows::kSkBuff;
}

struct ProgramTypeInfo {
  std::string_view name;
  KernelVersion since;
  ContextKind context;
  ContextLayout layout;        // Nameless where the attach point, or user space, decides.
  bool writes_packet = false;  // Whether it may store through its packet pointers.
};

const ProgramTypeInfo& info(ProgramType type);
std::optional<ProgramType> find_program_type(std::string_view name);

// Whether its context is a struct __sk_buff.
bool has_socket_buffer(ProgramType type);

// Whether the packet that a program sees starts with its Ethernet header, not its IP header.
constexpr bool sees_link_header(ProgramType type) {
  return type == ProgramType::kXdp || type == ProgramType::kSchedCls ||
         type == ProgramType::kSchedAct;
}

// The name of a return value, such as "XDP_PASS"; empty if it has none.
std::string_view name_verdict(ProgramType type, std::uint32_t value);

// Whether a return value makes Linux discard the packet.
bool drops_packet(ProgramType type, std::uint32_t value);

// Flags for loading a program.
namespace program_flag {
inline constexpr std::uint32_t kSleepable = 1U << 4;
inline constexpr std::uint32_t kXdpFragments = 1U << 5;
}  // namespace program_flag

}  // namespace skep
