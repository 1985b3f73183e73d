#include "testing/network_statements.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "btf/network_order.h"
#include "testing/literals.h"
#include "testing/packet_text.h"
#include "ukernel/network/conntrack.h"
#include "ukernel/network/routing.h"
#include "ukernel/network/run.h"
#include "ukernel/network/socket_options.h"

namespace skep::testing {
namespace {

using ukernel::Endpoint;
using ukernel::IpAddress;
using ukernel::Socket;
using ukernel::World;

template <std::integral T = std::uint32_t>
T to_unsigned(const std::string& word, std::string_view what, T least = 0) {
  const std::optional<std::uint64_t> number = parse_unsigned(word);
  if (!number || std::cmp_less(*number, least) ||
      std::cmp_greater(*number, std::numeric_limits<T>::max()))
    fail("expected {} from {} to {}, found \"{}\"", what, least, std::numeric_limits<T>::max(),
         word);
  return static_cast<T>(*number);
}

template <std::integral T = std::uint32_t>
T take_unsigned(Words& words, std::string_view what = "a number", T least = 0) {
  return to_unsigned<T>(words.take(what), what, least);
}

std::uint32_t take_ifindex(Words& words) {
  return take_unsigned<std::int32_t>(words, "a device's index", 1);
}

[[noreturn]] void report_unknown_word(const std::string& word, std::string_view choices) {
  fail("expected {}, found \"{}\"", choices, word);
}

IpAddress to_ip_address(const std::string& word) {
  const std::optional<Bytes> bytes = btf::parse_address(word);
  if (!bytes || (bytes->size() != 4 && bytes->size() != 16))
    report_unknown_word(word, "an IP address");
  return IpAddress(*bytes);
}

IpAddress take_ip_address(Words& words) { return to_ip_address(words.take("an IP address")); }

ukernel::MacAddress take_mac(Words& words) {
  const std::string word = words.take("a MAC address");
  const std::optional<Bytes> bytes = btf::parse_address(word);
  if (!bytes || bytes->size() != sizeof(ukernel::MacAddress))
    report_unknown_word(word, "a MAC address");
  return read_unaligned<ukernel::MacAddress>(bytes->data());
}

ukernel::Prefix take_prefix(Words& words) {
  const IpAddress address = take_ip_address(words);
  const auto most = static_cast<std::uint32_t>(address.bytes().size() * 8);
  const std::uint32_t bits = words.accept("/") ? take_unsigned(words, "a prefix's length") : most;
  if (bits > most) fail("{} has only {} bits", address.text(), most);
  return {address, bits};
}

// "10.0.0.1:80", "[fd00::1]:80", or ":80" for any address, which is returned as IPv6's.
std::optional<Endpoint> accept_endpoint(Words& words) {
  Words ahead = words;
  const bool is_ipv6 = ahead.accept("[");
  if (!is_ipv6 && ahead.is_done()) return std::nullopt;
  const std::string word = ahead.take("an address and a port");
  const std::size_t colon = is_ipv6 ? word.find("]:") : word.find(':');
  if (colon == std::string::npos && !is_ipv6) return std::nullopt;
  if (colon == std::string::npos || (!is_ipv6 && colon != word.rfind(':')))
    report_unknown_word(word, "an address and a port, such as 10.0.0.1:80 or [fd00::1]:80");
  words = ahead;
  return Endpoint{colon == 0 ? IpAddress() : to_ip_address(word.substr(0, colon)),
                  to_unsigned<std::uint16_t>(word.substr(word.rfind(':') + 1), "a port")};
}

Endpoint take_endpoint(Words& words) {
  const std::optional<Endpoint> found = accept_endpoint(words);
  if (!found) report_unknown_word(words.take("an address and a port"), "an address and a port");
  return *found;
}

// In quotes, or else with a slash before each name.
std::string take_slashed_path(Words& words) {
  std::string path;
  while (words.accept("/")) path += "/" + words.take("a name after the slash");
  return path.empty() ? words.take("a path") : path;
}

// In the order of Linux's numbers, from 1.
constexpr auto kTcpStates = std::to_array<std::string_view>(
    {"established", "syn_sent", "syn_recv", "fin_wait1", "fin_wait2", "time_wait", "close",
     "close_wait", "last_ack", "listen", "closing", "new_syn_recv"});

constexpr auto kOptionWords = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"mark", "SO_MARK"}, {"priority", "SO_PRIORITY"}, {"dev", "SO_BINDTOIFINDEX"}});

using SocketChange = std::function<void(Socket&)>;

template <typename T>
SocketChange set_member(T Socket::* member, const std::type_identity_t<T>& value) {
  return [=](Socket& socket) { socket.*member = value; };
}

SocketChange set_number_option(int level, int name, std::uint32_t value) {
  return [=](Socket& socket) { socket.options[{level, name}] = static_cast<std::int32_t>(value); };
}

