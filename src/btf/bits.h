#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/text.h"
#include "btf/btf.h"

namespace skep::btf {

// Up to 128 bits, counted from the least significant bit of the first byte.
struct BitField {
  std::uint64_t offset = 0;
  std::uint32_t width = 0;
};

// The bits that a lone integer, enum or pointer takes.
BitField whole_field(Type scalar);

// A member's bits within its parent, if it is a bitfield in either of BTF's two encodings.
std::optional<BitField> bitfield_of(const Member& member, Type resolved);

Uint128 read_bits(ByteView bytes, BitField field);

// There the bits are counted from the most significant of the first byte.
Uint128 read_big_endian_bits(ByteView bytes, BitField field);

void write_bits(MutableByteView bytes, BitField field, Uint128 value);

}  // namespace skep::btf
