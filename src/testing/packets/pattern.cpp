#include "testing/packets/pattern.h"

#include <algorithm>

namespace skep::testing {
namespace {

// RFC 1071. `bytes` starts at an even offset.
std::uint64_t sum_words(ByteView bytes) {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  return sum;
}

// The two addresses of a pseudo-header. With a routing header, the destination is the final one.
std::uint64_t sum_addresses(ByteView packet, std::span<const Layer> before) {
  const auto sum_of = [&](const Layer& layer, std::string_view name) {
    const Field& field = *layer.find(name);
    return sum_words(packet.subspan(layer.offset + (field.offset / 8), field.bits / 8));
  };
  const Layer* route = nullptr;
  for (; !before.empty() && before.back().protocol != nullptr;
       before = before.first(before.size() - 1)) {
    const Layer& layer = before.back();
    if (layer.is("ipv4") || layer.is("ipv6"))
      return sum_of(layer, "src") +
             (route != nullptr ? sum_of(*route, "segment") : sum_of(layer, "dst"));
    if (!layer.protocol->is_extension()) break;
    if (layer.is("srh") && layer.find("segment") != nullptr &&
        layer.find("left")->read(packet.subspan(layer.offset)) != 0)
      route = &layer;
  }
  return 0;
}

// `layers` ends with the one to complete.
void complete_layer(MutableByteView packet, std::span<const Layer> layers) {
  const Layer& layer = layers.back();
  MutableByteView covered = packet.subspan(layer.offset);
  const auto is_open = [&](std::string_view name) {
    return layer.find(name) != nullptr && !layer.given.contains(name);
  };
  if (is_open("length"))
    layer.find("length")->write(covered, covered.size() - (layer.is("ipv6") ? layer.bytes : 0));
  if (!is_open("checksum")) return;
  if (layer.is("ipv4")) {
    covered = covered.first(
        std::clamp<std::size_t>(4 * layer.find("ihl")->read(covered), layer.bytes, covered.size()));
  }
  std::uint64_t sum = sum_words(covered);
  if (layer.is("tcp") || layer.is("udp") || layer.is("icmpv6")) {
    sum += sum_addresses(packet, layers.first(layers.size() - 1)) + layer.protocol->number +
           covered.size();
  }
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  layer.find("checksum")->write(covered, sum == UINT16_MAX && layer.is("udp") ? sum : ~sum);
}

}  // namespace

Bytes PacketPattern::complete(ByteView actual) const {
  Bytes packet = bytes;
  for (std::size_t i = 0; i < std::min({packet.size(), wildcards.size(), actual.size()}); ++i)
    packet[i] = (packet[i] & ~wildcards[i]) | (actual[i] & wildcards[i]);
  if (has_any_rest && actual.size() > packet.size()) append(packet, actual.subspan(packet.size()));
  // A checksum covers the layers after it.
  for (std::size_t count = layers.size(); count > 0; --count) {
    if (layers[count - 1].protocol != nullptr)
      complete_layer(packet, std::span(layers).first(count));
  }
  return packet;
}

}  // namespace skep::testing
