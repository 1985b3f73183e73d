// Helpers for SYN cookies and for TCP's header options.
//
// A cookie lets a server forget a SYN (RFC 4987). It is the client's sequence number, plus the
// minute in its top byte, plus two hashes of the addresses, the second of which hides a choice of
// segment size. It is good for the rest of that minute and all of the next. Our hashes have no
// secret, so that a test sees the same cookie on every run.

#include <algorithm>

#include "ukernel/effects.h"
#include "ukernel/ethernet.h"
#include "ukernel/network/helpers.h"
#include "ukernel/network/socket_options.h"
#include "vm/hashing.h"

namespace skep::ukernel {
namespace {

class CookieJar {
 public:
  // The headers must be whole.
  CookieJar(Thread& thread, bool is_ipv4, const std::uint8_t* ip, const std::uint8_t* tcp)
      : sizes_(is_ipv4 ? kIpv4Sizes : kIpv6Sizes),
        identity_(to_bytes(is_ipv4 ? ByteView(ip + 12, 8) : ByteView(ip + 8, 32))),
        sequence_(ntohl(read_unaligned<std::uint32_t>(tcp + 4))),
        acknowledged_(ntohl(read_unaligned<std::uint32_t>(tcp + 8))),
        minute_(thread.world().now_ns() / 60'000'000'000) {
    append(identity_, {tcp, 4});
  }

  // With the segment size above it.
  std::int64_t make(ByteView header) const {
    const ByteView option = find_tcp_option(header, TCPOPT_MAXSEG).bytes;
    const std::uint16_t asked = option.size() == 4 ? (option[2] << 8) | option[3] : 0;
    std::uint32_t choice = sizes_.size() - 1;
    while (choice != 0 && sizes_.at(choice) > asked) --choice;
    const std::uint32_t cookie =
        hash(0) + sequence_ + (minute_ << 24) + ((hash(minute_ + 1) + choice) & low_bits(24));
    return (std::int64_t{sizes_.at(choice)} << 32) | cookie;
  }

  // In the client's answer, both numbers have gone up by one.
  bool is_answered() const {
    const std::uint32_t rest = (acknowledged_ - 1) - hash(0) - (sequence_ - 1);
    const std::uint32_t age = (minute_ - (rest >> 24)) & low_bits(8);
    return age < 2 && ((rest - hash(minute_ - age + 1)) & low_bits(24)) < sizes_.size();
  }

 private:
  using Sizes = std::array<std::uint16_t, 4>;
  static constexpr Sizes kIpv4Sizes{536, 1300, 1440, 1460};
  static constexpr Sizes kIpv6Sizes{1220, 1420, 1440, 8940};

  std::uint32_t hash(std::uint32_t salt) const {
    return vm::hash_bytes(identity_.data(), identity_.size(), vm::kGoldenRatio + salt) >> 32;
  }

