#include "testing/packets/header_builder.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "btf/network_order.h"

namespace skep::testing {
namespace {

// Such as "SYN|ACK".
std::optional<std::uint64_t> parse_tcp_flags(std::string_view word) {
  constexpr auto kFlags =
      std::to_array<std::string_view>({"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"});
  std::uint64_t flags = 0;
  for (const std::string_view name : split(word, '|')) {
    const auto* found = std::ranges::find(kFlags, name);
    if (found == kFlags.end()) return std::nullopt;
    flags |= 1U << (found - kFlags.begin());
  }
  return word.empty() ? std::nullopt : std::optional(flags);
}

// A field is in network order anyway, so ":443" and "be16:443" are 443.
std::optional<std::uint64_t> parse_field_number(std::string_view word) {
  return parse_unsigned(btf::parse_big_endian(word, std::nullopt) ? word.substr(word.find(':') + 1)
                                                                  : word);
}

class HeaderBuilder {
 public:
  HeaderBuilder(PacketPattern& packet, const Protocol& protocol)
      : packet_(packet), protocol_(protocol), layer_{&protocol, packet.bytes.size()} {}

  // What options imply is written before the fields, so that a field can say otherwise.
  Layer build(Words& words) {
    append_hex(packet_, protocol_.defaults);
    std::map<std::string_view, std::string> values;
    while (!ends_layer(words)) read_item(words, values);
    if (layer_.is("gre")) add_gre_options(values);
    if (protocol_.length.unit != 0) end_options();
    for (auto& [name, word] : values) {
      if (const auto flags =
              layer_.is("tcp") && name == "flags" ? parse_tcp_flags(word) : std::nullopt)
        word = std::to_string(*flags);
      set_field(packet_, layer_.offset, *layer_.find(name), word);
      layer_.given.insert(name);
    }
    layer_.bytes = size();
    return std::move(layer_);
  }

 private:
  std::size_t size() const { return packet_.bytes.size() - layer_.offset; }
  MutableByteView header() const { return std::span(packet_.bytes).subspan(layer_.offset); }

  [[noreturn]] void fail_for_unknown(const std::string& name) const {
    std::vector<std::string> names;
    names.reserve(protocol_.fields.size());
    for (const Field& each : protocol_.fields) names.emplace_back(each.name);
    for (const HeaderOption& each : protocol_.options) names.emplace_back(each.name);
    std::erase(names, "");
    fail("{} has no field \"{}\"; it has: {}", protocol_.name, name, join(names, ", "));
  }

  void read_item(Words& words, std::map<std::string_view, std::string>& values) {
    const std::string name = words.take("a field");
    const auto take_value = [&] {
      words.require("=");
      return words.take("a value");
    };
    if (const Field* field = protocol_.find(name)) {
      values[field->name] = take_value();
      return;
    }
    const auto* option = std::ranges::find(protocol_.options, name, &HeaderOption::name);
    if (option == protocol_.options.end() || name.empty()) fail_for_unknown(name);
    if (layer_.is("gre")) {
      values[option->name] = take_value();
      return;
    }
    const std::size_t start = size();
    if (name != "option") {
      add_option(*option, option->values == 0 ? "" : take_value());
    } else if (layer_.is("geneve")) {
      add_geneve_option(take_value());
    } else {
      append_hex(packet_, take_value());
    }
    layer_.options.push_back({option->name, 8 * start, 8 * (size() - start)});
  }

  void add_number(std::size_t bytes, std::string_view word) {
    const Field field{"", 8 * size(), 8 * bytes};
    packet_.bytes.resize(packet_.bytes.size() + bytes);
    set_field(packet_, layer_.offset, field, word);
  }

  void add_option(const HeaderOption& option, const std::string& text) {
    append_hex(packet_, option.start);
    std::vector<std::string_view> parts(option.values, text);
    if (option.values > 1 && text != "*") parts = split(text, ':');
    if (parts.size() != option.values)
      fail("{} takes {} numbers, with \":\" between them", option.name, option.values);
    for (const std::string_view part : parts) add_number(option.value_bytes, part);
  }

