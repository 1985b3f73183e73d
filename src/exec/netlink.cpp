#include "exec/netlink.h"

#include <sys/socket.h>
#include <sys/xattr.h>

#include <fstream>
#include <sstream>

#include "exec/transfer.h"
#include "sys/netlink_message.h"

namespace skep::exec {
namespace {

// Absent unless it is a routing socket. One that is not yet bound has port 0, and is not listed.
std::optional<std::uint32_t> find_port(const Call& call, int fd) {
  std::array<char, 16> family{};
  getxattr(call.path_of(fd).c_str(), "system.sockprotoname", family.data(), family.size() - 1);
  if (std::string_view(family.data()) != "NETLINK") return std::nullopt;
  const std::string ending = " " + std::to_string(call.inode_of(fd));
  std::ifstream table(call.proc_path("net/netlink"));
  for (std::string line; std::getline(table, line);) {
    if (!line.erase(line.find_last_not_of(' ') + 1).ends_with(ending)) continue;
    std::string address;
    int protocol = 0;
    std::uint32_t port = 0;
    std::istringstream(line) >> address >> protocol >> port;
    return protocol == NETLINK_ROUTE ? std::optional(port) : std::nullopt;
  }
  return 0;
}

std::vector<Bytes> list_replies(const nlmsghdr& request, Devices::Answer answer) {
  using sys::netlink::message;
  if (answer.is_dump) {
    answer.messages.push_back(message(NLMSG_DONE, NLM_F_MULTI, bytes_of(0)));
  } else if (answer.error != 0 || (request.nlmsg_flags & NLM_F_ACK) != 0) {
    answer.messages.push_back(
        message(NLMSG_ERROR, NLM_F_CAPPED, bytes_of(nlmsgerr{-answer.error, request})));
  }
  return std::move(answer.messages);
}

}  // namespace

Reply Netlink::answer_send(Call& call) {
  constexpr std::size_t kLongestRequest = 4096;
  const std::optional<Bytes> sent = read_sent(call, kLongestRequest + 1);
  if (!sent || sent->size() < sizeof(nlmsghdr) || sent->size() > kLongestRequest)
    return std::nullopt;
  const auto header = read_unaligned<nlmsghdr>(sent->data());
  if (header.nlmsg_len < sizeof header || header.nlmsg_len > sent->size() ||
      !Devices::may_take(header.nlmsg_type))
    return std::nullopt;
  const std::optional<std::uint32_t> port = find_port(call, call.fd_at(0));
  if (!port) return std::nullopt;
  const auto find_program = [&](int fd) {
    return descriptors_.find_object<ukernel::UserProgram>(call, fd);
  };
  std::optional<Devices::Answer> answer = devices_.answer(
      {header, ByteView(*sent).first(header.nlmsg_len).subspan(sizeof header), find_program});
  if (!answer) return std::nullopt;
  const std::uint64_t inode = call.inode_of(call.fd_at(0));
  const std::scoped_lock lock(mutex_);
  for (Bytes& reply : list_replies(header, std::move(*answer))) {
    write_unaligned(&reply[offsetof(nlmsghdr, nlmsg_seq)], header.nlmsg_seq);
    write_unaligned(&reply[offsetof(nlmsghdr, nlmsg_pid)], *port);
    unread_[inode].push_back(std::move(reply));
  }
  return std::ssize(*sent);
}

Reply Netlink::answer_receive(Call& call) {
  const std::scoped_lock lock(mutex_);
  const auto found = unread_.empty() ? unread_.end() : unread_.find(call.inode_of(call.fd_at(0)));
  if (found == unread_.end()) return std::nullopt;
  const std::int64_t result =
      give_datagram(call, found->second.front(), bytes_of(sockaddr_nl{.nl_family = AF_NETLINK}));
  if ((transfer_flags(call) & MSG_PEEK) == 0) found->second.pop_front();
  if (found->second.empty()) unread_.erase(found);
  return result;
}

}  // namespace skep::exec
