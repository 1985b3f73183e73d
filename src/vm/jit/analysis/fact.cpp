#include "vm/jit/analysis/fact.h"

#include <algorithm>
#include <array>

namespace skep::jit {

Fact Fact::value_in(const vm::Region& region) {
  Fact fact = pointer(Origin::kMapValue);
  fact.readable_bytes = region.readable ? region.piece_bytes : 0;
  fact.writable_bytes = region.writable ? region.piece_bytes : 0;
  return fact;
}

Fact Fact::plus(Range distance) const {
  if (origin == Origin::kUnreached || distance == Range::of(0)) return *this;
  if (may_be_null || origin == Origin::kPacketEnd) return {};
  Fact sum = *this;
  sum.range = apply(Op::kAdd, 64, range, distance);
  const bool keeps_room = room != kNoRoom && distance.within({kNoRoom, -kNoRoom});
  sum.room = keeps_room ? std::max(room - distance.high, kNoRoom) : kNoRoom;
  return sum;
}

Fact join(const Fact& a, const Fact& b) {
  if (a.origin == Origin::kUnreached) return b;
  if (b.origin == Origin::kUnreached) return a;
  if (a.origin != b.origin) {
    if (!a.is_null() && !b.is_null()) return {};
    Fact pointer = a.is_null() ? b : a;
    pointer.may_be_null = true;
    return pointer;
  }
  return {.origin = a.origin,
          .range = a.range.joined(b.range),
          .may_be_null = a.may_be_null || b.may_be_null,
          .frames = static_cast<std::uint16_t>(a.frames | b.frames),
          .room = std::min(a.room, b.room),
          .readable_bytes = std::min(a.readable_bytes, b.readable_bytes),
          .writable_bytes = std::min(a.writable_bytes, b.writable_bytes)};
}

Fact widen(const Fact& old, const Fact& grown) {
  if (old.origin != grown.origin) return grown;
  // Each stop leaves space to add to a value without overflow, so that a later test can bound it.
  constexpr auto kStops = std::to_array<std::int64_t>({0, 1 << 30, 0xffff'ffff, 1LL << 48});
  const auto stop_beyond = [&](std::int64_t bound, std::int64_t sign, std::int64_t last) {
    for (const std::int64_t stop : kStops) {
      if (sign > 0 ? bound <= stop : bound >= -stop) return stop * sign;
    }
    return last;
  };
  Fact wide = grown;
  if (grown.range.low < old.range.low)
    wide.range.low = stop_beyond(grown.range.low, -1, Range{}.low);
  if (grown.range.high > old.range.high)
    wide.range.high = stop_beyond(grown.range.high, 1, Range{}.high);
  if (grown.room < old.room)
    wide.room =
        grown.room > 0 && old.room > 8 ? std::min<std::int64_t>(grown.room, 8) : Fact::kNoRoom;
  return wide;
}

}  // namespace skep::jit
