#include "abi/sections.h"

#include <array>

namespace skep {
namespace {

using P = ProgramType;
using A = AttachType;
using enum Hook;
using program_flag::kSleepable;
using program_flag::kXdpFragments;

struct Convention {
  std::string_view prefix;
  ProgramType type;
  Hook hook;
  AttachType attach_type{};
  std::uint32_t flags = 0;
};

// The first row that matches wins, so "tc/ingress" stands before "tc".
constexpr auto kConventions = std::to_array<Convention>({
    {"socket", P::kSocketFilter, kSocket},
    {"sk_reuseport/migrate", P::kSkReuseport, kNone, A::kSkReuseportSelectOrMigrate},
    {"sk_reuseport", P::kSkReuseport, kNone, A::kSkReuseportSelect},
    {"kprobe", P::kKprobe, kKprobe},
    {"kretprobe", P::kKprobe, kKretprobe},
    {"ksyscall", P::kKprobe, kKsyscall},
    {"kretsyscall", P::kKprobe, kKretsyscall},
    {"uprobe", P::kKprobe, kUprobe},
    {"uretprobe", P::kKprobe, kUretprobe},
    {"uprobe.s", P::kKprobe, kUprobe, {}, kSleepable},
    {"uretprobe.s", P::kKprobe, kUretprobe, {}, kSleepable},
    {"kprobe.multi", P::kKprobe, kNone, A::kTraceKprobeMulti},
    {"kretprobe.multi", P::kKprobe, kNone, A::kTraceKprobeMulti},
    {"kprobe.session", P::kKprobe, kNone, A::kTraceKprobeSession},
    {"uprobe.multi", P::kKprobe, kNone, A::kTraceUprobeMulti},
    {"uprobe.multi.s", P::kKprobe, kNone, A::kTraceUprobeMulti, kSleepable},
    {"uretprobe.multi", P::kKprobe, kNone, A::kTraceUprobeMulti},
    {"uretprobe.multi.s", P::kKprobe, kNone, A::kTraceUprobeMulti, kSleepable},
    {"uprobe.session", P::kKprobe, kNone, A::kTraceUprobeSession},
    {"uprobe.session.s", P::kKprobe, kNone, A::kTraceUprobeSession, kSleepable},
    {"usdt", P::kKprobe, kNone},
    {"usdt.s", P::kKprobe, kNone, {}, kSleepable},
    {"tc/ingress", P::kSchedCls, kTc, A::kTcxIngress},
    {"tc/egress", P::kSchedCls, kTc, A::kTcxEgress},
    {"tcx/ingress", P::kSchedCls, kTc, A::kTcxIngress},
    {"tcx/egress", P::kSchedCls, kTc, A::kTcxEgress},
    {"tc", P::kSchedCls, kTc},
    {"classifier", P::kSchedCls, kTc},
    {"action", P::kSchedAct, kNone},
    {"netkit/primary", P::kSchedCls, kNone, A::kNetkitPrimary},
    {"netkit/peer", P::kSchedCls, kNone, A::kNetkitPeer},
    {"tracepoint", P::kTracepoint, kTracepoint},
    {"tp", P::kTracepoint, kTracepoint},
    {"raw_tracepoint", P::kRawTracepoint, kRawTracepoint},
    {"raw_tracepoint.w", P::kRawTracepointWritable, kRawTracepoint},
    {"raw_tp", P::kRawTracepoint, kRawTracepoint},
    {"raw_tp.w", P::kRawTracepointWritable, kRawTracepoint},
    {"tp_btf", P::kTracing, kTrampoline, A::kTraceRawTp},
    {"fentry", P::kTracing, kTrampoline, A::kTraceFentry},
    {"fentry.s", P::kTracing, kTrampoline, A::kTraceFentry, kSleepable},
    {"fexit", P::kTracing, kTrampoline, A::kTraceFexit},
    {"fexit.s", P::kTracing, kTrampoline, A::kTraceFexit, kSleepable},
    {"fmod_ret", P::kTracing, kTrampoline, A::kModifyReturn},
    {"fmod_ret.s", P::kTracing, kTrampoline, A::kModifyReturn, kSleepable},
    {"freplace", P::kExt, kTrampoline},
    {"lsm", P::kLsm, kTrampoline, A::kLsmMac},
    {"lsm.s", P::kLsm, kTrampoline, A::kLsmMac, kSleepable},
    {"lsm_cgroup", P::kLsm, kCgroup, A::kLsmCgroup},
    {"iter", P::kTracing, kNone, A::kTraceIter},
    {"iter.s", P::kTracing, kNone, A::kTraceIter, kSleepable},
    {"syscall", P::kSyscall, kNone, {}, kSleepable},
    {"xdp/devmap", P::kXdp, kNone, A::kXdpDevmap},
    {"xdp/cpumap", P::kXdp, kNone, A::kXdpCpumap},
    {"xdp", P::kXdp, kXdp, A::kXdp},
    {"xdp.frags/devmap", P::kXdp, kNone, A::kXdpDevmap, kXdpFragments},
    {"xdp.frags/cpumap", P::kXdp, kNone, A::kXdpCpumap, kXdpFragments},
    {"xdp.frags", P::kXdp, kXdp, A::kXdp, kXdpFragments},
    {"perf_event", P::kPerfEvent, kPerfEvent},
    {"lwt_in", P::kLwtIn, kNone},
    {"lwt_out", P::kLwtOut, kNone},
    {"lwt_xmit", P::kLwtXmit, kNone},
    {"lwt_seg6local", P::kLwtSeg6local, kNone},
    {"sockops", P::kSockOps, kCgroup, A::kCgroupSockOps},
    {"sk_skb/stream_parser", P::kSkSkb, kNone, A::kSkSkbStreamParser},
    {"sk_skb/stream_verdict", P::kSkSkb, kNone, A::kSkSkbStreamVerdict},
    {"sk_skb/verdict", P::kSkSkb, kNone, A::kSkSkbVerdict},
    {"sk_skb", P::kSkSkb, kNone},
    {"sk_msg", P::kSkMsg, kNone, A::kSkMsgVerdict},
    {"lirc_mode2", P::kLircMode2, kNone, A::kLircMode2},
    {"flow_dissector", P::kFlowDissector, kNone, A::kFlowDissector},
    {"cgroup_skb/ingress", P::kCgroupSkb, kCgroup, A::kCgroupInetIngress},
    {"cgroup_skb/egress", P::kCgroupSkb, kCgroup, A::kCgroupInetEgress},
    {"cgroup/skb", P::kCgroupSkb, kCgroup},
    {"cgroup/sock_create", P::kCgroupSock, kCgroup, A::kCgroupInetSockCreate},
    {"cgroup/sock_release", P::kCgroupSock, kCgroup, A::kCgroupInetSockRelease},
    {"cgroup/sock", P::kCgroupSock, kCgroup, A::kCgroupInetSockCreate},
    {"cgroup/post_bind4", P::kCgroupSock, kCgroup, A::kCgroupInet4PostBind},
    {"cgroup/post_bind6", P::kCgroupSock, kCgroup, A::kCgroupInet6PostBind},
    {"cgroup/bind4", P::kCgroupSockAddr, kCgroup, A::kCgroupInet4Bind},
    {"cgroup/bind6", P::kCgroupSockAddr, kCgroup, A::kCgroupInet6Bind},
    {"cgroup/connect4", P::kCgroupSockAddr, kCgroup, A::kCgroupInet4Connect},
    {"cgroup/connect6", P::kCgroupSockAddr, kCgroup, A::kCgroupInet6Connect},
    {"cgroup/connect_unix", P::kCgroupSockAddr, kCgroup, A::kCgroupUnixConnect},
    {"cgroup/sendmsg4", P::kCgroupSockAddr, kCgroup, A::kCgroupUdp4Sendmsg},
    {"cgroup/sendmsg6", P::kCgroupSockAddr, kCgroup, A::kCgroupUdp6Sendmsg},
    {"cgroup/sendmsg_unix", P::kCgroupSockAddr, kCgroup, A::kCgroupUnixSendmsg},
    {"cgroup/recvmsg4", P::kCgroupSockAddr, kCgroup, A::kCgroupUdp4Recvmsg},
    {"cgroup/recvmsg6", P::kCgroupSockAddr, kCgroup, A::kCgroupUdp6Recvmsg},
    {"cgroup/recvmsg_unix", P::kCgroupSockAddr, kCgroup, A::kCgroupUnixRecvmsg},
    {"cgroup/getpeername4", P::kCgroupSockAddr, kCgroup, A::kCgroupInet4Getpeername},
    {"cgroup/getpeername6", P::kCgroupSockAddr, kCgroup, A::kCgroupInet6Getpeername},
    {"cgroup/getpeername_unix", P::kCgroupSockAddr, kCgroup, A::kCgroupUnixGetpeername},
    {"cgroup/getsockname4", P::kCgroupSockAddr, kCgroup, A::kCgroupInet4Getsockname},
    {"cgroup/getsockname6", P::kCgroupSockAddr, kCgroup, A::kCgroupInet6Getsockname},
    {"cgroup/getsockname_unix", P::kCgroupSockAddr, kCgroup, A::kCgroupUnixGetsockname},
    {"cgroup/sysctl", P::kCgroupSysctl, kCgroup, A::kCgroupSysctl},
    {"cgroup/getsockopt", P::kCgroupSockopt, kCgroup, A::kCgroupGetsockopt},
    {"cgroup/setsockopt", P::kCgroupSockopt, kCgroup, A::kCgroupSetsockopt},
    {"cgroup/dev", P::kCgroupDevice, kCgroup, A::kCgroupDevice},
    {"struct_ops", P::kStructOps, kNone},
    {"struct_ops.s", P::kStructOps, kNone, {}, kSleepable},
    {"sk_lookup", P::kSkLookup, kNone, A::kSkLookup},
    {"netfilter", P::kNetfilter, kNone, A::kNetfilter},
});

}  // namespace

std::optional<ProgramKind> classify_section(std::string_view name) {
  if (name.starts_with('?')) name.remove_prefix(1);
  for (const Convention& row : kConventions) {
    if (!name.starts_with(row.prefix)) continue;
    const std::string_view rest = name.substr(row.prefix.size());
    if (!rest.empty() && rest.front() != '/') continue;
    return ProgramKind{.type = row.type,
                       .attach_type = row.attach_type,
                       .flags = row.flags,
                       .hook = row.hook,
                       .target = std::string(rest.substr(rest.empty() ? 0 : 1))};
  }
  return std::nullopt;
}

}  // namespace skep
