#include "ukernel/network/conntrack.h"
#include "ukernel/network/helpers.h"

namespace skep::ukernel {
namespace {

using namespace connection_status;

// struct bpf_ct_opts, which used to end before `zone_direction`.
struct ConntrackOptions {
  std::int32_t namespace_id;
  std::int32_t error;
  std::uint8_t protocol;
  std::uint8_t direction;
  std::uint16_t zone;
  std::uint8_t zone_direction;
  std::array<std::uint8_t, 3> reserved;
};

Conntrack& conntrack_of(Thread& thread) { return thread.world().part<Conntrack>(); }

Connection& held_connection(Thread& thread, KernelPointer pointer) {
  Connection* found = conntrack_of(thread).find_at(pointer.address);
  if (found == nullptr || found->references == 0)
    refuse("this is not a connection that the program still holds");
  return *found;
}

int check_request(const ConntrackOptions& options, std::uint32_t bytes, bool has_tuple) {
  const bool is_whole = bytes == sizeof options && all_zero(options.reserved);
  const bool is_older = bytes == offsetof(ConntrackOptions, zone_direction) && options.zone == 0;
  if ((!is_whole && !is_older) || options.namespace_id < -1) return -EINVAL;
  if (options.protocol != IPPROTO_TCP && options.protocol != IPPROTO_UDP) return -EPROTO;
  if (!has_tuple) return -EAFNOSUPPORT;
  return options.namespace_id >= 0 ? -ENONET : 0;
}

template <bool kMakes>
KernelPointer get_connection(Thread& thread, Context /*context*/, Input tuple,
                             std::uint32_t tuple_bytes, Output given, std::uint32_t bytes) {
  constexpr std::uint64_t kFirstTimeoutMs = 10'000;
  ConntrackOptions options{};
  const std::size_t shared = std::min<std::size_t>(bytes, sizeof options);
  std::copy_n(given.bytes, shared, mutable_bytes_of(options).begin());
  const std::optional<Flow> flow = read_tuple(options.protocol, {tuple.bytes, tuple_bytes});
  const int error = check_request(options, bytes, flow.has_value());
  Connection* found = nullptr;
  if (error == 0 && flow && kMakes) {
    found = &conntrack_of(thread).make({.original = *flow,
                                        .reply = flow->reversed(),
                                        .zone = options.zone,
                                        .timeout_ms = kFirstTimeoutMs});
  } else if (error == 0 && flow) {
    found = conntrack_of(thread).find(*flow, options.zone);
    if (found != nullptr) ++found->references;
    if (found != nullptr) options.direction = found->original == *flow ? 0 : 1;
  }
  if (found == nullptr) options.error = error != 0 ? error : -ENOENT;
  std::copy_n(bytes_of(options).begin(), shared, given.bytes);
  return {found == nullptr ? 0 : found->address};
}

KernelPointer insert_connection(Thread& thread, KernelPointer pointer) {
  Connection& connection = held_connection(thread, pointer);
  if (connection.is_confirmed()) refuse("this connection has been inserted already");
  if (conntrack_of(thread).insert(connection)) return pointer;
  conntrack_of(thread).release(connection);
  return {};
}

std::int64_t release_connection(Thread& thread, KernelPointer pointer) {
  conntrack_of(thread).release(held_connection(thread, pointer));
  return 0;
}

std::int64_t change_timeout(Thread& thread, KernelPointer pointer, std::uint32_t ms) {
  Connection& connection = held_connection(thread, pointer);
  if (connection.is_confirmed() && (connection.status & kFixedTimeout) != 0) return -EPERM;
  conntrack_of(thread).set_timeout(connection, std::min<std::uint32_t>(ms, INT32_MAX));
  return 0;
}

// Flags can only be added, and those that the kernel manages are ignored.
std::int64_t change_status(Thread& thread, KernelPointer pointer, std::uint32_t status) {
  constexpr std::uint32_t kHelped = 1 << 13;
  constexpr std::uint32_t kOffloadedToHardware = 1 << 15;
  constexpr std::uint32_t kSettable =
      kSeenReply | kAssured | kFixedTimeout | kHelped | kOffloadedToHardware | 0xffff'0000;
  Connection& connection = held_connection(thread, pointer);
  const std::uint32_t changed = connection.status ^ status;
  if ((changed & (kExpected | kConfirmed | kDying)) != 0 ||
      (changed & connection.status & (kSeenReply | kAssured)) != 0)
    return -EBUSY;
  connection.status |= status & kSettable;
  conntrack_of(thread).publish(connection);
  return 0;
}

// Answers will come from the new destination, or to the new source.
std::int64_t translate_connection(Thread& thread, KernelPointer pointer, Address place,
                                  std::int32_t port, std::uint32_t which) {
  Connection& connection = held_connection(thread, pointer);
  const std::uint8_t* address = reach_if_needed(thread, place, sizeof(Ipv6Words), Access::kRead);
  const bool is_source = which == 0;
  const std::uint32_t done = is_source ? kSourceNatDone : kDestinationNatDone;
  if (address == nullptr || which > 1 || (connection.status & done) != 0) return -ENOMEM;
  if (connection.is_confirmed()) return 0;
  Endpoint& end = is_source ? connection.reply.destination : connection.reply.source;
  const Endpoint translated{IpAddress({address, end.address.bytes().size()}),
                            port > 0 ? static_cast<std::uint16_t>(port) : end.port};
  if (translated != end) connection.status |= is_source ? kSourceNat : kDestinationNat;
  connection.status |= done;
  end = translated;
  conntrack_of(thread).publish(connection);
  return 0;
}

}  // namespace

std::vector<Helper> conntrack_kfuncs() {
  return {
      kfunc<get_connection<false>, kInWorld>("bpf_xdp_ct_lookup"),
      kfunc<get_connection<false>, kInWorld>("bpf_skb_ct_lookup"),
      kfunc<get_connection<true>, kInWorld>("bpf_xdp_ct_alloc"),
      kfunc<get_connection<true>, kInWorld>("bpf_skb_ct_alloc"),
      kfunc<insert_connection, kInWorld>("bpf_ct_insert_entry"),
      kfunc<release_connection, kInWorld>("bpf_ct_release"),
      kfunc<change_timeout, kInWorld>("bpf_ct_set_timeout"),
      kfunc<change_timeout, kInWorld>("bpf_ct_change_timeout"),
      kfunc<change_status, kInWorld>("bpf_ct_set_status"),
      kfunc<change_status, kInWorld>("bpf_ct_change_status"),
      kfunc<translate_connection, kInWorld>("bpf_ct_set_nat_info"),
  };
}

}  // namespace skep::ukernel
