#pragma once

#include <cstdint>
#include <map>

#include "ukernel/network/flow.h"
#include "ukernel/world/kernel_objects.h"

namespace skep::ukernel {

// Linux's IPS_ flags.
namespace connection_status {
inline constexpr std::uint32_t kExpected = 1 << 0;
inline constexpr std::uint32_t kSeenReply = 1 << 1;
inline constexpr std::uint32_t kAssured = 1 << 2;
inline constexpr std::uint32_t kConfirmed = 1 << 3;
inline constexpr std::uint32_t kSourceNat = 1 << 4;
inline constexpr std::uint32_t kDestinationNat = 1 << 5;
inline constexpr std::uint32_t kSourceNatDone = 1 << 7;
inline constexpr std::uint32_t kDestinationNatDone = 1 << 8;
inline constexpr std::uint32_t kDying = 1 << 9;
inline constexpr std::uint32_t kFixedTimeout = 1 << 10;
}  // namespace connection_status

struct Connection {
  Flow original;
  Flow reply;
  std::uint16_t zone = 0;
  std::uint32_t status = 0;
  std::uint64_t timeout_ms = 0;  // How long it is to last; once confirmed, when it ends.
  std::uint32_t first_mark = 0;  // After that, programs write the one in its struct nf_conn.
  std::uint64_t address = 0;
  std::uint32_t references = 0;  // Those that programs hold.

  bool is_confirmed() const { return (status & connection_status::kConfirmed) != 0; }
};

// Netfilter's table of connections. Packets do not pass through it, so only tests and kfuncs add
// to it.
class Conntrack {
 public:
  explicit Conntrack(World& world) : world_(world) {}

  // With one reference, and not yet in the table.
  Connection& make(const Connection& connection);

  // False if either of its directions is there already.
  bool insert(Connection& connection);

  // By either direction.
  Connection* find(const Flow& flow, std::uint16_t zone);
  Connection* find_at(std::uint64_t address);
  void release(Connection& connection);

  void set_timeout(Connection& connection, std::uint64_t from_now_ms);

  // Makes its struct nf_conn show what has changed.
  void publish(const Connection& connection);

 private:
  std::uint64_t now_ms() const;
  void remove_if_expired(Connection& connection);

  World& world_;
  std::map<std::uint64_t, Connection> connections_;  // By address.
  std::map<std::pair<std::uint16_t, Flow>, Connection*> table_;
  std::uint64_t bytes_ = 0;
  std::uint64_t swept_to_ = 0;
};

}  // namespace skep::ukernel
