// The hooks of sockets, and of the maps that packets are redirected through.

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"
#include "base/text.h"
#include "sys/bpf_syscall.h"
#include "sys/hooks/hooks.h"
#include "sys/hooks/leftovers.h"

namespace skep::sys {
namespace {

class OwnSocket final : public Link {
 public:
  explicit OwnSocket(UniqueFd socket) : socket_(std::move(socket)) {}

 private:
  UniqueFd socket_;
};

int set_program(const Attaching& job, int socket, int option) {
  const std::uint32_t fd = job.program.handle();
  return setsockopt(socket, SOL_SOCKET, option, &fd, sizeof fd) == 0 ? 0 : -errno;
}

std::unique_ptr<Link> attach_to_packet_socket(const Attaching& job) {
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_protocol = __builtin_bswap16(ETH_P_ALL),
                            .sll_ifindex = static_cast<int>(find_interface(job.point))};
  // It gets no packets until it is bound, by when it has its filter.
  UniqueFd packets(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (!packets)
    refuse("cannot open a packet socket: {}",
           errno == EPERM ? "this process lacks CAP_NET_RAW; run as root" : describe_errno(errno));
  if (const int status = set_program(job, packets.get(), SO_ATTACH_BPF); status != 0)
    job.refuse_for("the socket", status);
  if (bind(packets.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    job.refuse_for(job.point.interface, -errno);
  return std::make_unique<OwnSocket>(std::move(packets));
}

std::string label_map(const uapi::bpf_map_info& map) {
  return fmt::format("map {}", as_c_string(bytes_of(map.name)));
}

// A bare "sk_skb" leaves it to the target.
AttachType choose_socket_map_hook(const Attaching& job) {
  if (job.kind().attach_type != AttachType{}) return job.kind().attach_type;
  const AttachType type = classify_section("sk_skb/" + job.target())->attach_type;
  if (type == AttachType{})
    fail("an sk_skb program is a stream_parser, a stream_verdict or a verdict, not \"{}\"",
         job.target());
  return type;
}

}  // namespace

std::unique_ptr<Link> attach_to_socket(const Attaching& job) {
  const bool selects = job.kind().hook == Hook::kReuseport;
  const int socket = job.point.socket;
  if (socket < 0 && selects) fail("it needs a socket that has SO_REUSEPORT");
  if (socket < 0) return attach_to_packet_socket(job);
  struct stat described{};
  if (fstat(socket, &described) != 0 || !S_ISSOCK(described.st_mode))
    fail("descriptor {} is not a socket", socket);
  Residue residue = describe_residue(job, Residue::Way::kOnSocket, "a socket");
  residue.place = described.st_ino;
  residue.detail = selects ? SO_DETACH_REUSEPORT_BPF : SO_DETACH_BPF;
  auto link = std::make_unique<RecordedLink>(std::move(residue), -1, socket);
  const int status = set_program(job, socket, selects ? SO_ATTACH_REUSEPORT_EBPF : SO_ATTACH_BPF);
  if (selects && (status == -EINVAL || status == -kNotSupported))
    refuse("the socket is not one of TCP or UDP with SO_REUSEPORT");
  if (status == -EPERM) refuse("the socket's filter is locked");
  if (status != 0) job.refuse_for("the socket", status);
  link->took_hold();
  return link;
}

std::unique_ptr<Link> attach_to_socket_map(const Attaching& job) {
  const uapi::bpf_map_info map = describe_given_map(job.point, "socket map");
  const std::string label = label_map(map);
  if (map.type != uapi::BPF_MAP_TYPE_SOCKMAP && map.type != uapi::BPF_MAP_TYPE_SOCKHASH)
    refuse("{} is not a socket map", label);
  const AttachType type = choose_socket_map_hook(job);
  int status = job.point.legacy ? -EINVAL : create_link(job.link_to(job.point.map, type));
  std::unique_ptr<Link> link;
  if (status == -EINVAL) {
    // The older way would replace another's program without a word.
    uapi::query_attr query{.target_fd = static_cast<std::uint32_t>(job.point.map),
                           .attach_type = static_cast<std::uint32_t>(type)};
    Residue residue = describe_residue(job, Residue::Way::kOnMap, label);
    residue.place = map.id;
    residue.detail = query.attach_type;
    status = bpf(uapi::BPF_PROG_QUERY, query) == 0 && query.prog_cnt != 0
                 ? -EBUSY
                 : attach_without_link(job, std::move(residue), job.point.map, 0, link);
  }
  if (status == -EBUSY) refuse("{} already has such a program", label);
  if (status == -EINVAL && type == AttachType::kSkSkbVerdict)
    refuse("this kernel has no sk_skb/verdict, which came in 5.13; use sk_skb/stream_verdict");
  return link != nullptr ? std::move(link) : job.hold(status, label);
}

// The entry is made for the program: a device's is from the interface, and a CPU's is its own key.
std::unique_ptr<Link> attach_to_map_entry(const Attaching& job) {
  constexpr std::uint32_t kQueuedPackets = 2048;
  const bool is_cpus = job.kind().attach_type == AttachType::kXdpCpumap;
  const std::string_view wanted = is_cpus ? "CPU map" : "device map";
  const uapi::bpf_map_info map = describe_given_map(job.point, wanted);
  const std::string label = label_map(map);
  if (is_cpus ? map.type != uapi::BPF_MAP_TYPE_CPUMAP
              : map.type != uapi::BPF_MAP_TYPE_DEVMAP && map.type != uapi::BPF_MAP_TYPE_DEVMAP_HASH)
    refuse("{} is not a {}", label, wanted);
  const std::array value{is_cpus ? kQueuedPackets : find_interface(job.point),
                         job.program.handle()};
  if (map.value_size != sizeof value)
    refuse("the values of {} have no room for a program; they must be 8 bytes", label);
  const std::uint32_t key = job.given_target().empty() ? 0 : with_context("the entry's key", [&] {
    return parse_32_bits(job.given_target());
  });

  Residue residue = describe_residue(job, Residue::Way::kInMap, label);
  residue.place = map.id;
  residue.detail = key;
  auto link = std::make_unique<RecordedLink>(std::move(residue), -1, job.point.map);
  std::array<std::uint32_t, 2> old{};
  uapi::map_elem_attr entry{.map_fd = static_cast<std::uint32_t>(job.point.map),
                            .key = address_of(&key),
                            .value = address_of(old.data())};
  if (bpf(uapi::BPF_MAP_LOOKUP_ELEM, entry) == 0) refuse("{} already has an entry {}", label, key);
  entry.value = address_of(value.data());
  const int status = bpf(uapi::BPF_MAP_UPDATE_ELEM, entry);
  if (status == -E2BIG) refuse("{} has no room for an entry {}", label, key);
  if (status == -ENODEV) refuse("there is no CPU {}", key);
  if (status != 0) job.refuse_for(label, status);
  link->took_hold();
  return link;
}

}  // namespace skep::sys
