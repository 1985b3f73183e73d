#include "sys/hooks/rtnetlink.h"

#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <linux/netlink.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/unique_fd.h"
#include "sys/netlink_message.h"

namespace skep::sys::rtnetlink {
namespace {

using netlink::attribute;
using netlink::text_attribute;

constexpr std::uint16_t kNew = NLM_F_CREATE | NLM_F_EXCL;

// The attribute at the end of a path of nested ones, or nothing.
ByteView follow(ByteView attributes, std::initializer_list<std::uint16_t> path) {
  for (const std::uint16_t type : path)
    attributes = netlink::find_attribute(attributes, type).value_or(ByteView());
  return attributes;
}

bool holds(ByteView payload, std::uint32_t number) {
  return std::ranges::equal(payload, bytes_of(number));
}

template <typename Subject>
struct Reply : Outcome {
  std::vector<std::pair<Subject, Bytes>> described;
};

template <typename Subject>
Reply<Subject> ask(std::uint16_t type, std::uint16_t flags, const Subject& subject,
                   ByteView attributes = {}) {
  const UniqueFd route(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!route) return {{-errno}};
  // An error then comes with the kernel's words, and without a copy of the request.
  const int on = 1;
  for (const int option : {NETLINK_EXT_ACK, NETLINK_CAP_ACK})
    setsockopt(route.get(), SOL_NETLINK, option, &on, sizeof on);
  const Bytes request =
      netlink::message(type, flags | NLM_F_REQUEST | NLM_F_ACK, bytes_of(subject), attributes);
  if (send(route.get(), request.data(), request.size(), 0) < 0) return {{-errno}};

  Reply<Subject> reply;
  for (Bytes buffer(64 << 10);;) {
    const ssize_t received = recv(route.get(), buffer.data(), buffer.size(), 0);
    if (received < 0 && errno != EINTR) return {{-errno}};
    for (ssize_t offset = 0; offset + ssize_t{NLMSG_HDRLEN} < received;) {
      const auto header = read_unaligned<nlmsghdr>(&buffer[offset]);
      ByteReader body(slice(buffer, offset + NLMSG_HDRLEN, header.nlmsg_len - NLMSG_HDRLEN));
      if (header.nlmsg_type == NLMSG_DONE) return reply;
      if (header.nlmsg_type == NLMSG_ERROR) {
        reply.status = body.read<nlmsgerr>().error;
        reply.complaint = as_c_string(follow(body.take(body.remaining()), {NLMSGERR_ATTR_MSG}));
        return reply;
      }
      const auto described = body.read<Subject>();
      reply.described.emplace_back(described, to_bytes(body.take(body.remaining())));
      offset += NLMSG_ALIGN(header.nlmsg_len);
    }
  }
}

Bytes describe_interface(std::uint32_t interface) {
  const auto reply = ask(RTM_GETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface)});
  return reply.described.empty() ? Bytes() : reply.described.front().second;
}

Outcome set_xdp(std::uint32_t interface, int program, std::uint32_t flags) {
  Bytes settings = attribute(IFLA_XDP_FD, bytes_of(program));
  append(settings, attribute(IFLA_XDP_FLAGS, bytes_of(flags)));
  return ask(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface)},
             attribute(IFLA_XDP | NLA_F_NESTED, settings));
}

tcmsg discipline(std::uint32_t interface) {
  return {.tcm_ifindex = static_cast<int>(interface),
          .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0),
          .tcm_parent = TC_H_CLSACT};
}

tcmsg direction(std::uint32_t interface, bool egress) {
  return {.tcm_ifindex = static_cast<int>(interface),
          .tcm_parent = TC_H_MAKE(TC_H_CLSACT, egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS)};
}

std::vector<std::pair<tcmsg, Bytes>> list_filters(std::uint32_t interface) {
  auto all = ask(RTM_GETTFILTER, NLM_F_DUMP, direction(interface, false)).described;
  for (auto& filter : ask(RTM_GETTFILTER, NLM_F_DUMP, direction(interface, true)).described)
    all.push_back(std::move(filter));
  return all;
}

}  // namespace

Outcome add_xdp(std::uint32_t interface, int program, std::uint32_t flags) {
  return set_xdp(interface, program, flags | XDP_FLAGS_UPDATE_IF_NOEXIST);
}

Outcome add_clsact(std::uint32_t interface) {
  return ask(RTM_NEWQDISC, kNew, discipline(interface), text_attribute(TCA_KIND, "clsact"));
}

// The kernel chooses a free priority.
Outcome add_filter(std::uint32_t interface, bool egress, std::uint32_t handle, int program,
                   const std::string& name) {
  Bytes options = attribute(TCA_BPF_FD, bytes_of(program));
  append(options, text_attribute(TCA_BPF_NAME, name.substr(0, 64)));
  append(options, attribute(TCA_BPF_FLAGS, bytes_of(std::uint32_t{TCA_BPF_FLAG_ACT_DIRECT})));
  Bytes attributes = text_attribute(TCA_KIND, "bpf");
  append(attributes, attribute(TCA_OPTIONS | NLA_F_NESTED, options));
  tcmsg filter = direction(interface, egress);
  filter.tcm_handle = handle;
  filter.tcm_info = __builtin_bswap16(ETH_P_ALL);
  return ask(RTM_NEWTFILTER, kNew, filter, attributes);
}

int remove_xdp(std::uint32_t interface, std::uint32_t program_id) {
  const Bytes described = describe_interface(interface);
  if (holds(follow(described, {IFLA_XDP, IFLA_XDP_SKB_PROG_ID}), program_id))
    return set_xdp(interface, -1, XDP_FLAGS_SKB_MODE).status;
  if (holds(follow(described, {IFLA_XDP, IFLA_XDP_DRV_PROG_ID}), program_id))
    return set_xdp(interface, -1, XDP_FLAGS_DRV_MODE).status;
  return -ENOENT;
}

int remove_filter(std::uint32_t interface, std::uint32_t handle, std::uint32_t program_id) {
  for (const auto& [filter, attributes] : list_filters(interface)) {
    if (filter.tcm_handle == handle &&
        holds(follow(attributes, {TCA_OPTIONS, TCA_BPF_ID}), program_id))
      return ask(RTM_DELTFILTER, 0, filter, text_attribute(TCA_KIND, "bpf")).status;
  }
  return -ENOENT;
}

int remove_clsact(std::uint32_t interface) {
  if (!list_filters(interface).empty()) return -EBUSY;
  return ask(RTM_DELQDISC, 0, discipline(interface), text_attribute(TCA_KIND, "clsact")).status;
}

std::string kind_of_interface(std::uint32_t interface) {
  return std::string(
      as_c_string(follow(describe_interface(interface), {IFLA_LINKINFO, IFLA_INFO_KIND})));
}

}  // namespace skep::sys::rtnetlink
