// Helpers that read and write a socket buffer, or say where it goes. Nothing is really sent.

#include <linux/if_packet.h>

#include <algorithm>
#include <cstring>

#include "ukernel/effects.h"
#include "ukernel/helpers/define.h"
#include "ukernel/helpers/writable.h"
#include "ukernel/network/helpers.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kShot = 2;
constexpr std::uint64_t kRedirect = 7;
constexpr std::uint64_t kIngressFlag = 1;
constexpr std::uint64_t kEgressFlag = 2;

// A null source is not in the packet.
std::int64_t load_from(const std::uint8_t* source, Output target, std::uint32_t bytes) {
  if (source == nullptr) {
    std::fill_n(target.bytes, bytes, 0);
    return -EFAULT;
  }
  if (bytes != 0) std::memmove(target.bytes, source, bytes);
  return 0;
}

std::int64_t load_bytes(Thread& thread, Context /*context*/, std::uint32_t offset, Output target,
                        std::uint32_t bytes) {
  return load_from(thread.buffer().at(offset, bytes), target, bytes);
}

// Counts from the link header (0) or the network header (1), and does not reach the fragments.
std::int64_t load_bytes_relative(Thread& thread, Context /*context*/, std::uint32_t offset,
                                 Output target, std::uint32_t bytes, std::uint32_t header) {
  const PacketBuffer& buffer = thread.buffer();
  const std::uint64_t first = (header == 0 ? buffer.link_header : buffer.network_header) + offset;
  const bool is_there = header <= 1 && offset <= 0xffff && first + bytes <= buffer.end;
  return load_from(is_there ? pointer_to(first) : nullptr, target, bytes);
}

std::int64_t store_bytes(Thread& thread, Context /*context*/, std::uint32_t offset, Input source,
                         std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint64_t kRecomputeChecksum = 1;
  constexpr std::uint64_t kInvalidateHash = 2;
  if ((flags & ~(kRecomputeChecksum | kInvalidateHash)) != 0) return -EINVAL;
  std::uint8_t* target = make_writable(thread, offset, bytes);
  if (target == nullptr) return -EFAULT;
  if (bytes != 0) std::memmove(target, source.bytes, bytes);
  if ((flags & kInvalidateHash) != 0) thread.skb().hash = 0;
  return 0;
}

std::int64_t pull_data(Thread& thread, Context /*context*/, std::uint32_t bytes) {
  return make_writable(thread, 0, bytes) != nullptr ? 0 : -ENOMEM;
}

std::int64_t change_type(Thread& thread, Context /*context*/, std::uint32_t type) {
  if (type > PACKET_OTHERHOST) return -EINVAL;
  thread.skb().pkt_type = type;
  return 0;
}

std::int64_t set_hash(Thread& thread, Context /*context*/, std::uint32_t hash) {
  thread.skb().hash = hash;
  return 0;
}

std::int64_t clear_hash(Thread& thread, Context context) { return set_hash(thread, context, 0); }

std::uint64_t redirect_to(Thread& thread, std::uint32_t device, bool is_ingress) {
  redirect_of(thread) = {device == 0 ? std::string_view() : effect::kRedirect, device, is_ingress};
  return kRedirect;
}

std::uint64_t redirect(Thread& thread, std::uint32_t device, std::uint64_t flags) {
  return (flags & ~kIngressFlag) == 0 ? redirect_to(thread, device, flags == kIngressFlag) : kShot;
}

std::uint64_t redirect_to_peer(Thread& thread, std::uint32_t device, std::uint64_t flags) {
  return (flags & ~kEgressFlag) == 0 ? redirect_to(thread, device, flags != kEgressFlag) : kShot;
}

// A next hop is a family and an address.
std::uint64_t redirect_to_neighbour(Thread& thread, std::uint32_t device, Input hop,
                                    std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint32_t kNextHopBytes = 20;
  if (flags != 0 || (bytes != 0 && bytes < kNextHopBytes)) return kShot;
  if (bytes != 0) {
    const std::size_t length = read_unaligned<std::uint32_t>(hop.bytes) == AF_INET ? 4 : 16;
    thread.record(effect::kNextHop, 0, IpAddress({hop.bytes + 4, length}).text());
  }
  return redirect_to(thread, device, false);
}

std::int64_t redirect_clone(Thread& thread, Context /*context*/, std::uint32_t device,
                            std::uint64_t flags) {
  const PacketBuffer& buffer = thread.buffer();
  if ((flags & ~kIngressFlag) != 0) return -EINVAL;
  if (thread.skb().gso_size != 0 && !buffer.has_gso_type) return -EBADMSG;
  if (device == 0) return -EINVAL;
  if (buffer.link_header >= buffer.network_header || buffer.size() == 0) return -ERANGE;
  constexpr std::int64_t kDroppedOnReceipt = 1;
  if (flags == kIngressFlag && buffer.size() < kEthernetHeaderBytes) return kDroppedOnReceipt;
  record_redirect(thread, {effect::kRedirect, device, flags == kIngressFlag});
  return 0;
}

}  // namespace

std::vector<Helper> socket_buffer_helpers() {
  return {
      implement<helper_id("skb_load_bytes"), load_bytes>(kForSocketBuffers),
      implement<helper_id("skb_load_bytes_relative"), load_bytes_relative>(kForSocketBuffers),
      implement<helper_id("skb_load_bytes"), load_bytes>(kForSocketHooks),
      implement<helper_id("skb_load_bytes_relative"), load_bytes_relative>(kForSocketHooks),
      implement<helper_id("skb_store_bytes"), store_bytes>(kForSocketBuffers),
      implement<helper_id("skb_pull_data"), pull_data>(kForSocketBuffers),
      implement<helper_id("skb_change_type"), change_type>(kForSocketBuffers),
      implement<helper_id("set_hash"), set_hash>(kForSocketBuffers),
      implement<helper_id("set_hash_invalid"), clear_hash>(kForSocketBuffers),
      implement<helper_id("redirect"), redirect>(kForSocketBuffers),
      implement<helper_id("redirect_peer"), redirect_to_peer>(kForSocketBuffers),
      implement<helper_id("redirect_neigh"), redirect_to_neighbour>(kForSocketBuffers),
      implement<helper_id("clone_redirect"), redirect_clone>(kForSocketBuffers),
  };
}

}  // namespace skep::ukernel