SocketChange take_socket_property(Words& words) {
  std::string word = words.take("a property");
  if (word == "uid") return set_member(&Socket::uid, take_unsigned(words));
  if (word == "classid") return set_member(&Socket::classid, take_unsigned(words));
  if (word == "cgroup") return set_member(&Socket::cgroup, take_slashed_path(words));
  if (word == "mptcp") return set_member(&Socket::is_subflow, true);
  if (word == "TCP_CONGESTION")
    return set_member(&Socket::congestion_control, words.take("a name"));
  if (word == "reuseport") return set_number_option(SOL_SOCKET, SO_REUSEPORT, 1);
  if (word == "v6only") return set_number_option(IPPROTO_IPV6, IPV6_V6ONLY, 1);
  if (word == "state") {
    word = words.take("a TCP state");
    const auto* state = std::ranges::find(kTcpStates, word);
    if (state == kTcpStates.end())
      report_unknown_word(word, "a TCP state, such as established or time_wait");
    return set_member(&Socket::state, state - kTcpStates.begin() + 1);
  }
  for (const auto& [brief, name] : kOptionWords) {
    if (word == brief) word = name;
  }
  if (const ukernel::SocketOption* option = ukernel::find_socket_option(word))
    return set_number_option(option->level, option->number, take_unsigned(words));
  TcpSockView sample{};
  const std::size_t bytes = ukernel::find_tcp_member(sample, word).size();
  if (bytes == 0) {
    report_unknown_word(
        word,
        "cookie, uid, mark, priority, dev, cgroup, classid, state, reuseport, v6only, "
        "mptcp, an option such as SO_SNDBUF or a member of struct bpf_tcp_sock");
  }
  const std::uint64_t value =
      bytes == 4 ? take_unsigned(words) : take_unsigned<std::uint64_t>(words);
  return [=](Socket& socket) {
    std::copy_n(bytes_of(value).begin(), bytes, ukernel::find_tcp_member(socket.tcp, word).begin());
  };
}

Socket take_unix_socket(Words& words) {
  Socket socket{.family = AF_UNIX, .protocol = 0};
  if (words.accept("dgram")) socket.type = SOCK_DGRAM;
  if (words.accept("listen")) socket.state = TCP_LISTEN;
  if (Words ahead = words; ahead.accept("/") || ahead.accept("\""))
    socket.path = take_slashed_path(words);
  if (words.accept("to")) {
    socket.peer_path = take_slashed_path(words);
    socket.state = TCP_ESTABLISHED;
  }
  return socket;
}

// Absent unless a protocol comes next.
std::optional<Socket> accept_new_socket(Words& words) {
  if (words.accept("unix")) return take_unix_socket(words);
  Socket socket;
  bool is_ipv6 = words.accept("tcp6");
  if (!is_ipv6 && !words.accept("tcp")) {
    is_ipv6 = words.accept("udp6");
    if (!is_ipv6 && !words.accept("udp")) return std::nullopt;
    socket.type = SOCK_DGRAM;
    socket.protocol = IPPROTO_UDP;
  }
  const bool listens = words.accept("listen");
  socket.local = listens ? take_endpoint(words) : accept_endpoint(words).value_or(Endpoint());
  if (listens && socket.is_tcp()) socket.state = TCP_LISTEN;
  if (!listens && words.accept("to")) {
    socket.remote = take_endpoint(words);
    socket.state = TCP_ESTABLISHED;
  }
  const IpAddress& own = socket.local.address;
  const IpAddress& peer = socket.remote.address;
  if (!own.is_any() && !peer.is_any() && own.family() != peer.family())
    fail("{} and {} are of different families", own.text(), peer.text());
  const auto is_given_as_ipv6 = [](const IpAddress& end) {
    return !end.is_ipv4() && !end.is_any();
  };
  if (is_ipv6 || is_given_as_ipv6(own) || is_given_as_ipv6(peer)) socket.family = AF_INET6;
  return socket;
}

// Makes a socket, or changes the one of that name.
std::function<Socket&(World&)> take_socket(Words& words) {
  std::optional<Socket> made = accept_new_socket(words);
  const std::string name = made ? "" : words.take("a socket's name, or tcp, udp or unix");
  if (!made) made = accept_new_socket(words);
  std::vector<SocketChange> changes;
  while (!words.is_done()) {
    if (!words.accept("cookie")) {
      changes.push_back(take_socket_property(words));
      continue;
    }
    if (!made) fail("a socket's cookie cannot change");
    made->cookie = take_unsigned<std::uint64_t>(words, "a cookie", 1);
  }
  if (made) made->name = name;
  return [=](World& world) -> Socket& {
    auto& sockets = world.part<ukernel::Sockets>();
    Socket& socket = made ? sockets.add(*made) : sockets.named(name);
    for (const SocketChange& change : changes) change(socket);
    sockets.publish(socket);
    return socket;
  };
}

