#include "btf/bits.h"

#include "base/error.h"

namespace skep::btf {
namespace {

void check_field(ByteView bytes, BitField field) {
  if (field.width > 128) fail("a number of {} bits is too wide", field.width);
  slice(bytes, 0, (field.offset + field.width + 7) / 8);
}

bool is_whole_bytes(BitField field) { return field.offset % 8 == 0 && field.width % 8 == 0; }

}  // namespace

BitField whole_field(Type scalar) {
  if (scalar.is(Kind::kInt)) return {scalar.int_offset_bits(), scalar.int_bits()};
  return {0, scalar.size_bytes() * 8};
}

std::optional<BitField> bitfield_of(const Member& member, Type resolved) {
  if (member.bitfield_bits != 0) return BitField{member.offset_bits, member.bitfield_bits};
  if (!resolved.is(Kind::kInt)) return std::nullopt;
  const BitField field{std::uint64_t{member.offset_bits} + resolved.int_offset_bits(),
                       resolved.int_bits()};
  if (field.offset % 8 == 0 && field.width == resolved.size_bytes() * 8) return std::nullopt;
  return field;
}

Uint128 read_bits(ByteView bytes, BitField field) {
  check_field(bytes, field);
  Uint128 value = 0;
  if (field.width > 0 && is_whole_bytes(field)) {
    std::memcpy(&value, &bytes[field.offset / 8], field.width / 8);
    return value;
  }
  for (std::uint32_t bit = 0; bit < field.width; ++bit) {
    const std::uint64_t at = field.offset + bit;
    value |= Uint128{(bytes[at / 8] >> (at % 8)) & 1U} << bit;
  }
  return value;
}

Uint128 read_big_endian_bits(ByteView bytes, BitField field) {
  check_field(bytes, field);
  Uint128 value = 0;
  for (std::uint64_t at = field.offset; at < field.offset + field.width; ++at)
    value = value << 1 | ((bytes[at / 8] >> (7 - (at % 8))) & 1U);
  return value;
}

void write_bits(MutableByteView bytes, BitField field, Uint128 value) {
  check_field(bytes, field);
  if (field.width > 0 && is_whole_bytes(field)) {
    std::memcpy(&bytes[field.offset / 8], &value, field.width / 8);
    return;
  }
  for (std::uint32_t bit = 0; bit < field.width; ++bit) {
    const std::uint64_t at = field.offset + bit;
    const unsigned mask = 1U << (at % 8);
    bytes[at / 8] = (bytes[at / 8] & ~mask) | (((value >> bit) & 1) != 0 ? mask : 0);
  }
}

}  // namespace skep::btf