  Sizes sizes_;
  Bytes identity_;
  std::uint32_t sequence_;
  std::uint32_t acknowledged_;
  std::uint32_t minute_;
};

bool is_whole_header(Input tcp, std::uint32_t bytes) {
  return bytes >= kTcpHeaderBytes && bytes == (tcp.bytes[12] >> 4) * 4U;
}

template <std::uint32_t kIpBytes>
std::int64_t make_raw_cookie(Thread& thread, Address ip, Input tcp, std::uint32_t bytes) {
  const std::uint8_t* header = reach_if_needed(thread, ip, kIpBytes, Access::kRead);
  if (header == nullptr || !is_whole_header(tcp, bytes)) return -EINVAL;
  return CookieJar(thread, kIpBytes == kIpv4HeaderBytes, header, tcp.bytes)
      .make({tcp.bytes, bytes});
}

template <std::uint32_t kIpBytes>
std::int64_t check_raw_cookie(Thread& thread, Address ip, Address tcp) {
  const std::uint8_t* outer = reach_if_needed(thread, ip, kIpBytes, Access::kRead);
  const std::uint8_t* inner = reach_if_needed(thread, tcp, kTcpHeaderBytes, Access::kRead);
  if (outer == nullptr || inner == nullptr) return -EINVAL;
  return CookieJar(thread, kIpBytes == kIpv4HeaderBytes, outer, inner).is_answered() ? 0 : -EACCES;
}

const Socket* listener_at(Thread& thread, KernelPointer pointer) {
  const Socket* socket = socket_at(thread, pointer);
  return socket != nullptr && socket->is_tcp() && socket->state == TCP_LISTEN ? socket : nullptr;
}

int check_ip_header(const Socket& listener, Input ip, std::uint32_t bytes) {
  if (bytes < kIpv4HeaderBytes) return -EINVAL;
  if (ip.bytes[0] >> 4 == 4) return listener.takes_ipv4() ? 0 : -EINVAL;
  if (ip.bytes[0] >> 4 != 6) return -EPROTONOSUPPORT;
  return bytes >= kIpv6HeaderBytes && listener.family == AF_INET6 ? 0 : -EINVAL;
}

std::int64_t make_cookie(Thread& thread, KernelPointer pointer, Input ip, std::uint32_t ip_bytes,
                         Input tcp, std::uint32_t tcp_bytes) {
  const Socket* listener = listener_at(thread, pointer);
  if (listener == nullptr || !is_whole_header(tcp, tcp_bytes) ||
      (tcp.bytes[13] & (TH_SYN | TH_ACK | TH_FIN | TH_RST)) != TH_SYN)
    return -EINVAL;
  if (const int error = check_ip_header(*listener, ip, ip_bytes)) return error;
  return CookieJar(thread, ip.bytes[0] >> 4 == 4, ip.bytes, tcp.bytes).make({tcp.bytes, tcp_bytes});
}

std::int64_t check_cookie(Thread& thread, KernelPointer pointer, Input ip, std::uint32_t ip_bytes,
                          Input tcp, std::uint32_t tcp_bytes) {
  const Socket* listener = listener_at(thread, pointer);
  if (listener == nullptr || tcp_bytes < kTcpHeaderBytes) return -EINVAL;
  if ((tcp.bytes[13] & (TH_SYN | TH_ACK | TH_RST)) != TH_ACK) return -ENOENT;
  if (const int error = check_ip_header(*listener, ip, ip_bytes)) return error;
  return CookieJar(thread, ip.bytes[0] >> 4 == 4, ip.bytes, tcp.bytes).is_answered() ? 0 : -ENOENT;
}

std::uint32_t op_of(Thread& thread) {
  require_type(thread, ProgramType::kSockOps);
  return context_as<SockOpsContext>(thread).op;
}

// Returns the flags that it does not know.
std::int64_t set_callback_flags(Thread& thread, Context /*context*/, std::int32_t flags) {
  require_type(thread, ProgramType::kSockOps);
  Socket& socket = own_socket(thread);
  if (!socket.is_full()) return -EINVAL;
  socket.options[{IPPROTO_TCP, kSockOpsFlagsOption}] = flags & kAllSockOpsFlags;
  context_as<SockOpsContext>(thread).cb_flags = flags & kAllSockOpsFlags;
  return flags & ~kAllSockOpsFlags;
}

// Experiments share two kinds, and are told apart by their first bytes (RFC 6994).
bool is_experimental(std::uint8_t kind) { return kind == 253 || kind == 254; }

std::int64_t load_header_option(Thread& thread, Context /*context*/, Output sought,
                                std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint64_t kFromSyn = 1;
  const std::uint32_t op = op_of(thread);
  if (bytes < 2 || flags > kFromSyn) return -EINVAL;
  ByteView header = network_run(thread).data.bytes();
  if (flags == kFromSyn) {
    const std::optional<Dissection> syn = dissect_frame(own_socket(thread).saved_syn);
    if (!syn) return -ENOENT;
    header = syn->transport.first(syn->transport_header_bytes);
  } else if (header.empty() || op == sock_op::kSizeOptions) {
    return -EPERM;
  }
  const std::uint8_t kind = sought.bytes[0];
  const std::uint8_t length = sought.bytes[1];
  if (length > bytes || kind <= TCPOPT_NOP ||
      (is_experimental(kind) ? length != 4 && length != 6 : length != 0))
    return -EINVAL;
  const auto [option, error] =
      find_tcp_option(header, kind, {sought.bytes + 2, length == 0 ? 0U : length - 2U});
  if (error != 0) return error == -ENOSPC ? -ENOMSG : error;
  std::memmove(sought.bytes, option.data(), std::min<std::size_t>(option.size(), bytes));
  return option.size() > bytes ? -ENOSPC : std::ssize(option);
}

std::int64_t store_header_option(Thread& thread, Context /*context*/, Input given,
                                 std::uint32_t bytes, std::uint64_t flags) {
  NetworkRun& run = network_run(thread);
  if (op_of(thread) != sock_op::kWriteOptions || run.data.bytes().empty()) return -EPERM;
  if (bytes < 2 || flags != 0) return -EINVAL;
  const std::uint8_t kind = given.bytes[0];
  const std::uint8_t length = given.bytes[1];
  if (length > bytes || kind <= TCPOPT_NOP || (is_experimental(kind) && length < 4)) return -EINVAL;
  if (length > run.option_room) return -ENOSPC;
  Bytes header = to_bytes(run.data.bytes());
  const int error =
      find_tcp_option(header, kind, {given.bytes + 2, is_experimental(kind) ? 2U : 0U}).error;
  if (error != -ENOMSG) return error == 0 ? -EEXIST : error;
  run.option_room -= length;
  append(header, {given.bytes, length});
  context_as<SockOpsContext>(thread).skb_data_end = run.data.assign(header) + header.size();
  thread.record(effect::kTcpOption, 0, to_hex({given.bytes, length}));
  return 0;
}

std::int64_t reserve_header_option(Thread& thread, Context /*context*/, std::uint32_t bytes,
                                   std::uint64_t flags) {
  NetworkRun& run = network_run(thread);
  if (op_of(thread) != sock_op::kSizeOptions) return -EPERM;
  if (bytes < 2 || flags != 0) return -EINVAL;
  if (bytes > run.option_room) return -ENOSPC;
  run.option_room -= bytes;
  std::optional<std::uint32_t>& reserved = own_socket(thread).reserved_option_bytes;
  reserved = reserved.value_or(0) + bytes;
  thread.record(effect::kReserve, bytes);
  return 0;
}

std::int64_t send_ack(Thread& thread, KernelPointer pointer, std::uint32_t next_expected) {
  if (socket_at(thread, pointer) == nullptr) return -EINVAL;
  thread.record(effect::kAck, next_expected);
  return 0;
}

}  // namespace

std::vector<Helper> tcp_helpers() {
  constexpr HelperTraits kHashes{.may_fault = true, .steps = 100};
  return {
      implement<helper_id("tcp_raw_gen_syncookie_ipv4"), make_raw_cookie<kIpv4HeaderBytes>>(
          kHashes),
      implement<helper_id("tcp_raw_gen_syncookie_ipv6"), make_raw_cookie<kIpv6HeaderBytes>>(
          kHashes),
      implement<helper_id("tcp_raw_check_syncookie_ipv4"), check_raw_cookie<kIpv4HeaderBytes>>(
          kHashes),
      implement<helper_id("tcp_raw_check_syncookie_ipv6"), check_raw_cookie<kIpv6HeaderBytes>>(
          kHashes),
      implement<helper_id("tcp_gen_syncookie"), make_cookie, kInWorld>(),
      implement<helper_id("tcp_check_syncookie"), check_cookie, kInWorld>(),
      implement<helper_id("sock_ops_cb_flags_set"), set_callback_flags, kInWorld>(kForSocketHooks),
      implement<helper_id("load_hdr_opt"), load_header_option, kInWorld>(kForSocketHooks),
      implement<helper_id("store_hdr_opt"), store_header_option, kInWorld>(kForSocketHooks),
      implement<helper_id("reserve_hdr_opt"), reserve_header_option, kInWorld>(kForSocketHooks),
      implement<helper_id("tcp_send_ack"), send_ack, kInWorld>(),
  };
}

}  // namespace skep::ukernel