WorldChange parse_socket(Words& words) { return take_socket(words); }

WorldChange parse_use(Words& words) {
  const bool uses_none = words.accept("no");
  words.require("socket");
  const auto find = uses_none ? nullptr : take_socket(words);
  words.finish();
  return
      [=](World& world) { world.part<ukernel::Sockets>().chosen = find ? &find(world) : nullptr; };
}

WorldChange parse_namespace(Words& words) {
  words.require("cookie");
  const auto cookie = take_unsigned<std::uint64_t>(words, "a cookie", 1);
  words.finish();
  return [=](World& world) { world.part<ukernel::Sockets>().namespace_cookie = cookie; };
}

WorldChange parse_route(Words& words) {
  using enum ukernel::Route::Kind;
  constexpr std::uint32_t kIpv6Metric = 1024;
  ukernel::Route route;
  const auto accept_kind = [&] {
    for (const auto& [word, kind] : {std::pair("blackhole", kBlackhole),
                                     {"unreachable", kUnreachable},
                                     {"prohibit", kProhibit},
                                     {"local", kLocal}}) {
      if (!words.accept(word)) continue;
      route.kind = kind;
      return true;
    }
    return false;
  };
  accept_kind();
  const bool is_default = words.accept("default");
  route.prefix = is_default ? ukernel::Prefix{IpAddress(0U)} : take_prefix(words);
  std::optional<std::uint32_t> metric;
  while (!words.is_done()) {
    if (accept_kind()) continue;
    const std::string word = words.take("a property");
    if (word == "dev") {
      route.device = take_ifindex(words);
    } else if (word == "via" || word == "src") {
      (word == "via" ? route.gateway : route.source) = take_ip_address(words);
    } else if (word == "mtu" || word == "realm") {
      (word == "mtu" ? route.mtu : route.realm) = take_unsigned(words);
    } else if (word == "table") {
      route.table = take_unsigned(words, "a table's number", 1U);
    } else if (word == "metric") {
      metric = take_unsigned(words);
    } else {
      report_unknown_word(word, "dev, via, src, mtu, metric, table or realm");
    }
  }
  if (is_default && route.gateway && !route.gateway->is_ipv4()) route.prefix = {};
  const IpAddress& network = route.prefix.address;
  if (route.kind == kUnicast && route.device == 0) fail("a route needs a device, as in \"dev 3\"");
  if ((route.source && route.source->family() != network.family()) ||
      (route.gateway && route.gateway->is_ipv4() && !network.is_ipv4()))
    fail("an address of this route is not of the family of {}", network.text());
  route.metric = metric.value_or(network.is_ipv4() ? 0 : kIpv6Metric);
  return [=](World& world) { world.part<ukernel::Routing>().add(route); };
}

WorldChange parse_neighbour(Words& words) {
  const IpAddress address = take_ip_address(words);
  words.require("dev");
  const std::uint32_t device = take_ifindex(words);
  if (!words.accept("lladdr")) words.require("is");
  const ukernel::MacAddress mac = take_mac(words);
  words.finish();
  return [=](World& world) { world.part<ukernel::Routing>().neighbours[{device, address}] = mac; };
}

void take_device_properties(Words& words, ukernel::Device& device) {
  while (!words.is_done()) {
    const std::string word = words.take("a property");
    if (word == "name") {
      device.name = words.take("a name");
    } else if (word == "mac") {
      device.mac = take_mac(words);
    } else if (word == "mtu") {
      device.mtu = take_unsigned<std::int32_t>(words);
    } else if (word == "address") {
      device.addresses.push_back(take_prefix(words));
    } else if (word == "forwarding") {
      device.forwards = !words.accept("off");
      if (device.forwards == true) words.require("on");
    } else if (word == "rx_timestamp") {
      device.rx_timestamp = take_unsigned<std::uint64_t>(words);
    } else if (word == "rx_hash") {
      device.rx_hash = take_unsigned(words);
    } else if (word == "rx_vlan") {
      device.rx_vlan = take_unsigned<std::uint16_t>(words);
    } else {
      report_unknown_word(word,
                          "name, mac, mtu, address, forwarding, rx_timestamp, rx_hash or rx_vlan");
    }
  }
}

// It changes only what it names, so it is read once for its mistakes and again for its effect.
WorldChange parse_device(Words& words) {
  const std::uint32_t index = take_ifindex(words);
  const std::string rest(words.take_rest("a property, such as mtu 1500"));
  const auto apply = [=](ukernel::Device& device) {
    Words properties(rest);
    take_device_properties(properties, device);
  };
  ukernel::Device trial;
  apply(trial);
  return [=](World& world) { apply(world.part<ukernel::Routing>().change_device(index)); };
}

