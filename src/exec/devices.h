#pragma once

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "ukernel/syscalls/tables.h"

namespace skep::exec {

// What netlink attaches to a device: an XDP program, a clsact qdisc, and that qdisc's filters. No
// real device is changed. Any thread may call.
class Devices : Pinned {
 public:
  struct Request {
    nlmsghdr header;
    ByteView body;
    std::function<std::shared_ptr<ukernel::UserProgram>(int fd)> find_program;

    bool has(std::uint16_t flag) const { return (header.nlmsg_flags & flag) == flag; }
  };

  struct Answer {
    int error = 0;
    std::vector<Bytes> messages;
    bool is_dump = false;
  };

  Devices(ukernel::Tables& tables, std::function<void()> on_change)
      : tables_(tables), on_change_(std::move(on_change)) {}

  static bool may_take(std::uint16_t message_type);

  // Absent if the request is Linux's to answer.
  std::optional<Answer> answer(const Request& request);

 private:
  struct Place {
    int ifindex = 0;
    std::uint32_t parent = 0;
    std::uint32_t priority = 0;
    std::uint32_t handle = 0;

    auto operator<=>(const Place&) const = default;
  };

  struct Filter {
    std::uint16_t protocol = 0;
    std::shared_ptr<ukernel::UserProgram> program;
    Bytes options;  // As a reply gives them.
  };

  using Filters = std::map<Place, Filter>;

  std::optional<Answer> dispatch(const Request& request);
  int set_xdp(const Request& request, int ifindex, ByteView attributes);
  int change_qdisc(const Request& request, int ifindex);
  Answer add_filter(const Request& request, const tcmsg& subject, ByteView attributes);
  Answer find_filters(const Request& request, const tcmsg& subject);
  void publish_filters();

  ukernel::Tables& tables_;  // Whose links_mutex guards the rest.
  std::function<void()> on_change_;
  std::set<int> with_clsact_;
  Filters filters_;
};

}  // namespace skep::exec
