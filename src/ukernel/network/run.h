#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ukernel/network/sockets.h"
#include "ukernel/thread.h"

namespace skep::ukernel {

// Memory of the kernel's that one run after another uses.
class KernelBuffer : Pinned {
 public:
  explicit KernelBuffer(World& world) : world_(world) {}
  ~KernelBuffer();

  // Holds these bytes from now on, and then at least `spare` zeroes. Returns their address.
  std::uint64_t assign(ByteView bytes, std::uint64_t spare = 0);
  KernelObject assign_zeroed(std::string_view struct_name);

  std::uint64_t address() const { return address_; }
  MutableByteView bytes() const { return world_.objects.bytes_at(address_, size_); }

 private:
  void release();

  World& world_;
  std::uint64_t address_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t capacity_ = 0;
  std::uint64_t resets_ = 0;
};

// A packet's tunnel metadata, as it would be sent: `key.remote` is the outer destination.
struct Tunnel {
  TunnelKey key{};
  bool is_ipv6 = false;
  Bytes options;
};

// What a test says of how packets arrive.
struct Arrival {
  explicit Arrival(World& /*world*/) {}

  std::optional<Tunnel> tunnel;
  std::vector<XfrmState> transforms;
  std::map<std::string, Bytes, std::less<>> packets;  // By name, for tracers to be given.
};

// Where the packet goes, if the program's verdict agrees.
struct Redirect {
  std::string_view effect;
  std::int64_t target = 0;
  bool is_ingress = false;
  const Socket* socket = nullptr;
  bool is_broadcast = false;
};

// What the network keeps for the run that one thread is in.
class NetworkRun : Pinned {
 public:
  explicit NetworkRun(World& world)
      : data(world),
        kernel_context(world),
        kernel_packet(world),
        kernel_extra(world),
        world_(world) {}

  void begin() {
    redirect = {};
    sent_tunnel.reset();
    checksum_levels = 0;
    srh_bytes.reset();
    socket_ = selected = nullptr;
  }

  // The socket that the hook or the packet belongs to. It needs the world's mutex.
  Socket& socket(Thread& thread);

  Redirect redirect;
  std::vector<std::uint32_t> broadcast;  // The devices, if it is one.
  std::optional<Tunnel> sent_tunnel;
  std::uint32_t checksum_levels = 0;     // How many checksums a device has vouched for.
  Socket* selected = nullptr;            // What the program has steered the packet to.
  std::optional<std::size_t> srh_bytes;  // Of a segment routing header that has been resized.

  std::optional<bool> reads_socket;   // Whether the program loads skb->sk.
  Bytes frame;                        // As it was given, for a hook that sees only part of it.
  std::size_t hidden_bytes = 0;       // How much lies before that part.
  std::size_t first_piece_bytes = 0;  // Of a message.
  std::uint32_t option_room = 0;      // In the TCP header that is being written.

  KernelBuffer data;  // What the context's own pointers lead to.
  KernelBuffer kernel_context;
  KernelBuffer kernel_packet;
  KernelBuffer kernel_extra;

 private:
  World& world_;
  Socket* socket_ = nullptr;
  std::uint64_t resets_ = 0;
};

inline NetworkRun& network_run(Thread& thread) {
  if (thread.network == nullptr) [[unlikely]]
    thread.network = std::make_shared<NetworkRun>(thread.world());
  thread.has_acted = true;
  return *thread.network;
}

// No later run is affected by this, so it does not count as having acted.
inline Redirect& redirect_of(Thread& thread) {
  return (thread.network != nullptr ? *thread.network : network_run(thread)).redirect;
}

// These need the world's mutex.
inline Sockets& sockets_of(Thread& thread) { return thread.world().part<Sockets>(); }
inline Socket& own_socket(Thread& thread) { return network_run(thread).socket(thread); }

void record_redirect(Thread& thread, const Redirect& redirect);

// Records where the packet went, if the verdict lets it go there.
void record_steering(Thread& thread, std::uint32_t verdict);

// An effect that names a socket, or else gives its cookie.
void record_socket(Thread& thread, std::string_view effect, const Socket& socket);

// Memory for a context is never shorter than any of these structs.
template <typename Struct>
Struct& context_as(Thread& thread) {
  return *pointer_to<Struct>(thread.context);
}

}  // namespace skep::ukernel
