// Helpers that read and write a socket buffer, or say where it goes. Nothing is really sent.

#include <linux/if_packet.h>

#include <algorithm>
#include <cstring>

#include "isa/arithmetic.h"
#include "runtime/helpers/define.h"

namespace skep::runtime {
namespace {

constexpr std::uint64_t kShot = 2;
constexpr std::uint64_t kRedirect = 7;
constexpr std::uint64_t kIngressFlag = 1;

std::int64_t load_from(const PacketBuffer& buffer, std::uint64_t start, std::uint32_t offset,
                       Output target, std::uint32_t bytes) {
  if (start + offset + bytes > buffer.end) {
    std::fill_n(target.bytes, bytes, 0);
    return -EFAULT;
  }
  if (bytes != 0) std::memmove(target.bytes, pointer_to(start + offset), bytes);
  return 0;
}

std::int64_t load_bytes(Machine& machine, Context /*context*/, std::uint32_t offset, Output target,
                        std::uint32_t bytes) {
  return load_from(machine.buffer(), machine.buffer().data, offset, target, bytes);
}

// Counts from the link header (0) or the network header (1).
std::int64_t load_bytes_relative(Machine& machine, Context /*context*/, std::uint32_t offset,
                                 Output target, std::uint32_t bytes, std::uint32_t header) {
  const PacketBuffer& buffer = machine.buffer();
  const std::array<std::uint64_t, 3> starts{buffer.link_header, buffer.network_header,
                                            buffer.end + 1};
  return load_from(buffer, starts[std::min(header, 2U)], offset, target, bytes);
}

std::int64_t store_bytes(Machine& machine, Context /*context*/, std::uint32_t offset, Input source,
                         std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint64_t kRecomputeChecksum = 1;
  constexpr std::uint64_t kInvalidateHash = 2;
  if ((flags & ~(kRecomputeChecksum | kInvalidateHash)) != 0) return -EINVAL;
  std::uint8_t* target = machine.buffer().at(offset, bytes);
  if (target == nullptr) return -EFAULT;
  if (bytes != 0) std::memmove(target, source.bytes, bytes);
  if ((flags & kInvalidateHash) != 0) machine.skb().hash = 0;
  return 0;
}

// Our packets are always in one piece.
std::int64_t pull_data(Machine& machine, Context /*context*/, std::uint32_t bytes) {
  return bytes <= machine.buffer().size() ? 0 : -ENOMEM;
}

std::int64_t change_type(Machine& machine, Context /*context*/, std::uint32_t type) {
  if (type > PACKET_OTHERHOST) return -EINVAL;
  machine.skb().pkt_type = type;
  return 0;
}

std::int64_t set_hash(Machine& machine, Context /*context*/, std::uint32_t hash) {
  machine.skb().hash = hash;
  return 0;
}

std::int64_t clear_hash(Machine& machine, Context context) { return set_hash(machine, context, 0); }

// The key only matters to the tunnel device that would send the packet.
std::int64_t set_tunnel_key(Machine& /*machine*/, Context /*context*/, Input /*key*/,
                            std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint64_t kKnownFlags = 0x1f;
  constexpr auto kKeySizes = std::to_array<std::uint32_t>({22, 24, 28, 44});
  const bool known_size = std::ranges::find(kKeySizes, bytes) != kKeySizes.end();
  return known_size && (flags & ~kKnownFlags) == 0 ? 0 : -EINVAL;
}

std::uint64_t redirect(Machine& /*machine*/, std::uint32_t /*device*/, std::uint64_t flags) {
  return (flags & ~kIngressFlag) == 0 ? kRedirect : kShot;
}

std::uint64_t redirect_to_peer(Machine& /*machine*/, std::uint32_t /*device*/,
                               std::uint64_t flags) {
  return flags == 0 ? kRedirect : kShot;
}

std::uint64_t redirect_to_neighbour(Machine& /*machine*/, std::uint32_t /*device*/, Input /*hop*/,
                                    std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint32_t kNextHopBytes = 20;
  return flags == 0 && (bytes == 0 || bytes >= kNextHopBytes) ? kRedirect : kShot;
}

std::int64_t redirect_clone(Machine& /*machine*/, Context /*context*/, std::uint32_t device,
                            std::uint64_t flags) {
  return device != 0 && (flags & ~kIngressFlag) == 0 ? 0 : -EINVAL;
}

}  // namespace

std::int64_t load_from_packet(RunState& state, std::int32_t offset, std::uint32_t bytes) noexcept {
  // Classic BPF names the two headers by these offsets.
  constexpr std::int32_t kNetworkHeader = -0x10'0000;
  constexpr std::int32_t kLinkHeader = -0x20'0000;
  const PacketBuffer& buffer = static_cast<Machine&>(state).buffer();
  if (offset < kLinkHeader) return -1;
  std::uint64_t address = buffer.link_header + offset - kLinkHeader;
  if (offset >= kNetworkHeader) address = buffer.network_header + offset - kNetworkHeader;
  if (offset >= 0) address = buffer.data + offset;
  if (address + bytes > buffer.end) return -1;
  std::uint64_t value = 0;
  std::memcpy(&value, pointer_to(address), bytes);
  return static_cast<std::int64_t>(swap_bytes(value, bytes * 8));
}

std::vector<Helper> socket_buffer_helpers() {
  return {
      define<load_bytes>(helper_id("skb_load_bytes"), kForSocketBuffers),
      define<load_bytes_relative>(helper_id("skb_load_bytes_relative"), kForSocketBuffers),
      define<store_bytes>(helper_id("skb_store_bytes"), kForSocketBuffers),
      define<pull_data>(helper_id("skb_pull_data"), kForSocketBuffers),
      define<change_type>(helper_id("skb_change_type"), kForSocketBuffers),
      define<set_hash>(helper_id("set_hash"), kForSocketBuffers),
      define<clear_hash>(helper_id("set_hash_invalid"), kForSocketBuffers),
      define<set_tunnel_key>(helper_id("skb_set_tunnel_key"), kForSocketBuffers),
      define<redirect>(helper_id("redirect"), kForSocketBuffers),
      define<redirect_to_peer>(helper_id("redirect_peer"), kForSocketBuffers),
      define<redirect_to_neighbour>(helper_id("redirect_neigh"), kForSocketBuffers),
      define<redirect_clone>(helper_id("clone_redirect"), kForSocketBuffers),
  };
}

}  // namespace skep::runtime
