#include "linux/sections.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "linux/section_names.h"

namespace skep {
namespace {

using P = ProgramType;
using A = AttachType;
using H = Hook;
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
    {"socket", P::kSocketFilter, H::kSocket},
    {"sk_reuseport/migrate", P::kSkReuseport, H::kReuseport, A::kSkReuseportSelectOrMigrate},
    {"sk_reuseport", P::kSkReuseport, H::kReuseport, A::kSkReuseportSelect},
    {"kprobe", P::kKprobe, H::kKprobe},
    {"kretprobe", P::kKprobe, H::kKretprobe},
    {"ksyscall", P::kKprobe, H::kKsyscall},
    {"kretsyscall", P::kKprobe, H::kKretsyscall},
    {"uprobe", P::kKprobe, H::kUprobe},
    {"uretprobe", P::kKprobe, H::kUretprobe},
    {"uprobe.s", P::kKprobe, H::kUprobe, {}, kSleepable},
    {"uretprobe.s", P::kKprobe, H::kUretprobe, {}, kSleepable},
    {"kprobe.multi", P::kKprobe, H::kKprobeMulti, A::kTraceKprobeMulti},
    {"kretprobe.multi", P::kKprobe, H::kKretprobeMulti, A::kTraceKprobeMulti},
    {"kprobe.session", P::kKprobe, H::kKprobeMulti, A::kTraceKprobeSession},
    {"uprobe.multi", P::kKprobe, H::kUprobeMulti, A::kTraceUprobeMulti},
    {"uprobe.multi.s", P::kKprobe, H::kUprobeMulti, A::kTraceUprobeMulti, kSleepable},
    {"uretprobe.multi", P::kKprobe, H::kUretprobeMulti, A::kTraceUprobeMulti},
    {"uretprobe.multi.s", P::kKprobe, H::kUretprobeMulti, A::kTraceUprobeMulti, kSleepable},
    {"uprobe.session", P::kKprobe, H::kUprobeMulti, A::kTraceUprobeSession},
    {"uprobe.session.s", P::kKprobe, H::kUprobeMulti, A::kTraceUprobeSession, kSleepable},
    {"usdt", P::kKprobe, H::kUsdt},
    {"usdt.s", P::kKprobe, H::kUsdt, {}, kSleepable},
    {"tc/ingress", P::kSchedCls, H::kTc, A::kTcxIngress},
    {"tc/egress", P::kSchedCls, H::kTc, A::kTcxEgress},
    {"tcx/ingress", P::kSchedCls, H::kTc, A::kTcxIngress},
    {"tcx/egress", P::kSchedCls, H::kTc, A::kTcxEgress},
    {"tc", P::kSchedCls, H::kTc},
    {"classifier", P::kSchedCls, H::kTc},
    {"action", P::kSchedAct, H::kNone},
    {"netkit/primary", P::kSchedCls, H::kNetkit, A::kNetkitPrimary},
    {"netkit/peer", P::kSchedCls, H::kNetkit, A::kNetkitPeer},
    {"tracepoint", P::kTracepoint, H::kTracepoint},
    {"tp", P::kTracepoint, H::kTracepoint},
    {"tracepoint.s", P::kTracepoint, H::kTracepoint, {}, kSleepable},
    {"tp.s", P::kTracepoint, H::kTracepoint, {}, kSleepable},
    {"raw_tracepoint.s", P::kRawTracepoint, H::kRawTracepoint, {}, kSleepable},
    {"raw_tp.s", P::kRawTracepoint, H::kRawTracepoint, {}, kSleepable},
    {"raw_tracepoint", P::kRawTracepoint, H::kRawTracepoint},
    {"raw_tracepoint.w", P::kRawTracepointWritable, H::kRawTracepoint},
    {"raw_tp", P::kRawTracepoint, H::kRawTracepoint},
    {"raw_tp.w", P::kRawTracepointWritable, H::kRawTracepoint},
    {"tp_btf", P::kTracing, H::kTrampoline, A::kTraceRawTp},
    {"tp_btf.s", P::kTracing, H::kTrampoline, A::kTraceRawTp, kSleepable},
    {"fsession", P::kTracing, H::kTrampoline, A::kTraceFsession},
    {"fsession.s", P::kTracing, H::kTrampoline, A::kTraceFsession, kSleepable},
    {"fentry", P::kTracing, H::kTrampoline, A::kTraceFentry},
    {"fentry.s", P::kTracing, H::kTrampoline, A::kTraceFentry, kSleepable},
    {"fexit", P::kTracing, H::kTrampoline, A::kTraceFexit},
    {"fexit.s", P::kTracing, H::kTrampoline, A::kTraceFexit, kSleepable},
    {"fmod_ret", P::kTracing, H::kTrampoline, A::kModifyReturn},
    {"fmod_ret.s", P::kTracing, H::kTrampoline, A::kModifyReturn, kSleepable},
    {"fentry.multi", P::kTracing, H::kTracingMulti, A::kTraceFentryMulti},
    {"fentry.multi.s", P::kTracing, H::kTracingMulti, A::kTraceFentryMulti, kSleepable},
    {"fexit.multi", P::kTracing, H::kTracingMulti, A::kTraceFexitMulti},
    {"fexit.multi.s", P::kTracing, H::kTracingMulti, A::kTraceFexitMulti, kSleepable},
    {"fsession.multi", P::kTracing, H::kTracingMulti, A::kTraceFsessionMulti},
    {"fsession.multi.s", P::kTracing, H::kTracingMulti, A::kTraceFsessionMulti, kSleepable},
    {"freplace", P::kExt, H::kTrampoline},
    {"lsm", P::kLsm, H::kTrampoline, A::kLsmMac},
    {"lsm.s", P::kLsm, H::kTrampoline, A::kLsmMac, kSleepable},
    {"lsm_cgroup", P::kLsm, H::kCgroup, A::kLsmCgroup},
    {"iter", P::kTracing, H::kIterator, A::kTraceIter},
    {"iter.s", P::kTracing, H::kIterator, A::kTraceIter, kSleepable},
    {"syscall", P::kSyscall, H::kNone, {}, kSleepable},
    {"xdp/devmap", P::kXdp, H::kMapEntry, A::kXdpDevmap},
    {"xdp/cpumap", P::kXdp, H::kMapEntry, A::kXdpCpumap},
    {"xdp", P::kXdp, H::kXdp, A::kXdp},
    {"xdp.frags/devmap", P::kXdp, H::kMapEntry, A::kXdpDevmap, kXdpFragments},
    {"xdp.frags/cpumap", P::kXdp, H::kMapEntry, A::kXdpCpumap, kXdpFragments},
    {"xdp.frags", P::kXdp, H::kXdp, A::kXdp, kXdpFragments},
    {"perf_event", P::kPerfEvent, H::kPerfEvent},
    {"lwt_in", P::kLwtIn, H::kNone},
    {"lwt_out", P::kLwtOut, H::kNone},
    {"lwt_xmit", P::kLwtXmit, H::kNone},
    {"lwt_seg6local", P::kLwtSeg6local, H::kNone},
    {"sockops", P::kSockOps, H::kCgroup, A::kCgroupSockOps},
    {"sk_skb/stream_parser", P::kSkSkb, H::kSocketMap, A::kSkSkbStreamParser},
    {"sk_skb/stream_verdict", P::kSkSkb, H::kSocketMap, A::kSkSkbStreamVerdict},
    {"sk_skb/verdict", P::kSkSkb, H::kSocketMap, A::kSkSkbVerdict},
    {"sk_skb", P::kSkSkb, H::kSocketMap},
    {"sk_msg", P::kSkMsg, H::kSocketMap, A::kSkMsgVerdict},
    {"lirc_mode2", P::kLircMode2, H::kInfrared, A::kLircMode2},
    {"flow_dissector", P::kFlowDissector, H::kNamespace, A::kFlowDissector},
    {"cgroup_skb/ingress", P::kCgroupSkb, H::kCgroup, A::kCgroupInetIngress},
    {"cgroup_skb/egress", P::kCgroupSkb, H::kCgroup, A::kCgroupInetEgress},
    {"cgroup/skb", P::kCgroupSkb, H::kCgroup},
    {"cgroup/sock_create", P::kCgroupSock, H::kCgroup, A::kCgroupInetSockCreate},
    {"cgroup/sock_release", P::kCgroupSock, H::kCgroup, A::kCgroupInetSockRelease},
    {"cgroup/sock", P::kCgroupSock, H::kCgroup, A::kCgroupInetSockCreate},
    {"cgroup/post_bind4", P::kCgroupSock, H::kCgroup, A::kCgroupInet4PostBind},
    {"cgroup/post_bind6", P::kCgroupSock, H::kCgroup, A::kCgroupInet6PostBind},
    {"cgroup/bind4", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet4Bind},
    {"cgroup/bind6", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet6Bind},
    {"cgroup/connect4", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet4Connect},
    {"cgroup/connect6", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet6Connect},
    {"cgroup/connect_unix", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUnixConnect},
    {"cgroup/sendmsg4", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUdp4Sendmsg},
    {"cgroup/sendmsg6", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUdp6Sendmsg},
    {"cgroup/sendmsg_unix", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUnixSendmsg},
    {"cgroup/recvmsg4", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUdp4Recvmsg},
    {"cgroup/recvmsg6", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUdp6Recvmsg},
    {"cgroup/recvmsg_unix", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUnixRecvmsg},
    {"cgroup/getpeername4", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet4Getpeername},
    {"cgroup/getpeername6", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet6Getpeername},
    {"cgroup/getpeername_unix", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUnixGetpeername},
    {"cgroup/getsockname4", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet4Getsockname},
    {"cgroup/getsockname6", P::kCgroupSockAddr, H::kCgroup, A::kCgroupInet6Getsockname},
    {"cgroup/getsockname_unix", P::kCgroupSockAddr, H::kCgroup, A::kCgroupUnixGetsockname},
    {"cgroup/sysctl", P::kCgroupSysctl, H::kCgroup, A::kCgroupSysctl},
    {"cgroup/getsockopt", P::kCgroupSockopt, H::kCgroup, A::kCgroupGetsockopt},
    {"cgroup/setsockopt", P::kCgroupSockopt, H::kCgroup, A::kCgroupSetsockopt},
    {"cgroup/dev", P::kCgroupDevice, H::kCgroup, A::kCgroupDevice},
    {"struct_ops", P::kStructOps, H::kStructOps},
    {"struct_ops.s", P::kStructOps, H::kStructOps, {}, kSleepable},
    {"sk_lookup", P::kSkLookup, H::kNamespace, A::kSkLookup},
    {"netfilter", P::kNetfilter, H::kNetfilter, A::kNetfilter},
});

}  // namespace

std::string name_section(const ProgramKind& kind) {
  const Convention& nearest =
      *std::ranges::max_element(kConventions, {}, [&](const Convention& row) {
        return std::tuple(row.type == kind.type, row.attach_type == kind.attach_type,
                          row.flags == (kind.flags & (program_flag::kSleepable | kXdpFragments)));
      });
  return std::string(nearest.prefix) + (kind.target.empty() ? "" : "/") + kind.target;
}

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
