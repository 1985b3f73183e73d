#include "btf/network_order.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace skep::btf {
namespace {

bool is_big_endian(Type type) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"__be16", "__be32", "__be64", "be16", "be32", "be64", "in_port_t", "in_addr_t"});
  if (!type.resolved().is(Kind::kInt) || type.size_bytes() > sizeof(std::uint64_t)) return false;
  for (; !type.is(Kind::kInt); type = type.target()) {
    if (type.is(Kind::kTypedef) && std::ranges::count(kNames, type.name()) != 0) return true;
  }
  return false;
}

bool is_ipv6_address(Type type) {
  if (type.is(Kind::kStruct)) return type.name() == "in6_addr";
  return type.is(Kind::kArray) && type.length() == 4 && is_big_endian(type.element());
}

// Whether one of the name's words, which "_" divides, ends in one of these.
bool has_word(std::string_view name, std::string_view endings) {
  return std::ranges::any_of(split(name, '_'), [&](std::string_view word) {
    return std::ranges::any_of(split(endings, ' '),
                               [&](std::string_view ending) { return word.ends_with(ending); });
  });
}

bool names_bits(std::string_view name) {
  return has_word(name, "proto protocol type check sum flag flags tci off cookie hash flowinfo");
}

bool names_number(std::string_view name) {
  return has_word(name,
                  "seq sequence ack id len length size count window spi vni label mark ptr "
                  "tsval tsecr time mtu mss hrd pro op");
}

std::string show_address(ByteView bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(),
                   text.size());
}

}  // namespace

std::optional<std::string> show_network_order(Type declared, std::string_view name,
                                              ByteView bytes) {
  const bool is_port = has_word(name, "port ports");
  const bool is_plain = !is_port && !has_word(name, "addr address ip ip4 ip6 ipv4 ipv6") &&
                        (names_bits(name) || names_number(name));
  if (bytes.size() == sizeof(in6_addr) && is_ipv6_address(declared.resolved()))
    return is_plain || is_port ? std::nullopt : std::optional(show_address(bytes));
  if (!is_big_endian(declared)) return std::nullopt;
  if (bytes.size() == sizeof(in_addr) && !is_plain && !is_port) return show_address(bytes);
  std::uint64_t number = 0;
  for (const std::uint8_t byte : bytes) number = number << 8 | byte;
  if (!is_plain && bytes.size() < sizeof number) return fmt::format(":{}", number);
  return names_bits(name) ? fmt::format("be{}:0x{}", 8 * bytes.size(), to_hex(bytes))
                          : fmt::format("be{}:{}", 8 * bytes.size(), number);
}

std::optional<Bytes> parse_address(const std::string& text) {
  Bytes bytes(sizeof(in6_addr));
  if (inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1) return bytes;
  bytes.resize(sizeof(in_addr));
  if (inet_pton(AF_INET, text.c_str(), bytes.data()) == 1) return bytes;
  bytes.clear();
  for (const std::string_view part : split(text, ':')) {
    const auto byte = part.size() == 2 ? parse_unsigned("0x" + std::string(part)) : std::nullopt;
    if (!byte) return std::nullopt;
    bytes.push_back(*byte);
  }
  constexpr std::size_t kMacBytes = 6;
  return bytes.size() == kMacBytes ? std::optional(bytes) : std::nullopt;
}

std::optional<Bytes> parse_big_endian(std::string_view text, std::optional<Type> declared) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view prefix = text.substr(0, colon);
  Bytes bytes;
  if (prefix.empty())
    bytes.resize(declared && is_big_endian(*declared) ? declared->size_bytes() : 2);
  if (prefix == "be16") bytes.resize(2);
  if (prefix == "be32") bytes.resize(4);
  if (prefix == "be64") bytes.resize(8);
  std::optional<std::uint64_t> number = parse_unsigned(text.substr(colon + 1));
  if (bytes.empty() || !number) return std::nullopt;
  if (*number > low_bits(8 * bytes.size())) fail("{} does not fit {} bits", text, 8 * bytes.size());
  for (std::uint8_t& byte : std::views::reverse(bytes)) byte = std::exchange(*number, *number >> 8);
  return bytes;
}

}  // namespace skep::btf
