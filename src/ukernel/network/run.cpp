#include "ukernel/network/run.h"

#include <algorithm>
#include <bit>

#include "ukernel/effects.h"
#include "ukernel/network/hook_contexts.h"

namespace skep::ukernel {

KernelBuffer::~KernelBuffer() {
  if (capacity_ == 0) return;
  const std::scoped_lock lock(world_.mutex);
  release();
}

void KernelBuffer::release() {
  if (capacity_ != 0 && resets_ == world_.resets()) world_.objects.free(address_, capacity_);
  capacity_ = 0;
}

std::uint64_t KernelBuffer::assign(ByteView bytes, std::uint64_t spare) {
  const std::uint64_t needed = std::max<std::uint64_t>(bytes.size() + spare, 1);
  if (needed > capacity_ || resets_ != world_.resets()) {
    release();
    address_ = world_.objects.allocate(std::bit_ceil(needed));
    capacity_ = std::bit_ceil(needed);
    resets_ = world_.resets();
  }
  size_ = bytes.size();
  const MutableByteView place = world_.objects.bytes_at(address_, needed);
  if (!bytes.empty()) std::memmove(place.data(), bytes.data(), bytes.size());
  std::ranges::fill(place.subspan(size_), 0);
  return address_;
}

KernelObject KernelBuffer::assign_zeroed(std::string_view struct_name) {
  const std::optional<btf::Type> type = world_.objects.find_type(struct_name);
  return {world_, assign({}, type ? type->size_bytes() : 0), type};
}

Socket& NetworkRun::socket(Thread& thread) {
  if (socket_ != nullptr && resets_ == world_.resets()) return *socket_;
  auto& sockets = world_.part<Sockets>();
  resets_ = world_.resets();
  socket_ = sockets.chosen != nullptr ? sockets.chosen : &sockets.stand_in(thread.cpu);
  if (socket_->is_made_up) shape_stand_in(thread, *socket_);
  sockets.publish(*socket_);
  return *socket_;
}

void record_redirect(Thread& thread, const Redirect& redirect) {
  if (redirect.is_broadcast) {
    for (const std::uint32_t device : network_run(thread).broadcast)
      thread.record(redirect.effect, device);
    return;
  }
  if (redirect.socket != nullptr) {
    record_socket(thread, redirect.effect, *redirect.socket);
  } else {
    thread.record(redirect.effect, redirect.target);
  }
  if (thread.context_kind() != ContextKind::kXdp)
    thread.record(effect::kDirection, 0, redirect.is_ingress ? "ingress" : "egress");
}

void record_steering(Thread& thread, std::uint32_t verdict) {
  const NetworkRun& run = network_run(thread);
  constexpr std::uint32_t kSkPass = 1;
  constexpr std::uint32_t kXdpRedirect = 4;
  constexpr std::uint32_t kSkbRedirect = 7;
  std::uint32_t redirects =
      thread.context_kind() == ContextKind::kXdp ? kXdpRedirect : kSkbRedirect;
  if (run.redirect.socket != nullptr) redirects = kSkPass;
  if (!run.redirect.effect.empty() && verdict == redirects) record_redirect(thread, run.redirect);
  if (run.selected != nullptr && !drops_packet(thread.type(), verdict))
    record_socket(thread, effect::kSocket, *run.selected);
}

void record_socket(Thread& thread, std::string_view effect, const Socket& socket) {
  thread.record(effect, static_cast<std::int64_t>(socket.cookie), socket.name);
}

}  // namespace skep::ukernel
