#pragma once

#include <cstdint>
#include <limits>

#include "vm/jit/analysis/range.h"
#include "vm/region.h"

namespace skep::jit {

// What a value's range counts from.
enum class Origin : std::uint8_t {
  kUnreached,  // No run has been seen to get here.
  kZero,       // A number, which may be an address that we know nothing about.
  kFrame,
  kContext,
  kPacket,
  kPacketEnd,
  kMapValue,
  kRecord,  // Of a ring buffer.
};

// Whether only the running thread sees such memory.
constexpr bool is_private(Origin origin) {
  return origin >= Origin::kFrame && origin != Origin::kMapValue;
}

// An element of the lattice of RangeAnalysis: what holds of a value on every path to some point.
struct Fact {
  static constexpr std::int64_t kNoRoom = std::numeric_limits<std::int32_t>::min();

  Origin origin = Origin::kZero;
  Range range;
  bool may_be_null = false;
  std::uint16_t frames = 0;  // Of a frame's pointer: a bit for each depth that it may be at.

  // Of a packet pointer: the packet ends at least this far past it.
  std::int64_t room = kNoRoom;

  // Of a map value or a record: how much of it may be read, and written.
  std::uint32_t readable_bytes = 0;
  std::uint32_t writable_bytes = 0;

  static Fact unreached() { return {.origin = Origin::kUnreached}; }
  static Fact number(Range range) { return {.range = range}; }
  static Fact pointer(Origin origin) { return {.origin = origin, .range = Range::of(0)}; }
  static Fact frame(std::int64_t depth) {
    return {.origin = Origin::kFrame,
            .range = Range::of(0),
            .frames = static_cast<std::uint16_t>(1U << depth)};
  }
  static Fact value_in(const vm::Region& region);

  bool is_number() const { return origin == Origin::kZero; }
  bool is_pointer() const { return origin > Origin::kZero; }
  bool is_null() const { return is_number() && range == Range::of(0); }

  // Its range as a plain number.
  Range as_number() const { return is_number() ? range : Range{}; }

  Fact plus(Range distance) const;

  bool operator==(const Fact&) const = default;
};

// What holds if either does.
Fact join(const Fact& a, const Fact& b);

// A fact that covers `grown`, and that can grow only a few more times.
Fact widen(const Fact& old, const Fact& grown);

}  // namespace skep::jit