  // RFC 8926, section 3.5.
  void add_geneve_option(const std::string& text) {
    constexpr std::size_t kMostDataBytes = 124;
    constexpr std::uint8_t kIsCritical = 0x80;
    constexpr std::uint8_t kHasCriticalOption = 0x40;
    const std::vector<std::string_view> parts = split(text, ':');
    if (parts.size() != 2 && parts.size() != 3)
      fail("a geneve option is CLASS:TYPE:HEX, not \"{}\"", text);
    add_number(2, parts[0]);
    add_number(1, parts[1]);
    if ((packet_.bytes.back() & kIsCritical) != 0) header()[1] |= kHasCriticalOption;
    add_number(1, "0");
    const std::size_t start = size();
    if (parts.size() == 3) append_hex(packet_, parts[2]);
    const std::size_t bytes = size() - start;
    if (bytes % 4 != 0 || bytes > kMostDataBytes)
      fail("a geneve option has a multiple of 4 bytes, up to {}, not {}", kMostDataBytes, bytes);
    header()[start - 1] = bytes / 4;
  }

  // Each takes 4 bytes, in a fixed order.
  void add_gre_options(std::map<std::string_view, std::string>& values) {
    std::uint16_t flags = 0;
    for (std::size_t i = 0; i < kGreOptionFlags.size(); ++i) {
      const HeaderOption& option = protocol_.options.at(i);
      if (!values.contains(option.name)) continue;
      flags |= kGreOptionFlags.at(i);
      layer_.options.push_back({option.name, 8 * size(), std::size_t{8} * option.value_bytes});
      append_hex(packet_, "00000000");
      if (option.name == "checksum" && values[option.name] == "auto") values.erase(option.name);
    }
    layer_.find("flags")->write(header(), flags);
  }

  void end_options() {
    const auto& [field, unit, base] = protocol_.length;
    const std::size_t padding = round_up(size(), unit) - size();
    packet_.bytes.resize(packet_.bytes.size() + padding);
    // IPv6 pads with an option of its own, PadN, whose second byte counts the rest.
    if (protocol_.is_extension() && padding > 1) {
      header()[size() - padding] = 1;
      header()[size() - padding + 1] = padding - 2;
    }
    const std::size_t most = base + (unit * low_bits(field.bits));
    if (size() > most)
      fail("with its options, {} has {} bytes, but may have {}", protocol_.name, size(), most);
    field.write(header(), (size() - base) / unit);
    if (layer_.is("srh") && !layer_.options.empty())
      layer_.find("last")->write(header(), layer_.options.size() - 1);
  }

  PacketPattern& packet_;
  const Protocol& protocol_;
  Layer layer_;
};

}  // namespace

bool ends_layer(Words words) { return words.is_done() || words.accept("/"); }

void append_hex(PacketPattern& packet, std::string_view digits) {
  std::string value(digits);
  std::ranges::replace(value, '*', '0');
  const std::size_t start = packet.bytes.size();
  append(packet.bytes, from_hex(value));
  if (value == digits) return;
  std::ranges::transform(digits, value.begin(), [](unsigned char each) {
    return each == '*' ? 'f' : std::isxdigit(each) != 0 ? '0' : ' ';
  });
  packet.wildcards.resize(start);
  append(packet.wildcards, from_hex(value));
}

void append_header(PacketPattern& packet, const Protocol& protocol, Words& words) {
  packet.layers.push_back(HeaderBuilder(packet, protocol).build(words));
}

void set_field(PacketPattern& packet, std::size_t offset, const Field& field,
               std::string_view word) {
  const MutableByteView header = std::span(packet.bytes).subspan(offset);
  if (word == "*") {
    packet.wildcards.resize(packet.bytes.size());
    for (std::size_t at = field.offset; at < field.offset + field.bits; ++at)
      packet.wildcards[offset + (at / 8)] |= 0x80U >> at % 8;
    return;
  }
  if (const auto number = parse_field_number(word); number && *number <= low_bits(field.bits))
    return field.write(header, *number);
  const std::optional<Bytes> address = btf::parse_address(std::string(word));
  if (!address || 8 * address->size() != field.bits) {
    fail("\"{}\" is not a number or an address of {}", word,
         field.bits % 8 == 0 ? count_of(field.bits / 8, "byte") : count_of(field.bits, "bit"));
  }
  std::ranges::copy(*address, header.subspan(field.offset / 8).begin());
}

}  // namespace skep::testing
