// The hooks of network devices and namespaces: XDP, tc, netkit, netfilter, sk_lookup and the flow
// dissector.

#include <fcntl.h>
#include <linux/if_link.h>
#include <net/if.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "sys/hooks/hooks.h"
#include "sys/hooks/leftovers.h"
#include "sys/hooks/rtnetlink.h"

namespace skep::sys {
namespace {

void check_outcome(const Attaching& job, const rtnetlink::Outcome& outcome) {
  if (outcome.status == 0) return;
  if (outcome.complaint.empty()) job.refuse_for(job.point.interface, outcome.status);
  refuse("cannot attach to {}: {}", job.point.interface, outcome.complaint);
}

std::unique_ptr<Link> attach_as_filter(const Attaching& job, std::uint32_t interface, bool egress) {
  if (job.point.before || job.point.anchor != 0)
    refuse("only tcx can order programs; it came in Linux 6.6, and takes a link");
  auto both = std::make_unique<LinkGroup>();
  auto discipline = std::make_unique<RecordedLink>(
      Residue{.way = Residue::Way::kClsact,
              .place = interface,
              .label = "the clsact discipline of " + job.point.interface});
  const rtnetlink::Outcome made = rtnetlink::add_clsact(interface);
  if (made.status == -ENOENT)
    refuse("cannot attach to tc: this kernel lacks the module sch_ingress");
  if (made.status != -EEXIST) {
    check_outcome(job, made);
    discipline->took_hold();
    both->add(std::move(discipline));
  }

  // The handle tells apart two attachments of one program.
  static std::atomic<std::uint32_t> last_handle = 0;
  const std::uint32_t handle = ++last_handle;
  Residue residue = describe_residue(job, Residue::Way::kFilter, job.point.interface);
  residue.place = interface;
  residue.detail = handle;
  auto filter = std::make_unique<RecordedLink>(std::move(residue));
  const rtnetlink::Outcome added =
      rtnetlink::add_filter(interface, egress, handle, static_cast<int>(job.program.handle()),
                            job.program.program().name);
  if (added.status == -ENOENT) refuse("cannot attach to tc: this kernel lacks the module cls_bpf");
  check_outcome(job, added);
  filter->took_hold();
  both->add(std::move(filter));
  return both;
}

// For tcx and netkit.
int link_in_order(const Attaching& job, std::uint32_t interface, AttachType type) {
  uapi::link_create_attr request = job.link_to(interface, type);
  choose_order(request, job.point);
  const int fd = create_link(request);
  if (fd == -EEXIST) refuse("it is attached to {} already", job.point.interface);
  if (fd == -ENOENT && job.point.anchor != 0)
    refuse("program {} is not on that hook of {}", job.point.anchor, job.point.interface);
  return fd;
}

struct NetfilterPlace {
  uapi::link_create_attr_netfilter request{};
  bool has_priority = false;
};

NetfilterPlace parse_netfilter(const std::string& target) {
  constexpr std::array<std::string_view, 5> kChains{"prerouting", "input", "forward", "output",
                                                    "postrouting"};
  constexpr std::uint32_t kIpv4 = 2;
  constexpr std::uint32_t kIpv6 = 10;
  constexpr std::uint32_t kDefragment = 1;
  std::vector<std::string_view> words = split(target, '/');
  NetfilterPlace place;
  if (words.size() > 2 && words.back() == "defrag") {
    place.request.flags = kDefragment;
    words.pop_back();
  }
  const std::optional<Integer> priority = words.size() == 3 ? parse_integer(words[2]) : Integer{};
  const auto* chain = words.size() < 2 ? kChains.end() : std::ranges::find(kChains, words[1]);
  if (chain == kChains.end() || words.size() > 3 || (words[0] != "ipv4" && words[0] != "ipv6") ||
      !priority || !priority->fits(32, true)) {
    fail(
        "a netfilter hook is named as FAMILY/CHAIN[/PRIORITY][/defrag], with ipv4 or ipv6, and "
        "prerouting, input, forward, output or postrouting; not \"{}\"",
        target);
  }
  place.request.pf = words[0] == "ipv4" ? kIpv4 : kIpv6;
  place.request.hooknum = chain - kChains.begin();
  place.request.priority = static_cast<std::int32_t>(priority->bits());
  place.has_priority = words.size() == 3;
  return place;
}

}  // namespace

std::uint32_t find_interface(const AttachPoint& point) {
  if (point.interface.empty()) fail(Remedy::kGiveInterface, "it needs a network interface");
  const std::uint32_t index = if_nametoindex(point.interface.c_str());
  if (index == 0) fail("there is no network interface \"{}\"", point.interface);
  return index;
}

std::unique_ptr<Link> attach_to_xdp(const Attaching& job) {
  const AttachPoint& point = job.point;
  const std::uint32_t interface = find_interface(point);
  const auto check_free = [&](int status) {
    if (status == -EBUSY || status == -EEXIST)
      refuse("{} already has an XDP program", point.interface);
  };
  uapi::link_create_attr request = job.link_to(interface, AttachType::kXdp);
  if (point.xdp_mode == XdpMode::kGeneric) request.flags = XDP_FLAGS_SKB_MODE;
  if (point.xdp_mode == XdpMode::kNative) request.flags = XDP_FLAGS_DRV_MODE;
  if (!point.legacy) {
    const int fd = create_link(request);
    check_free(fd);
    if (fd >= 0 || fd == -EMFILE) return job.hold(fd, point.interface);
  }
  // This is also how to hear a driver's reason, which a link's request does not pass on.
  Residue residue = describe_residue(job, Residue::Way::kXdp, point.interface);
  residue.place = interface;
  auto link = std::make_unique<RecordedLink>(std::move(residue));
  const rtnetlink::Outcome outcome =
      rtnetlink::add_xdp(interface, static_cast<int>(job.program.handle()), request.flags);
  check_free(outcome.status);
  check_outcome(job, outcome);
  link->took_hold();
  return link;
}

std::unique_ptr<Link> attach_to_tc(const Attaching& job) {
  const std::uint32_t interface = find_interface(job.point);
  const AttachType named = job.kind().attach_type;
  const bool egress =
      named == AttachType::kTcxEgress || (named != AttachType::kTcxIngress && job.point.egress);
  const AttachType type = egress ? AttachType::kTcxEgress : AttachType::kTcxIngress;
  const int fd = job.point.legacy ? -EINVAL : link_in_order(job, interface, type);
  if (fd == -EINVAL) return attach_as_filter(job, interface, egress);
  return job.hold(fd, job.point.interface);
}

std::unique_ptr<Link> attach_to_netkit(const Attaching& job) {
  const std::uint32_t interface = find_interface(job.point);
  const int fd = link_in_order(job, interface, job.kind().attach_type);
  if (fd < 0) {
    need_link_type(uapi::BPF_LINK_TYPE_NETKIT, "netkit", "6.7");
    if (rtnetlink::kind_of_interface(interface) != "netkit")
      refuse("{} is not a netkit device", job.point.interface);
  }
  if (fd == -EACCES) {
    refuse("{} is a netkit peer, whose programs are attached through its primary device",
           job.point.interface);
  }
  return job.hold(fd, job.point.interface);
}

std::unique_ptr<Link> attach_to_netfilter(const Attaching& job) {
  constexpr std::int32_t kMostTries = 1024;  // As many as a chain holds.
  const NetfilterPlace place = parse_netfilter(job.target());
  uapi::link_create_attr request = job.link_to(0);
  request.netfilter = place.request;
  int fd = create_link(request);
  // No hook may share a program's priority.
  while (fd == -EBUSY && !place.has_priority && ++request.netfilter.priority < kMostTries)
    fd = create_link(request);
  if (fd == -EBUSY) refuse("another hook has the priority of {}", job.target());
  if (fd == -ERANGE) {
    refuse("the priority of {} must lie between {} and {}, exclusive", job.target(),
           place.request.flags == 0 ? INT_MIN : -400, INT_MAX);
  }
  if (place.request.flags != 0 && (fd == -EINVAL || fd == -ENOENT || fd == -EOPNOTSUPP))
    refuse("cannot attach to {}: this kernel lacks the module that defragments", job.target());
  return job.hold(fd, job.target());
}

std::unique_ptr<Link> attach_to_namespace(const Attaching& job) {
  const bool is_ours = job.given_target().empty();
  const std::string path = is_ours ? "/proc/thread-self/ns/net" : job.given_target();
  const std::string label = is_ours ? "this network namespace" : path;
  const UniqueFd space(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!space) fail_with_errno(path);
  const bool dissects = job.kind().type == ProgramType::kFlowDissector;
  const bool has_older_way = dissects && is_ours;
  int status = job.point.legacy && has_older_way ? -EINVAL : create_link(job.link_to(space.get()));
  std::unique_ptr<Link> link;
  if (status == -EINVAL && has_older_way) {
    // The older way would replace another's program without a word.
    uapi::query_attr query{.target_fd = static_cast<std::uint32_t>(space.get()),
                           .attach_type = static_cast<std::uint32_t>(job.kind().attach_type)};
    status = job.kernel.call(uapi::BPF_PROG_QUERY, query) == 0 && query.prog_cnt != 0
                 ? -EEXIST
                 : attach_without_link(
                       job, describe_residue(job, Residue::Way::kOnNamespace, label), -1, 0, link);
  } else if (status == -EINVAL) {
    need_link_type(uapi::BPF_LINK_TYPE_NETNS, "attaching to another network namespace", "5.8");
    fail("{} is not a network namespace", path);
  }
  if (dissects && (status == -EEXIST || status == -E2BIG))
    refuse("{}, or one that it excludes, has a flow dissector already", label);
  return link != nullptr ? std::move(link) : job.hold(status, label);
}

}  // namespace skep::sys
