#include "capture/flow.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

namespace skep {
namespace {

constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;

std::uint16_t big_endian_at(ByteView bytes, std::size_t offset) {
  return __builtin_bswap16(read_unaligned<std::uint16_t>(&bytes[offset]));
}

// A sum of the two ends forgets which was which.
template <typename Word>
std::uint64_t sum_at(ByteView bytes, std::size_t offset, std::size_t distance = sizeof(Word)) {
  return std::uint64_t{read_unaligned<Word>(&bytes[offset])} +
         read_unaligned<Word>(&bytes[offset + distance]);
}

std::uint64_t sum_ports(std::uint8_t protocol, ByteView packet, std::size_t offset) {
  const bool has_ports =
      protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
  return has_ports && packet.size() >= offset + 4 ? sum_at<std::uint16_t>(packet, offset) : 0;
}

std::uint64_t sum_ends(ByteView frame) {
  if (frame.size() < ETH_HLEN) return 0;
  std::size_t offset = ETH_HLEN;
  std::uint16_t type = big_endian_at(frame, offset - 2);
  while ((type == ETH_P_8021Q || type == ETH_P_8021AD) && frame.size() >= offset + 4) {
    offset += 4;
    type = big_endian_at(frame, offset - 2);
  }
  const ByteView ip = frame.subspan(offset);
  if (type == ETH_P_IP && ip.size() >= 20) {
    const bool is_fragment = (big_endian_at(ip, 6) & 0x3fff) != 0;
    return sum_at<std::uint32_t>(ip, 12) * kOdd +
           (is_fragment ? 0 : sum_ports(ip[9], ip, (ip[0] & 15U) * std::size_t{4}));
  }
  if (type == ETH_P_IPV6 && ip.size() >= 40) {
    return (sum_at<std::uint64_t>(ip, 8, 16) ^
            __builtin_bswap64(sum_at<std::uint64_t>(ip, 16, 16))) *
               kOdd +
           sum_ports(ip[6], ip, 40);
  }
  return sum_at<std::uint32_t>(frame, 2, ETH_ALEN);
}

}  // namespace

std::uint32_t hash_flow(ByteView frame) {
  const std::uint64_t mixed = sum_ends(frame) * kOdd;
  return (mixed ^ mixed >> 32) * kOdd >> 32;
}

}  // namespace skep
