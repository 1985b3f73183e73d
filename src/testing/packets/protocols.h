#pragma once

#include <array>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// The headers that a test's packets are made of.
namespace skep::testing {

// Counted in bits from the top of the header's first byte, as RFCs draw them.
struct Field {
  std::string_view name;
  std::size_t offset = 0;
  std::size_t bits = 0;

  std::uint64_t read(ByteView header) const;
  void write(MutableByteView header, std::uint64_t number) const;
};

// What may follow a header's fixed part: `start`, and then its values, which are `value_bytes`
// each.
struct HeaderOption {
  std::string_view name;
  std::string_view start;  // In hex.
  std::uint8_t values = 0;
  std::uint8_t value_bytes = 0;
};

// Where a header with options gives its own length, which is `base + unit * field`.
struct HeaderLength {
  Field field;
  std::size_t unit = 0;
  std::size_t base = 0;
};

// Which kind of layer names a protocol: by its EtherType, its IP protocol or its UDP port.
enum class Carrier : std::uint8_t { kEthernet, kIp, kUdp };

struct Protocol {
  std::string_view name;
  Carrier carrier{};
  std::uint16_t number = 0;
  std::string_view defaults;  // The fixed part, in hex.
  std::array<Field, 10> fields{};
  HeaderLength length;
  std::array<HeaderOption, 7> options{};

  // IPv6's extension headers.
  bool is_extension() const { return carrier == Carrier::kIp && find("protocol") != nullptr; }
  const Field* find(std::string_view field) const;
};

std::span<const Protocol> all_protocols();

// Null if there is none.
const Protocol* find_protocol(std::string_view name);

// The bit of GRE's first 16 that says that each of its options is there, in their order.
inline constexpr std::array<std::uint16_t, 3> kGreOptionFlags = {0x8000, 0x2000, 0x1000};

inline constexpr std::size_t kMostLayers = 64;

// One header of a packet, or plain bytes.
struct Layer {
  const Protocol* protocol = nullptr;  // Null for plain bytes.
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::vector<Field> options;
  std::set<std::string_view> given;  // The fields that are not to be worked out.

  bool is(std::string_view name) const { return protocol != nullptr && protocol->name == name; }

  // A field or an option; null if it has none of that name.
  const Field* find(std::string_view name) const;
};

}  // namespace skep::testing
