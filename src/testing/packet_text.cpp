#include "testing/packet_text.h"

#include <netinet/in.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "testing/packets/header_builder.h"

namespace skep::testing {
namespace {

std::size_t take_byte_count(Words& words) {
  const std::optional<std::uint64_t> count = parse_unsigned(words.take("a count"));
  if (!count || *count > limits::kPacketBytes)
    fail("expected a count of at most {}", limits::kPacketBytes);
  return *count;
}

// Gives the last layer's field that says what follows it this value, unless it has one.
void announce(PacketPattern& packet, std::string_view name, const std::string& value) {
  if (packet.layers.empty() || packet.layers.back().protocol == nullptr) return;
  const Layer& last = packet.layers.back();
  if (const Field* field = last.find(name); field != nullptr && !last.given.contains(name))
    set_field(packet, last.offset, *field, value);
}

void add_header(PacketPattern& packet, const Protocol& protocol, Words& words) {
  const auto follows = [&](std::string_view name) {
    return !packet.layers.empty() && packet.layers.back().is(name);
  };
  if ((packet.layers.empty() || follows("vxlan")) && protocol.name != "eth") {
    Words none("");
    append_header(packet, *find_protocol("eth"), none);
  }
  if (protocol.carrier == Carrier::kUdp && !follows("udp"))
    fail("{} needs udp before it", protocol.name);
  if (protocol.carrier == Carrier::kIp && (follows("eth") || follows("gre") || follows("geneve")))
    fail("{} needs ipv4 or ipv6 before it", protocol.name);
  const unsigned ip_protocol = protocol.name == "ipv4"   ? IPPROTO_IPIP
                               : protocol.name == "ipv6" ? IPPROTO_IPV6
                                                         : protocol.number & UINT8_MAX;
  announce(packet, protocol.carrier == Carrier::kUdp ? "dport" : "type",
           std::to_string(protocol.number));
  announce(packet, "protocol", std::to_string(ip_protocol));
  append_header(packet, protocol, words);
}

void add_any(PacketPattern& packet, Words& words) {
  announce(packet, "type", "*");
  announce(packet, "protocol", "*");
  packet.has_any_rest = ends_layer(words);
  if (!packet.has_any_rest) append_hex(packet, std::string(2 * take_byte_count(words), '*'));
}

void add_plain_bytes(PacketPattern& packet, std::string_view kind, Words& words) {
  const std::size_t start = packet.bytes.size();
  if (kind == "text") {
    append(packet.bytes, bytes_in(words.take("some text")));
  } else if (kind == "hex") {
    while (!ends_layer(words)) append_hex(packet, words.take("hex digits"));
  } else if (kind == "zeroes") {
    packet.bytes.resize(start + take_byte_count(words));
  } else if (kind == "any") {
    add_any(packet, words);
  } else {
    std::vector<std::string> names;
    for (const Protocol& each : all_protocols()) names.emplace_back(each.name);
    fail("\"{}\" is not a layer; choose {}, text, hex, zeroes or any", kind, join(names, ", "));
  }
  packet.layers.push_back({nullptr, start, packet.bytes.size() - start});
}

}  // namespace

PacketPattern parse_packet_pattern(Words& words) {
  PacketPattern packet;
  do {
    if (packet.layers.size() >= kMostLayers)
      fail("a packet may have at most {} layers", kMostLayers);
    if (packet.has_any_rest) fail("\"any\" without a count must be the last layer");
    const std::string name = words.take("a layer, such as ipv4 or hex");
    if (const Protocol* protocol = find_protocol(name)) {
      add_header(packet, *protocol, words);
    } else {
      add_plain_bytes(packet, name, words);
    }
    if (packet.bytes.size() > limits::kPacketBytes)
      fail("a packet may have at most {} bytes", limits::kPacketBytes);
  } while (words.accept("/"));
  return packet;
}

Bytes parse_packet(Words& words) {
  const PacketPattern packet = parse_packet_pattern(words);
  if (packet.has_any_rest || !all_zero(packet.wildcards))
    fail("only an expected packet may have wildcards");
  return packet.complete();
}

}  // namespace skep::testing
