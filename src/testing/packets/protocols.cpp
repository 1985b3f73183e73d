#include "testing/packets/protocols.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>

namespace skep::testing {
namespace {

using enum Carrier;

constexpr std::uint16_t kVxlanPort = 4789;
constexpr std::uint16_t kGenevePort = 6081;

constexpr HeaderOption kRaw{"option"};
constexpr HeaderLength kExtensionLength{{"", 8, 8}, 8, 8};

// clang-format off
constexpr std::array<Field, 10> kIcmpFields = {{
    {"kind", 0, 8}, {"code", 8, 8}, {"checksum", 16, 16}, {"id", 32, 16}, {"seq", 48, 16}}};

constexpr auto kProtocols = std::to_array<Protocol>({
    {"eth", kEthernet, ETH_P_TEB, "020000000002 020000000001 0000",
     {{{"dst", 0, 48}, {"src", 48, 48}, {"type", 96, 16}}}},
    {"vlan", kEthernet, ETH_P_8021Q, "0001 0000", {{{"tag", 0, 16}, {"type", 16, 16}}}},
    {"arp", kEthernet, ETH_P_ARP, "0001 0800 0604 0001 020000000001 c0000201 000000000000 c0000202",
     {{{"htype", 0, 16}, {"ptype", 16, 16}, {"hlen", 32, 8}, {"plen", 40, 8}, {"op", 48, 16},
       {"sha", 64, 48}, {"spa", 112, 32}, {"tha", 144, 48}, {"tpa", 192, 32}}}},
    {"ipv4", kEthernet, ETH_P_IP, "45000000 00000000 40000000 c0000201 c0000202",
     {{{"tos", 8, 8}, {"length", 16, 16}, {"id", 32, 16}, {"fragment", 48, 16}, {"ttl", 64, 8},
       {"protocol", 72, 8}, {"checksum", 80, 16}, {"src", 96, 32}, {"dst", 128, 32}, {"ihl", 4, 4}}},
     {{"", 4, 4}, 4},
     {{{"nop", "01"}, {"router-alert", "9404", 1, 2}, kRaw}}},
    {"ipv6", kEthernet, ETH_P_IPV6,
     "60000000 00003b40 20010db8000000000000000000000001 20010db8000000000000000000000002",
     {{{"tos", 4, 8}, {"flow", 12, 20}, {"length", 32, 16}, {"protocol", 48, 8}, {"hops", 56, 8},
       {"src", 64, 128}, {"dst", 192, 128}}}},
    {"hopopts", kIp, IPPROTO_HOPOPTS, "3b00", {{{"protocol", 0, 8}, {"hdrlen", 8, 8}}},
     kExtensionLength, {{{"router-alert", "0502", 1, 2}, kRaw}}},
    {"dstopts", kIp, IPPROTO_DSTOPTS, "3b00", {{{"protocol", 0, 8}, {"hdrlen", 8, 8}}},
     kExtensionLength, {{kRaw}}},
    {"srh", kIp, IPPROTO_ROUTING, "3b000400 00000000",
     {{{"protocol", 0, 8}, {"hdrlen", 8, 8}, {"kind", 16, 8}, {"left", 24, 8}, {"last", 32, 8},
       {"flags", 40, 8}, {"tag", 48, 16}}},
     kExtensionLength, {{{"segment", "", 1, 16}}}},
    {"fragment", kIp, IPPROTO_FRAGMENT, "3b000000 00000000",
     {{{"protocol", 0, 8}, {"offset", 16, 13}, {"more", 31, 1}, {"id", 32, 32}}}},
    {"tcp", kIp, IPPROTO_TCP, "c0000050 00000000 00000000 5002ffff 00000000",
     {{{"sport", 0, 16}, {"dport", 16, 16}, {"seq", 32, 32}, {"ack", 64, 32}, {"offset", 96, 8},
       {"flags", 104, 8}, {"window", 112, 16}, {"checksum", 128, 16}, {"urgent", 144, 16}}},
     {{"", 96, 4}, 4},
     {{{"nop", "01"}, {"mss", "0204", 1, 2}, {"wscale", "0303", 1, 1}, {"sack-permitted", "0402"},
       {"sack", "050a", 2, 4}, {"timestamps", "080a", 2, 4}, kRaw}}},
    {"udp", kIp, IPPROTO_UDP, "c0000035 00000000",
     {{{"sport", 0, 16}, {"dport", 16, 16}, {"length", 32, 16}, {"checksum", 48, 16}}}},
    {"icmp", kIp, IPPROTO_ICMP, "08000000 00000000", kIcmpFields},
    {"icmpv6", kIp, IPPROTO_ICMPV6, "80000000 00000000", kIcmpFields},
    {"gre", kIp, IPPROTO_GRE, "0000 0000", {{{"flags", 0, 16}, {"type", 16, 16}}}, {},
     {{{"checksum", "", 1, 2}, {"key", "", 1, 4}, {"seq", "", 1, 4}}}},
    {"vxlan", kUdp, kVxlanPort, "08000000 00000100", {{{"flags", 0, 8}, {"vni", 32, 24}}}},
    {"geneve", kUdp, kGenevePort, "00000000 00000100",
     {{{"optlen", 2, 6}, {"flags", 8, 8}, {"type", 16, 16}, {"vni", 32, 24}}},
     {{"", 2, 6}, 4, 8}, {{kRaw}}},
});
// clang-format on

const Field* find_named(std::span<const Field> fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() || name.empty() ? nullptr : &*found;
}

}  // namespace

std::uint64_t Field::read(ByteView header) const {
  std::uint64_t number = 0;
  for (std::size_t at = offset; at < offset + bits; ++at)
    number = number << 1 | ((header[at / 8] >> (7 - at % 8)) & 1);
  return number;
}

void Field::write(MutableByteView header, std::uint64_t number) const {
  for (std::size_t at = offset + bits; at-- > offset; number >>= 1) {
    const unsigned bit = 0x80U >> at % 8;
    header[at / 8] = (header[at / 8] & ~bit) | ((number & 1) != 0 ? bit : 0);
  }
}

const Field* Protocol::find(std::string_view field) const { return find_named(fields, field); }

const Field* Layer::find(std::string_view name) const {
  const Field* fixed = protocol->find(name);
  return fixed != nullptr ? fixed : find_named(options, name);
}

std::span<const Protocol> all_protocols() { return kProtocols; }

const Protocol* find_protocol(std::string_view name) {
  const auto* found = std::ranges::find(kProtocols, name, &Protocol::name);
  return found == kProtocols.end() ? nullptr : found;
}

}  // namespace skep::testing
