#include "testing/packets/dissect.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>

#include "base/text.h"

namespace skep::testing {
namespace {

const Protocol* find_carried(Carrier carrier, std::uint64_t number) {
  if (carrier == Carrier::kIp && number == IPPROTO_IPIP) return find_protocol("ipv4");
  if (carrier == Carrier::kIp && number == IPPROTO_IPV6) return find_protocol("ipv6");
  for (const Protocol& each : all_protocols()) {
    if (each.carrier == carrier && each.number == number) return &each;
  }
  return nullptr;
}

const Protocol* find_next(const Layer& layer, ByteView header) {
  if (layer.is("vxlan")) return find_protocol("eth");
  if (layer.is("udp")) return find_carried(Carrier::kUdp, layer.find("dport")->read(header));
  if (const Field* type = layer.find("type"))
    return find_carried(Carrier::kEthernet, type->read(header));
  const Field* protocol = layer.find("protocol");
  const Protocol* next =
      protocol == nullptr ? nullptr : find_carried(Carrier::kIp, protocol->read(header));
  return next != nullptr && next->is_extension() && layer.is("ipv4") ? nullptr : next;
}

void measure_options(Layer& layer, ByteView header) {
  const HeaderLength& length = layer.protocol->length;
  const std::size_t end = length.base + (length.unit * length.field.read(header));
  if (end > layer.bytes)
    layer.options.push_back({"options", 8 * layer.bytes, 8 * (end - layer.bytes)});
  layer.bytes = std::max(layer.bytes, end);
  for (std::size_t i = 0; layer.is("gre") && i < kGreOptionFlags.size(); ++i) {
    if ((layer.find("flags")->read(header) & kGreOptionFlags.at(i)) == 0) continue;
    layer.options.push_back({layer.protocol->options.at(i).name, 8 * layer.bytes, 32});
    layer.bytes += 4;
  }
}

}  // namespace

std::vector<Layer> dissect(ByteView frame) {
  std::vector<Layer> layers;
  std::size_t offset = 0;
  for (const Protocol* protocol = find_protocol("eth");
       protocol != nullptr && layers.size() < kMostLayers;) {
    Layer layer{protocol, offset, from_hex(protocol->defaults).size()};
    if (offset + layer.bytes > frame.size()) break;
    measure_options(layer, frame.subspan(offset));
    protocol = find_next(layer, frame.subspan(offset));
    offset += layer.bytes;
    layers.push_back(std::move(layer));
  }
  return layers;
}

std::vector<std::string> name_fields(std::span<const Layer> layers, std::size_t offset,
                                     std::uint8_t bits) {
  std::vector<std::string> names;
  UniqueNames layer_names;
  for (const Layer& layer : layers) {
    if (layer.protocol == nullptr || offset < layer.offset) continue;
    const std::string layer_name = layer_names.take(std::string(layer.protocol->name));
    const auto consider = [&](const Field& field) {
      for (std::size_t bit = 0; bit < 8; ++bit) {
        if ((bits & (0x80U >> bit)) == 0 ||
            (8 * (offset - layer.offset)) + bit - field.offset >= field.bits)
          continue;
        names.push_back(fmt::format("{}.{}", layer_name, field.name));
        return;
      }
    };
    std::ranges::for_each(layer.protocol->fields, consider);
    std::ranges::for_each(layer.options, consider);
  }
  return names;
}

}  // namespace skep::testing
