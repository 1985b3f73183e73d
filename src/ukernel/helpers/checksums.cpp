// The Internet checksum of RFC 1071, and the incremental update of RFC 1624. Words are added as
// they lie in memory, since a ones' complement sum is the same in either byte order.

#include <bit>

#include "ukernel/helpers/define.h"
#include "ukernel/helpers/writable.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kFieldSizeMask = 0x0f;
constexpr std::uint64_t kPseudoHeader = 0x10;
constexpr std::uint64_t kZeroMeansNone = 0x20;
constexpr std::uint64_t kEvenIfNone = 0x40;
constexpr std::uint64_t kIpv6Flag = 0x80;

// Adding a number to itself with its halves exchanged leaves their sum, with its carry added back,
// in the upper half.
constexpr std::uint64_t fold(std::uint64_t sum, unsigned bits) {
  const std::uint32_t half = (sum + std::rotl(sum, 32)) >> 32;
  return bits == 32 ? half : (half + std::rotl(half, 16)) >> 16;
}

std::uint32_t add_up(const std::uint8_t* data, std::uint32_t bytes, std::uint64_t sum) {
  std::uint32_t offset = 0;
  for (; offset + 4 <= bytes; offset += 4) sum += read_unaligned<std::uint32_t>(data + offset);
  for (; offset < bytes; ++offset) sum += std::uint64_t{data[offset]} << offset % 4 * 8;
  return fold(sum, 32);
}

std::uint64_t difference(Thread& /*thread*/, Input from, std::uint32_t from_bytes, Input to,
                         std::uint32_t to_bytes, std::uint32_t seed) {
  if (from_bytes == 0) return fold(add_up(to.bytes, to_bytes, seed), 16);
  if (to_bytes == 0) return fold(~add_up(from.bytes, from_bytes, ~seed), 16);
  const std::uint32_t removed = ~add_up(from.bytes, from_bytes, 0);
  return fold(std::uint64_t{add_up(to.bytes, to_bytes, seed)} + removed, 16);
}

// A size of 0 means that `to` is already a difference. False for any other size but 2 and 4.
//
// Ones' complement has two zeroes. Linux widens the field before it inverts it, which adds 0xffff,
// so that a sum of nothing is stored as 0. Only its 16-bit arithmetic stores that as 0xffff.
bool replace(std::uint8_t* field, std::uint64_t from, std::uint32_t to, std::uint64_t bytes,
             bool is_16_bit) {
  std::uint64_t sum = to;
  if (bytes == 0 && from != 0) return false;
  if (bytes == 2) sum = (to & low_bits(16)) + (~from & low_bits(16));
  if (bytes == 4) sum += ~from & low_bits(32);
  if (bytes != 0 && bytes != 2 && bytes != 4) return false;
  sum += ~read_unaligned<std::uint16_t>(field) & low_bits(is_16_bit ? 16 : 32);
  write_unaligned<std::uint16_t>(field, ~fold(sum, 16));
  return true;
}

std::uint8_t* find_checksum(Thread& thread, std::uint32_t offset) {
  return offset % 2 == 0 && offset <= 0xffff ? make_writable(thread, offset, 2) : nullptr;
}

std::int64_t replace_network(Thread& thread, Context /*context*/, std::uint32_t offset,
                             std::uint64_t from, std::uint32_t to, std::uint64_t flags) {
  if ((flags & ~kFieldSizeMask) != 0) return -EINVAL;
  std::uint8_t* field = find_checksum(thread, offset);
  if (field == nullptr) return -EFAULT;
  return replace(field, from, to, flags, flags == 2) ? 0 : -EINVAL;
}

std::int64_t replace_transport(Thread& thread, Context /*context*/, std::uint32_t offset,
                               std::uint64_t from, std::uint32_t to, std::uint64_t flags) {
  constexpr std::uint64_t kKnown =
      kFieldSizeMask | kPseudoHeader | kZeroMeansNone | kEvenIfNone | kIpv6Flag;
  if ((flags & ~kKnown) != 0) return -EINVAL;
  std::uint8_t* field = find_checksum(thread, offset);
  if (field == nullptr) return -EFAULT;

  // In UDP, zero says that there is no checksum, and a real zero is sent as all ones.
  const auto is_none = [&] {
    return (flags & kZeroMeansNone) != 0 && read_unaligned<std::uint16_t>(field) == 0;
  };
  if (is_none() && (flags & kEvenIfNone) == 0) return 0;
  if (!replace(field, from, to, flags & kFieldSizeMask, false)) return -EINVAL;
  if (is_none()) write_unaligned<std::uint16_t>(field, 0xffff);
  return 0;
}

// It applies only to a packet whose checksum a device has computed.
std::int64_t update_device_sum(Thread& /*thread*/, Context /*context*/) { return -kNotSupported; }

}  // namespace

std::vector<Helper> checksum_helpers() {
  return {
      implement<helper_id("csum_diff"), difference>(),
      implement<helper_id("l3_csum_replace"), replace_network>(kForSocketBuffers),
      implement<helper_id("l4_csum_replace"), replace_transport>(kForSocketBuffers),
      implement<helper_id("csum_update"), update_device_sum>(kForSocketBuffers),
  };
}

}  // namespace skep::ukernel
