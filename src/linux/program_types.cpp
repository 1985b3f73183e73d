#include "linux/program_types.h"

#include <algorithm>
#include <array>

namespace skep {
namespace {

using enum ContextKind;
using namespace context_rows;

constexpr bool kWritesPacket = true;

// In the order of ProgramType.
constexpr auto kProgramTypes = std::to_array<ProgramTypeInfo>({
    {"unspec", {3, 18}, kScratch},
    {"socket_filter", {3, 19}, kSocketBuffer, kSkBuff},
    {"kprobe", {4, 1}, kRecord, kPtRegs},
    {"sched_cls", {4, 1}, kSocketBuffer, kSkBuff, kWritesPacket},
    {"sched_act", {4, 1}, kSocketBuffer, kSkBuff, kWritesPacket},
    {"tracepoint", {4, 7}, kRecord},
    {"xdp", {4, 8}, kXdp, kXdpMd, kWritesPacket},
    {"perf_event", {4, 9}, kRecord, kBpfPerfEventData},
    {"cgroup_skb", {4, 10}, kSocketBuffer, kSkBuff},
    {"cgroup_sock", {4, 10}, kScratch, kBpfSock},
    {"lwt_in", {4, 10}, kSocketBuffer, kSkBuff},
    {"lwt_out", {4, 10}, kSocketBuffer, kSkBuff},
    {"lwt_xmit", {4, 10}, kSocketBuffer, kSkBuff, kWritesPacket},
    {"sock_ops", {4, 13}, kScratch, kBpfSockOps},
    {"sk_skb", {4, 14}, kSocketBuffer, kSkBuff, kWritesPacket},
    {"cgroup_device", {4, 15}, kRecord, kBpfCgroupDevCtx},
    {"sk_msg", {4, 17}, kScratch, kSkMsgMd, kWritesPacket},
    {"raw_tracepoint", {4, 17}, kRecord, kRawTpArgs},
    {"cgroup_sock_addr", {4, 17}, kScratch, kBpfSockAddr},
    {"lwt_seg6local", {4, 18}, kSocketBuffer, kSkBuff},
    {"lirc_mode2", {4, 18}, kRecord},
    {"sk_reuseport", {4, 19}, kScratch, kSkReuseportMd},
    {"flow_dissector", {4, 20}, kSocketBuffer, kSkBuff},
    {"cgroup_sysctl", {5, 2}, kScratch, kBpfSysctl},
    {"raw_tracepoint_writable", {5, 2}, kRecord, kWritableRawTpArgs},
    {"cgroup_sockopt", {5, 3}, kScratch, kBpfSockopt, kWritesPacket},
    {"tracing", {5, 5}, kRecord},
    {"struct_ops", {5, 6}, kRecord},
    {"ext", {5, 6}, kKernelOnly},
    {"lsm", {5, 7}, kRecord},
    {"sk_lookup", {5, 9}, kScratch, kBpfSkLookup},
    {"syscall", {5, 14}, kScratch},
    {"netfilter", {6, 4}, kScratch, kBpfNfCtx},
});
static_assert(kProgramTypes.size() == static_cast<std::size_t>(ProgramType::kNetfilter) + 1);

struct Verdict {
  ProgramType type;
  std::int32_t value;
  std::string_view name;
  bool drops = false;
};

constexpr auto kVerdicts = std::to_array<Verdict>({
    {ProgramType::kXdp, 0, "XDP_ABORTED", true},
    {ProgramType::kXdp, 1, "XDP_DROP", true},
    {ProgramType::kXdp, 2, "XDP_PASS"},
    {ProgramType::kXdp, 3, "XDP_TX"},
    {ProgramType::kXdp, 4, "XDP_REDIRECT"},
    {ProgramType::kSchedCls, -1, "TC_ACT_UNSPEC"},
    {ProgramType::kSchedCls, 0, "TC_ACT_OK"},
    {ProgramType::kSchedCls, 1, "TC_ACT_RECLASSIFY"},
    {ProgramType::kSchedCls, 2, "TC_ACT_SHOT", true},
    {ProgramType::kSchedCls, 3, "TC_ACT_PIPE"},
    {ProgramType::kSchedCls, 4, "TC_ACT_STOLEN", true},
    {ProgramType::kSchedCls, 5, "TC_ACT_QUEUED", true},
    {ProgramType::kSchedCls, 6, "TC_ACT_REPEAT"},
    {ProgramType::kSchedCls, 7, "TC_ACT_REDIRECT"},
    {ProgramType::kSchedCls, 8, "TC_ACT_TRAP", true},
    {ProgramType::kSocketFilter, 0, "drop", true},
    {ProgramType::kCgroupSkb, 0, "drop", true},
    {ProgramType::kCgroupSkb, 1, "pass"},
    {ProgramType::kSkSkb, 0, "SK_DROP", true},
    {ProgramType::kSkSkb, 1, "SK_PASS"},
    {ProgramType::kLwtIn, 0, "BPF_OK"},
    {ProgramType::kLwtIn, 2, "BPF_DROP", true},
    {ProgramType::kLwtIn, 7, "BPF_REDIRECT"},
    {ProgramType::kLwtIn, 128, "BPF_LWT_REROUTE"},
    {ProgramType::kFlowDissector, 0, "BPF_OK"},
    {ProgramType::kFlowDissector, 2, "BPF_DROP"},
    {ProgramType::kFlowDissector, 129, "BPF_FLOW_DISSECTOR_CONTINUE"},
    {ProgramType::kNetfilter, 0, "NF_DROP", true},
    {ProgramType::kNetfilter, 1, "NF_ACCEPT"},
});

// The type under which the table lists this one's verdicts.
ProgramType kin_of(ProgramType type) {
  switch (type) {
    case ProgramType::kSchedAct: return ProgramType::kSchedCls;
    case ProgramType::kSkMsg:
    case ProgramType::kSkReuseport:
    case ProgramType::kSkLookup: return ProgramType::kSkSkb;
    case ProgramType::kLwtOut:
    case ProgramType::kLwtXmit:
    case ProgramType::kLwtSeg6local: return ProgramType::kLwtIn;
    default: return type;
  }
}

const Verdict* find_verdict(ProgramType type, std::uint32_t value) {
  type = kin_of(type);
  const auto* found = std::ranges::find_if(kVerdicts, [&](const Verdict& verdict) {
    return verdict.type == type && static_cast<std::uint32_t>(verdict.value) == value;
  });
  return found == kVerdicts.end() ? nullptr : found;
}

}  // namespace

const ProgramTypeInfo& info(ProgramType type) {
  return kProgramTypes.at(static_cast<std::size_t>(type));
}

std::optional<ProgramType> find_program_type(std::string_view name) {
  const auto* found = std::ranges::find(kProgramTypes, name, &ProgramTypeInfo::name);
  if (found == kProgramTypes.end()) return std::nullopt;
  return static_cast<ProgramType>(found - kProgramTypes.begin());
}

bool has_socket_buffer(ProgramType type) { return info(type).layout.name == kSkBuff.name; }

std::string_view name_verdict(ProgramType type, std::uint32_t value) {
  const Verdict* verdict = find_verdict(type, value);
  return verdict == nullptr ? "" : verdict->name;
}

bool drops_packet(ProgramType type, std::uint32_t value) {
  const Verdict* verdict = find_verdict(type, value);
  // XDP drops on a value that it does not know; the other types let the packet through.
  return verdict == nullptr ? type == ProgramType::kXdp : verdict->drops;
}

}  // namespace skep
