#include <algorithm>
#include <cstring>

#include "ukernel/effects.h"
#include "ukernel/helpers/define.h"
#include "ukernel/network/run.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kAborted = 0;
constexpr std::uint64_t kXdpRedirect = 4;

std::uint64_t front_limit(const PacketBuffer& buffer) {
  return buffer.origin() - kXdpHeadroomBytes;
}

[[gnu::flatten]] std::int64_t adjust_head(Thread& thread, Context /*context*/, std::int32_t delta) {
  PacketBuffer& buffer = thread.buffer();
  const auto meta = static_cast<std::int64_t>(buffer.meta) + delta;
  if (meta < static_cast<std::int64_t>(front_limit(buffer)) ||
      delta > static_cast<std::int64_t>(buffer.linear_size() - kEthernetHeaderBytes)) {
    return -EINVAL;
  }
  const std::uint64_t meta_bytes = buffer.data - buffer.meta;
  const std::uint64_t old_meta = std::exchange(buffer.meta, meta);
  buffer.data += delta;
  buffer.note_growth();
  thread.publish_packet_in(thread.xdp());
  if (meta_bytes != 0) [[unlikely]]
    std::memmove(pointer_to(meta), pointer_to(old_meta), meta_bytes);
  return 0;
}

// Only the last fragment grows, to the end of its page. Without fragments, the linear part does.
std::uint64_t tailroom(const PacketBuffer& buffer) {
  return buffer.paged_bytes == 0
             ? buffer.origin() + kXdpFrameBytes - buffer.end
             : round_up(buffer.paged_bytes, vm::kXdpFragmentBytes) - buffer.paged_bytes;
}

std::int64_t adjust_tail(Thread& thread, Context /*context*/, std::int32_t delta) {
  PacketBuffer& buffer = thread.buffer();
  // Linux negates this in 32 bits, and so finds nothing to cut.
  if (buffer.paged_bytes != 0 && delta == INT32_MIN) return 0;
  if (delta > static_cast<std::int64_t>(tailroom(buffer)) ||
      static_cast<std::int64_t>(buffer.size()) + delta < kEthernetHeaderBytes) {
    return -EINVAL;
  }
  const std::uint64_t tail = buffer.end + buffer.paged_bytes;
  if (delta > 0) std::memset(pointer_to(tail), 0, delta);
  if (buffer.paged_bytes == 0 || tail + delta < buffer.end) buffer.end = tail + delta;
  buffer.paged_bytes = tail + delta - buffer.end;
  thread.publish_packet();
  return 0;
}

std::int64_t adjust_meta(Thread& thread, Context /*context*/, std::int32_t delta) {
  PacketBuffer& buffer = thread.buffer();
  const std::uint64_t meta = buffer.meta + delta;
  if (meta < front_limit(buffer) || meta > buffer.data) return -EINVAL;
  if ((buffer.data - meta) % 4 != 0 || buffer.data - meta > 0xff) return -EACCES;
  buffer.meta = meta;
  thread.publish_packet();
  return 0;
}

std::uint64_t buffer_length(Thread& thread, Context /*context*/) { return thread.buffer().size(); }

template <typename Memory>
std::int64_t copy_bytes(Thread& thread, Context /*context*/, std::uint32_t offset, Memory memory,
                        std::uint32_t bytes) {
  if (offset > 0xffff || bytes > 0xffff) return -EFAULT;
  std::uint8_t* packet = thread.buffer().at(offset, bytes);
  if (packet == nullptr) return -EINVAL;
  constexpr bool kLoads = std::is_same_v<Memory, Output>;
  if (bytes != 0)
    std::memmove(kLoads ? memory.bytes : packet, kLoads ? packet : memory.bytes, bytes);
  return 0;
}