ukernel::Flow take_flow(Words& words, std::uint32_t protocol) {
  ukernel::Flow flow{protocol, take_endpoint(words)};
  words.require("to");
  flow.destination = take_endpoint(words);
  if (flow.source.address.family() != flow.destination.address.family())
    fail("{} and {} are of different families", flow.source.text(), flow.destination.text());
  return flow;
}

WorldChange parse_conntrack(Words& words) {
  using namespace ukernel::connection_status;
  constexpr std::uint64_t kDefaultTimeoutMs = 120'000;
  const std::string name = words.take("tcp or udp");
  if (name != "tcp" && name != "udp") report_unknown_word(name, "tcp or udp");
  const ukernel::Flow flow = take_flow(words, name == "tcp" ? IPPROTO_TCP : IPPROTO_UDP);
  ukernel::Connection connection{flow, flow.reversed(), 0, kSeenReply | kAssured,
                                 kDefaultTimeoutMs};
  while (!words.is_done()) {
    const std::string word = words.take("a property");
    if (word == "reply") {
      connection.reply = take_flow(words, flow.protocol);
    } else if (word == "mark" || word == "status") {
      (word == "mark" ? connection.first_mark : connection.status) = take_unsigned(words);
    } else if (word == "zone") {
      connection.zone = take_unsigned<std::uint16_t>(words);
    } else if (word == "timeout") {
      connection.timeout_ms = parse_time(words.take("a time")) / 1'000'000;
    } else {
      report_unknown_word(word, "reply, mark, status, zone or timeout");
    }
  }
  connection.status &= ~(kConfirmed | kDying);
  if (connection.reply.destination != flow.source) connection.status |= kSourceNat;
  if (connection.reply.source != flow.destination) connection.status |= kDestinationNat;
  return [=](World& world) {
    auto& table = world.part<ukernel::Conntrack>();
    ukernel::Connection& made = table.make(connection);
    const bool is_new = table.insert(made);
    table.release(made);
    if (!is_new) fail("{} clashes with a connection that is there already", flow.text());
  };
}

Ipv6Words as_tunnel_end(const IpAddress& address) {
  return address.is_ipv4() ? Ipv6Words{ntohl(address.ipv4())} : address.ipv6();
}

WorldChange parse_tunnel(Words& words) {
  constexpr std::uint16_t kHasKey = 0x04;
  constexpr std::uint16_t kHasGeneveOptions = 0x0800;
  std::optional<ukernel::Tunnel> tunnel;
  if (!words.accept("none")) {
    tunnel = {
        {.tunnel_id = take_unsigned(words, "a tunnel's id"), .ttl = 64, .flags = htons(kHasKey)}};
    words.require("from");
    const IpAddress source = take_ip_address(words);
    tunnel->is_ipv6 = !source.is_ipv4();
    tunnel->key.local = as_tunnel_end(source);
    if (words.accept("to")) tunnel->key.remote = as_tunnel_end(take_ip_address(words));
  }
  while (tunnel && !words.is_done()) {
    const std::string word = words.take("a property");
    if (word == "tos" || word == "ttl") {
      (word == "tos" ? tunnel->key.tos : tunnel->key.ttl) = take_unsigned<std::uint8_t>(words);
    } else if (word == "options") {
      tunnel->options = from_hex(words.take_rest("bytes in hex"));
      tunnel->key.flags |= htons(kHasGeneveOptions);
    } else {
      report_unknown_word(word, "tos, ttl or options");
    }
  }
  words.finish();
  return [=](World& world) { world.part<ukernel::Arrival>().tunnel = tunnel; };
}

WorldChange parse_transform(Words& words) {
  words.require("spi");
  XfrmState state{.spi = htonl(take_unsigned(words))};
  words.require("from");
  const IpAddress source = take_ip_address(words);
  state.family = source.family();
  std::ranges::copy(source.bytes(), state.remote.begin());
  if (words.accept("reqid")) state.reqid = take_unsigned(words);
  words.finish();
  return [=](World& world) { world.part<ukernel::Arrival>().transforms.push_back(state); };
}

WorldChange parse_named_packet(Words& words) {
  const std::string name = words.take("a name");
  words.require("=");
  const Bytes frame = parse_packet(words);
  words.finish();
  return [=](World& world) { world.part<ukernel::Arrival>().packets[name] = frame; };
}

}  // namespace

std::vector<WorldStatement> network_statements() {
  return {{"socket", parse_socket},       {"use", parse_use},
          {"netns", parse_namespace},     {"route", parse_route},
          {"neighbour", parse_neighbour}, {"device", parse_device},
          {"conntrack", parse_conntrack}, {"tunnel", parse_tunnel},
          {"xfrm", parse_transform},      {"skb", parse_named_packet}};
}

}  // namespace skep::testing
