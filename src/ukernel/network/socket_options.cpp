#include "ukernel/network/socket_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

namespace skep::ukernel {
namespace {

using enum SocketOption::Rule;

constexpr int kRehash = 74;
constexpr int kInitialWindow = 1001;
constexpr int kWindowClamp = 1002;
constexpr int kLongestAckDelay = 1003;
constexpr int kShortestTimeout = 1004;

// The defaults and limits are those of an untuned Linux.
constexpr auto kSocketOptions = std::to_array<SocketOption>({
    {"SO_REUSEADDR", SOL_SOCKET, SO_REUSEADDR, kFlag},
    {"SO_SNDBUF", SOL_SOCKET, SO_SNDBUF, kBuffer, 16384, 4608, 4 << 20},
    {"SO_RCVBUF", SOL_SOCKET, SO_RCVBUF, kBuffer, 131072, 2304, 4 << 20},
    {"SO_KEEPALIVE", SOL_SOCKET, SO_KEEPALIVE, kFlag},
    {"SO_PRIORITY", SOL_SOCKET, SO_PRIORITY},
    {"SO_REUSEPORT", SOL_SOCKET, SO_REUSEPORT, kFlag},
    {"SO_RCVLOWAT", SOL_SOCKET, SO_RCVLOWAT, kAtLeast, 1, 1},
    {"SO_MARK", SOL_SOCKET, SO_MARK},
    {"SO_MAX_PACING_RATE", SOL_SOCKET, SO_MAX_PACING_RATE, kRange, -1},
    {"SO_BINDTOIFINDEX", SOL_SOCKET, SO_BINDTOIFINDEX, kRange, 0, 0},
    {"SO_TXREHASH", SOL_SOCKET, kRehash, kRange, 1, -1, 1},
    {"SK_BPF_CB_FLAGS", SOL_SOCKET, 1009, kRange, 0, 0, 1},
    {"IP_TOS", IPPROTO_IP, IP_TOS, kByte},
    {"IPV6_TCLASS", IPPROTO_IPV6, IPV6_TCLASS, kRange, 0, -1, 255},
    {"IPV6_AUTOFLOWLABEL", IPPROTO_IPV6, 70, kFlag, 1},
    {"TCP_NODELAY", IPPROTO_TCP, TCP_NODELAY, kFlag},
    {"TCP_MAXSEG", IPPROTO_TCP, TCP_MAXSEG, kRange, 536, 88, 32767},
    {"TCP_KEEPIDLE", IPPROTO_TCP, TCP_KEEPIDLE, kRange, 7200, 1, 32767},
    {"TCP_KEEPINTVL", IPPROTO_TCP, TCP_KEEPINTVL, kRange, 75, 1, 32767},
    {"TCP_KEEPCNT", IPPROTO_TCP, TCP_KEEPCNT, kRange, 9, 1, 127},
    {"TCP_SYNCNT", IPPROTO_TCP, TCP_SYNCNT, kRange, 6, 1, 127},
    {"TCP_WINDOW_CLAMP", IPPROTO_TCP, TCP_WINDOW_CLAMP, kAtLeast, 0, 1152},
    {"TCP_THIN_LINEAR_TIMEOUTS", IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, kRange, 0, 0, 1},
    {"TCP_USER_TIMEOUT", IPPROTO_TCP, TCP_USER_TIMEOUT, kRange, 0, 0},
    {"TCP_NOTSENT_LOWAT", IPPROTO_TCP, TCP_NOTSENT_LOWAT},
    {"TCP_SAVE_SYN", IPPROTO_TCP, TCP_SAVE_SYN, kRange, 0, 0, 2},
    {"TCP_RTO_MAX_MS", IPPROTO_TCP, 44, kRange, 120'000, 1000, 120'000},
    {"TCP_BPF_IW", IPPROTO_TCP, kInitialWindow, kRange, 0, 1},
    {"TCP_BPF_SNDCWND_CLAMP", IPPROTO_TCP, kWindowClamp, kRange, 0, 1},
    {"TCP_BPF_DELACK_MAX", IPPROTO_TCP, kLongestAckDelay, kRange, 200'000, 1001, 200'000},
    {"TCP_BPF_RTO_MIN", IPPROTO_TCP, kShortestTimeout, kRange, 200'000, 1001, 200'000},
    {"TCP_BPF_SOCK_OPS_CB_FLAGS", IPPROTO_TCP, kSockOpsFlagsOption, kRange, 0, 0, kAllSockOpsFlags},
});

bool has_level(const Socket& socket, int level) {
  if (!socket.is_full()) return false;
  if (level == IPPROTO_IP) return socket.family == AF_INET;
  if (level == IPPROTO_IPV6) return socket.family == AF_INET6;
  return level == SOL_SOCKET || (level == IPPROTO_TCP && socket.protocol == IPPROTO_TCP);
}

std::optional<std::int32_t> admit(const SocketOption& option, std::int32_t value) {
  switch (option.rule) {
    case kFlag: return value != 0 ? 1 : 0;
    case kByte: return value & 0xff;
    case kAtLeast: return std::max(value, option.least);
    case kBuffer:
      return std::max(2 * (value < 0 ? option.most : std::min(value, option.most)), option.least);
    case kRange: break;
  }
  return value >= option.least && value <= option.most ? std::optional(value) : std::nullopt;
}

int set_congestion_control(Socket& socket, ByteView value, std::string& shown) {
  constexpr std::size_t kLongestName = 15;
  if (value.size() < 2) return -EINVAL;
  const std::string_view name = as_c_string(value).substr(0, kLongestName);
  if (name.empty()) return -ENOENT;
  socket.congestion_control = name;
  shown = fmt::format("TCP_CONGESTION {}", name);
  return 0;
}

}  // namespace

const SocketOption* find_socket_option(int level, int number) {
  const auto* found = std::ranges::find_if(kSocketOptions, [&](const SocketOption& option) {
    return option.level == level && option.number == number;
  });
  return found == kSocketOptions.end() ? nullptr : found;
}

const SocketOption* find_socket_option(std::string_view name) {
  const auto* found = std::ranges::find(kSocketOptions, name, &SocketOption::name);
  return found == kSocketOptions.end() ? nullptr : found;
}

int set_socket_option(Socket& socket, int level, int number, ByteView value, std::string& shown) {
  if (!has_level(socket, level)) return -EINVAL;
  const auto is = [&](int at_level, int name) { return level == at_level && number == name; };
  if (is(IPPROTO_TCP, TCP_CONGESTION)) return set_congestion_control(socket, value, shown);
  const SocketOption* option = find_socket_option(level, number);
  if (option == nullptr || value.size() != sizeof(std::int32_t)) return -EINVAL;
  const auto given = read_unaligned<std::int32_t>(value.data());
  std::optional<std::int32_t> taken = admit(*option, given);
  if (is(IPPROTO_TCP, TCP_MAXSEG) && given == 0) taken = option->initial;
  if (is(SOL_SOCKET, SO_RCVLOWAT) && given < 0) taken = socket.option(level, SO_RCVBUF) / 2;
  if (is(SOL_SOCKET, kRehash) && given == -1) taken = option->initial;
  if (is(IPPROTO_TCP, TCP_WINDOW_CLAMP) && given == 0)
    taken = socket.state == TCP_CLOSE ? std::optional(0) : std::nullopt;
  if (!taken || (is(IPPROTO_TCP, kInitialWindow) && socket.tcp.counters.data_segs_out != 0))
    return -EINVAL;
  if (is(IPPROTO_IP, IP_TOS) || is(IPPROTO_IPV6, IPV6_TCLASS)) {
    // TCP keeps the two bits of ECN to itself.
    taken = std::max(*taken, 0) & (socket.type == SOCK_STREAM ? ~3 : ~0);
  }
  if (is(IPPROTO_TCP, kInitialWindow)) socket.tcp.snd_cwnd = *taken;
  if (is(IPPROTO_TCP, kWindowClamp)) socket.tcp.counters.snd_ssthresh = *taken;
  socket.options[{level, number}] = *taken;
  shown = fmt::format("{} {}", option->name, given);
  return 0;
}

int get_socket_option(const Socket& socket, int level, int number, MutableByteView value) {
  std::ranges::fill(value, 0);
  if (!has_level(socket, level)) return -EINVAL;
  if (level == IPPROTO_TCP && number == TCP_CONGESTION && value.size() >= 2) {
    const ByteView name = bytes_in(socket.congestion_control);
    std::copy_n(name.begin(), std::min(name.size(), value.size() - 1), value.begin());
    return 0;
  }
  if (const auto syn = dissect_frame(socket.saved_syn);
      syn && level == IPPROTO_TCP && number == TCP_SAVED_SYN) {
    if (value.size() > syn->network.size() - syn->transport.size() + syn->transport_header_bytes)
      return -EINVAL;
    std::ranges::copy(syn->network.first(value.size()), value.begin());
    return 0;
  }
  if (find_socket_option(level, number) == nullptr || value.size() != sizeof(std::int32_t) ||
      (level == IPPROTO_TCP && (number == kInitialWindow || number == kWindowClamp)))
    return -EINVAL;
  // Once there is a connection, the segment size is the one in use.
  const bool is_in_use = level == IPPROTO_TCP && number == TCP_MAXSEG &&
                         socket.state != TCP_CLOSE && socket.state != TCP_LISTEN;
  write_unaligned<std::uint32_t>(
      value.data(), is_in_use ? socket.tcp.counters.mss_cache : socket.option(level, number));
  return 0;
}

}  // namespace skep::ukernel