// Makes this much linear. The frame moves towards its front if its page has no room after it.
std::int64_t pull_frame(Thread& thread, Context /*context*/, std::uint32_t bytes) {
  PacketBuffer& buffer = thread.buffer();
  if (thread.context_kind() != ContextKind::kXdp || bytes > buffer.size()) return -EINVAL;
  const std::uint64_t limit = buffer.origin() + kXdpFrameBytes;
  const std::uint64_t shift = std::max(buffer.data + bytes, limit) - limit;
  if (shift > buffer.meta - front_limit(buffer)) return -EINVAL;
  if (shift != 0) {
    thread.charge(static_cast<std::int64_t>(buffer.size() / 8));
    std::memmove(pointer_to(buffer.meta - shift), pointer_to(buffer.meta),
                 buffer.data + buffer.size() - buffer.meta);
    for (std::uint64_t* address : {&buffer.meta, &buffer.data, &buffer.end}) *address -= shift;
  }
  buffer.pull(bytes);
  thread.publish_packet();
  return 0;
}

std::uint64_t redirect_frame(Thread& thread, std::uint32_t device, std::uint64_t flags) {
  if (flags != 0) return kAborted;
  redirect_of(thread) = {device == 0 ? std::string_view() : effect::kRedirect, device};
  return kXdpRedirect;
}

// Only a test looks at them, and a map may be long, so this stops after its first keys.
void list_devices(Thread& thread, UserMap& map, std::uint32_t spared) {
  std::vector<std::uint32_t>& devices = network_run(thread).broadcast;
  devices.clear();
  if (!thread.world().is_simulated) return;
  std::array<std::uint8_t, 4> key{};
  std::size_t keys_left = 1024;
  for (int end = map.key_after(nullptr, key.data()); end == 0 && keys_left-- != 0;
       end = map.key_after(key.data(), key.data())) {
    const std::uint64_t value = map.find(key.data(), thread.cpu);
    if (value != 0 && index_in(pointer_to(value)) != spared)
      devices.push_back(index_in(pointer_to(value)));
  }
}

// The low bits of the flags are the verdict for a key that is not there.
std::uint64_t redirect_by_map(Thread& thread, AnyMap map, std::uint64_t key, std::uint64_t flags) {
  constexpr std::uint64_t kFallbackMask = 3;
  constexpr std::uint64_t kBroadcast = 8;
  constexpr std::uint64_t kExcludeIngress = 16;
  const MapType type = map->spec().type;
  const bool holds_devices = type == MapType::kDevmap || type == MapType::kDevmapHash;
  const std::uint64_t known = kFallbackMask | (holds_devices ? kBroadcast | kExcludeIngress : 0);
  if ((flags & ~known) != 0) return kAborted;
  Redirect& redirect = redirect_of(thread) = {};
  if ((flags & kBroadcast) != 0) {
    list_devices(thread, *map.map,
                 (flags & kExcludeIngress) != 0 ? thread.xdp().ingress_ifindex : 0);
    redirect = {.effect = effect::kRedirect, .is_broadcast = true};
    return kXdpRedirect;
  }
  const std::uint64_t value = map->find(bytes_of(key).data(), thread.cpu);
  if (value == 0) return flags & kFallbackMask;
  if (holds_devices) {
    redirect = {effect::kRedirect, read_unaligned<std::uint32_t>(pointer_to(value))};
  } else {
    redirect = {type == MapType::kCpumap ? effect::kCpu : effect::kXsk,
                static_cast<std::uint32_t>(key)};
  }
  return kXdpRedirect;
}

}  // namespace

std::vector<Helper> xdp_helpers() {
  constexpr HelperTraits kAdjusts{.only_for = ContextKind::kXdp, .steps = 100};
  Helper pull_data = kfunc<pull_frame>("bpf_xdp_pull_data");
  pull_data.flags = helper_flag::kChangesPktData;
  return {
      pull_data,
      implement<helper_id("xdp_adjust_head"), adjust_head>(kAdjusts),
      implement<helper_id("xdp_adjust_tail"), adjust_tail>(kAdjusts),
      implement<helper_id("xdp_adjust_meta"), adjust_meta>(kAdjusts),
      implement<helper_id("xdp_get_buff_len"), buffer_length>(kForXdp),
      implement<helper_id("xdp_load_bytes"), copy_bytes<Output>>(kForXdp),
      implement<helper_id("xdp_store_bytes"), copy_bytes<Input>>(kForXdp),
      implement<helper_id("redirect"), redirect_frame>(kForXdp),
      implement<helper_id("redirect_map"), redirect_by_map>(kForXdp),
  };
}

}  // namespace skep::ukernel
