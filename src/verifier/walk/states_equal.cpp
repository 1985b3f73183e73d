// Whether a saved state covers the current one, so that all which follows is already known to be
// safe.
//
// Frames are compared register by register (regsafe) and slot by slot (stacksafe). What is dead
// matches anything, and so does a scalar that is not precise. A precise scalar must lie within the
// saved bounds and tnum. A pointer must be of the same kind and base, with an offset within the
// saved one, and a packet pointer needs at least the saved range.
//
// Ids are only names. Two states agree if their ids can be paired throughout, so that what is
// linked in the saved state is linked in the current one. Older kernels leave that out for scalars,
// which is unsound, and so it is left out for them here.

#include "verifier/walk/states_equal.h"

#include <algorithm>

namespace skep::verifier {
namespace {

constexpr std::uint64_t kAllMisc = 0x0101010101010101;
static_assert(Byte::kMisc == Byte{1} && Byte::kInvalid == Byte{0});

// A kernel without 32-bit bounds has none to compare. Ours then only say how it would truncate.
bool covers(const Subject& subject, const Scalar& saved, const Scalar& now) {
  if (subject.has(Feature::kAlu32Bounds)) return saved.covers(now);
  return saved.whole.covers(now.whole) && saved.var_off.covers(now.var_off);
}

bool have_same_base(const Register& a, const Register& b) {
  return a.flags == b.flags && a.subject == b.subject && a.btf == b.btf &&
         (a.owner == b.owner || a.is(Kind::kPtrToBtfId));
}

// The scalar in the first bytes of a slot, where plain data stands for any. Null if there is none.
const Register* find_scalar(const Slot& slot, std::size_t bytes) {
  static const Register anything = Register::scalar();
  if (slot.holds_scalar() && slot.bytes[bytes - 1] == Byte::kSpill) return &slot.held;
  const auto is_plain = [](Byte byte) { return byte <= Byte::kMisc; };
  return std::ranges::all_of(std::span(slot.bytes).first(bytes), is_plain) ? &anything : nullptr;
}

}  // namespace

bool have_same_calls(const State& a, const State& b) {
  return std::ranges::equal(a.frames, b.frames, {}, &Frame::call_site, &Frame::call_site);
}

Matcher::Matcher(const Subject& subject, const std::vector<Site>& sites)
    : subject_(subject),
      sites_(sites),
      uses_marks_(!subject.has(Feature::kCallchainStackLiveness) &&
                  !subject.has(Feature::kStaticStackLiveness)),
      telling_bits_(subject.has(Feature::kUninitStackReads) ? ~kAllMisc : ~std::uint64_t{0}) {}

// Ids are only names, so two states agree if theirs can be paired up.
bool Matcher::check_ids(std::uint32_t saved, std::uint32_t now) {
  if (saved == 0 || (now == 0 && subject_.has(Feature::kRegsafePointerIds))) return saved == now;
  for (const auto& [first, second] : id_map_) {
    if (first == saved) return second == now;
    if (second == now && subject_.has(Feature::kRegsafeScalarIds)) return false;
  }
  id_map_.emplace_back(saved, now);
  return true;
}

bool Matcher::regs_exact(const Register& saved, const Register& now) {
  return saved.kind == now.kind && have_same_base(saved, now) && saved.offset == now.offset &&
         saved.range == now.range && saved.value == now.value && check_ids(saved.id, now.id) &&
         check_ids(saved.ref_obj_id, now.ref_obj_id) &&
         (!saved.is(Kind::kPtrToBtfId) || check_ids(saved.owner, now.owner));
}

bool Matcher::scalar_safe(const Register& saved, const Register& now) {
  const bool is_wildcard =
      !saved.precise && (!now.precise || subject_.has(Feature::kImpreciseCheckpoints));
  if (is_wildcard && strictness_ == Strictness::kSafety) return true;
  if (!covers(subject_, saved.value, now.value)) return false;
  if (!subject_.has(Feature::kRegsafeScalarIds) ||
      (saved.id == 0 && subject_.has(Feature::kUnlinkedScalarsMatch)))
    return true;
  if (((saved.id ^ now.id) & kAddConst) != 0 ||
      ((saved.id & kAddConst) != 0 && saved.offset != now.offset))
    return false;
  const std::uint32_t first = saved.id != 0 ? saved.id : --spare_id_;
  const std::uint32_t second = now.id != 0 ? now.id : --spare_id_;
  return check_ids(first, second) &&
         ((saved.id & kAddConst) == 0 || check_ids(first & ~kAddConst, second & ~kAddConst));
}

bool Matcher::packet_range_safe(const Register& saved, const Register& now) const {
  const bool is_marked = saved.range < 0 || now.range < 0;
  return is_marked && subject_.has(Feature::kPktEndMarksMatch) ? saved.range == now.range
                                                               : saved.range <= now.range;
}

// Most pointers had to be the very same, down to their ids.
bool Matcher::old_pointer_safe(const Register& saved, const Register& now) {
  if (!have_same_base(saved, now) || saved.offset != now.offset) return false;
  if (saved.id == now.id && saved.ref_obj_id == now.ref_obj_id && saved.range == now.range &&
      saved.value == now.value)
    return true;
  if (saved.is_in_packet())
    return packet_range_safe(saved, now) && (saved.id == 0 || check_ids(saved.id, now.id)) &&
           covers(subject_, saved.value, now.value);
  if (!saved.is(Kind::kPtrToMapValue) && !saved.is(Kind::kPtrToMapKey)) return false;
  return saved.has(flag::kMaybeNull) ? check_ids(saved.id, now.id)
                                     : covers(subject_, saved.value, now.value);
}

bool Matcher::regsafe(const Register& saved, const Register& now) {
  if (strictness_ == Strictness::kExact) return regs_exact(saved, now);
  if (saved.is(Kind::kNotInit))
    return strictness_ == Strictness::kSafety || subject_.has(Feature::kLoopsIgnoreUnset) ||
           now.is(Kind::kNotInit);
  if (saved.kind != now.kind) return false;
  if (!subject_.has(Feature::kRegsafePointerIds) && !saved.is_scalar())
    return old_pointer_safe(saved, now);
  const auto offsets_cover = [&] {
    if (saved.offset == now.offset) return covers(subject_, saved.value, now.value);
    return subject_.has(Feature::kPtrOffsetInVarOff) && saved.offset == 0 &&
           now.has_fixed_offset() && saved.value.contains(now.fixed_offset());
  };
  switch (saved.kind) {
    case Kind::kScalar: return scalar_safe(saved, now);
    case Kind::kPtrToMapKey:
    case Kind::kPtrToMapValue:
    case Kind::kPtrToMem:
    case Kind::kPtrToBuf:
    case Kind::kPtrToTpBuffer:
      return have_same_base(saved, now) && offsets_cover() && check_ids(saved.id, now.id) &&
             check_ids(saved.ref_obj_id, now.ref_obj_id);
    case Kind::kPtrToPacket:
    case Kind::kPtrToPacketMeta:
      // Pointers with one id must keep their distances.
      return packet_range_safe(saved, now) && check_ids(saved.id, now.id) && offsets_cover() &&
             (!subject_.has(Feature::kPtrOffsetInVarOff) ||
              saved.value.least() == now.value.least());
    case Kind::kPtrToArena: return true;
    default: return regs_exact(saved, now);
  }
}

bool Matcher::stacksafe(const Slot& saved, const Slot* now) {
  if (wants_same_bytes_ && (now == nullptr || saved.packed() != now->packed())) return false;
  if ((saved.packed() & telling_bits_) == 0) return true;
  if (now == nullptr) return false;
  // A scalar is compared as such, if the other slot has one there, or plain data.
  std::size_t scalar_bytes = 0;
  if (saved.holds_scalar() && subject_.has(Feature::kSpillVsMisc)) {
    const std::size_t bytes =
        saved.bytes[7] == Byte::kSpill || !subject_.has(Feature::kStaticStackLiveness) ? 8 : 4;
    if (saved.bytes[bytes - 1] == Byte::kSpill && find_scalar(*now, bytes) != nullptr)
      scalar_bytes = bytes;
  }
  const Byte most_ignored = subject_.has(Feature::kUninitStackReads) ? Byte::kMisc : Byte::kInvalid;
  for (std::size_t i = scalar_bytes; i < saved.bytes.size() && saved.packed() != now->packed();
       ++i) {
    const bool is_zero_for_data = saved.bytes[i] == Byte::kMisc && now->bytes[i] == Byte::kZero;
    if (saved.bytes[i] > most_ignored && saved.bytes[i] != now->bytes[i] && !is_zero_for_data)
      return false;
  }
  if (scalar_bytes != 0) return regsafe(saved.held, *find_scalar(*now, scalar_bytes));
  if (!saved.is_special()) return true;
  if (saved.is(Byte::kSpill)) return regsafe(saved.held, now->held);
  if (saved.is(Byte::kIterator) && saved.held.flags != now->held.flags &&
      subject_.has(Feature::kIteratorTypesCompared))
    return false;
  return saved.held.subject == now->held.subject && saved.held.range == now->held.range &&
         saved.held.offset == now->held.offset &&
         check_ids(saved.held.ref_obj_id, now->held.ref_obj_id);
}

bool Matcher::register_matches(const Frame& saved, const Frame& now, std::size_t r,
                               std::uint16_t live_registers) {
  return (live_registers >> r & 1) == 0 || (skips_unread_ && !saved.marks[r].read) ||
         regsafe(saved.registers[r], now.registers[r]);
}

bool Matcher::slot_matches(const Frame& saved, const Frame& now, std::size_t slot) {
  const Slot& old = saved.stack[slot];
  if (!wants_same_bytes_ && (old.packed() & telling_bits_) == 0) return true;
  return (skips_unread_ && !old.marks.read) ||
         stacksafe(old, slot < now.stack.size() ? &now.stack[slot] : nullptr);
}

bool Matcher::frames_equal(const Frame& saved, const Frame& now, std::uint16_t live_registers) {
  if (saved.rounds > now.rounds) return false;
  const auto fail_at = [&](std::size_t index) {
    difference->index = index;
    return false;
  };
  for (std::size_t r = 0; r < kFrameRegister; ++r) {
    if (!register_matches(saved, now, r, live_registers)) return fail_at(r);
  }
  for (std::size_t slot = 0, count = saved.stack.size(); slot < count; ++slot) {
    if (!slot_matches(saved, now, slot)) return fail_at(kRegisterCount + slot);
  }
  return true;
}

void Matcher::begin(Strictness strictness) {
  strictness_ = strictness;
  skips_unread_ = uses_marks_ && strictness == Strictness::kSafety;
  wants_same_bytes_ =
      strictness == Strictness::kExact ||
      (strictness == Strictness::kRanges && !subject_.has(Feature::kLoopsIgnoreUnset));
  id_map_.clear();
  spare_id_ = 0;
}

std::uint16_t Matcher::live_registers_of(const State& state, std::size_t frame,
                                         std::uint32_t slot) const {
  return sites_[frame + 1 == state.frames.size() ? slot : state.frames[frame + 1].call_site]
      .live_registers;
}

// Ids that are paired already only make a match harder, so one place can be tried by itself.
[[gnu::flatten]] bool Matcher::differ_at(Place place, const State& saved, const State& now,
                                         std::uint32_t slot, Strictness strictness) {
  if (saved.frames.size() != now.frames.size()) return true;
  if (place.frame >= saved.frames.size()) return false;
  begin(strictness);
  const Frame& old = saved.frames[place.frame];
  const Frame& current = now.frames[place.frame];
  if (!place.is_slot())
    return !register_matches(old, current, place.index,
                             live_registers_of(saved, place.frame, slot));
  const std::size_t index = place.index - kRegisterCount;
  return index < old.stack.size() && !slot_matches(old, current, index);
}

[[gnu::flatten]] bool Matcher::states_equal(const State& saved, const State& now,
                                            std::uint32_t slot, Strictness strictness) {
  begin(strictness);
  difference.reset();
  const auto are_paired = [&](std::uint32_t a, std::uint32_t b) {
    return subject_.has(Feature::kRegsafePointerIds) ? check_ids(a, b) : a == b;
  };
  if (!have_same_calls(saved, now) || saved.rcu_sections != now.rcu_sections ||
      saved.preemption_guards != now.preemption_guards || saved.may_sleep != now.may_sleep)
    return false;
  const auto are_alike = [&](const Lock& a, const Lock& b) {
    return a.is_held == b.is_held && a.kind == b.kind && a.btf == b.btf && a.subject == b.subject &&
           are_paired(a.id, b.id);
  };
  if (saved.irq_sections != now.irq_sections || !are_alike(saved.lock, now.lock) ||
      !std::ranges::equal(saved.outer_locks, now.outer_locks, are_alike))
    return false;
  if (!std::ranges::equal(
          saved.references, now.references,
          [&](const Reference& a, const Reference& b) { return are_paired(a.id, b.id); }))
    return false;
  for (std::size_t frame = 0; frame < saved.frames.size(); ++frame) {
    difference = Place{static_cast<std::uint8_t>(frame), kFrameRegister};
    if (!subject_.has(Feature::kRegsafePointerIds)) id_map_.clear();
    if (frames_equal(saved.frames[frame], now.frames[frame], live_registers_of(saved, frame, slot)))
      continue;
    if (difference->index == kFrameRegister) difference.reset();
    return false;
  }
  return true;
}

void Matcher::widen(const State& earlier, State& now) {
  id_map_.clear();
  const auto widen_one = [&](const Register& before, Register& after) {
    if (!before.is_scalar() || !after.is_scalar() || before.precise || after.precise) return;
    if (subject_.has(Feature::kSingularIdsCleared)
            ? before.value == after.value && before.offset == after.offset
            : regs_exact(before, after))
      return;
    after = {.kind = Kind::kScalar, .origin = after.origin};
  };
  for (std::size_t index = earlier.frames.size(); index-- > 0;) {
    const Frame& before = earlier.frames[index];
    Frame& after = now.frames[index];
    for (std::size_t r = 0; r < kFrameRegister; ++r)
      widen_one(before.registers[r], after.registers[r]);
    for (std::size_t slot = 0; slot < std::min(before.stack.size(), after.stack.size()); ++slot) {
      if (before.stack[slot].is(Byte::kSpill) && after.stack[slot].is(Byte::kSpill))
        widen_one(before.stack[slot].held, after.stack[slot].held);
    }
  }
}

}  // namespace skep::verifier
