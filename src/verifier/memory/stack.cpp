// The stack, as slots of eight bytes.
//
// Each byte is invalid (never written), misc (unknown data), zero, or part of a spill, a dynptr or
// an iterator. A spill keeps the whole register, so a fill gives back a pointer, or a scalar with
// its bounds and id. A pointer must be spilled and filled whole. Writing over any part of a spill
// turns the rest into misc, and an access at a variable offset is taken to touch every byte that it
// might.
//
// Kernels differ in which scalars they spill and which they reduce to misc or zero bytes. That
// changes both what can be proved and which states match.

#include <algorithm>

#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

std::size_t slot_at(std::int64_t offset) { return (-offset - 1) / 8; }

// The bytes that an access may touch, as offsets from the top of its frame.
struct Span {
  std::int64_t first;
  std::int64_t end;
};

Span span_of(const Register& pointer, const Access& access) {
  return {access.offset + pointer.value.least(),
          access.offset + pointer.value.greatest() + access.bytes};
}

// What was spilled is now just data.
void scrub(Slot& slot) {
  if (slot.is_special())
    std::ranges::replace_if(
        slot.bytes, [](Byte byte) { return byte != Byte::kInvalid; }, Byte::kMisc);
  slot.held = {};
}

Place place_of(const Register& pointer, std::size_t slot) {
  return {static_cast<std::uint8_t>(pointer.subject),
          static_cast<std::uint8_t>(kRegisterCount + slot)};
}

std::string_view log_direction(const Access& access) {
  if (access.is_by_helper) return "indirect access to";
  return access.writes ? "write to" : "read from";
}

[[noreturn]] void reject_unwritten(const Access& access, std::int64_t offset) {
  blame(denied("invalid {}read from stack R{} off {}+{} size {}",
               access.is_by_helper ? "indirect " : "", access.base, access.offset,
               offset - access.offset, access.bytes),
        access.base, advice::kInitialise,
        "this reads the stack at r10{}, which may not have been written", offset);
}

void spill(Path& path, Slot& slot, const Register& value, const Access& access) {
  slot.held = value;
  for (std::size_t i = 0; i < slot.bytes.size(); ++i) {
    const bool stays = slot.bytes[i] == Byte::kInvalid ||
                       (slot.bytes[i] == Byte::kZero && path.has(Feature::kZeroSpills));
    if (i < access.bytes || !stays) slot.bytes[i] = i < access.bytes ? Byte::kSpill : Byte::kMisc;
  }
}

// Whether a kernel remembers this scalar when it is stored, and not just that something was.
bool remembers(const Path& path, const Scalar& scalar, const Access& access, bool is_immediate) {
  if (access.bytes < 8 && !path.has(Feature::kNarrowSpills)) return false;
  if (is_immediate && !path.has(Feature::kStImmSpills)) return false;
  if (scalar.is_zero()) return path.has(Feature::kZeroSpills);
  return scalar.is_constant() || path.has(Feature::kUnboundedSpills) ||
         (path.has(Feature::kBoundedSpills) && scalar != Scalar{});
}

// Zero is remembered byte by byte.
Byte byte_for(Path& path, const Access& access) {
  const bool is_immediate = !access.value && path.instruction().type() == InstructionClass::kSt;
  if (is_immediate)
    return path.instruction().imm == 0 && path.has(Feature::kStImmSpills) ? Byte::kZero
                                                                          : Byte::kMisc;
  if (!access.value || !path.at(*access.value).is_null()) return Byte::kMisc;
  path.mark_precise(*access.value);
  return Byte::kZero;
}

void write_fixed(Path& path, const Access& access) {
  const Register pointer = path.at(access.base);
  const std::int64_t offset = span_of(pointer, access).first;
  const std::size_t index = slot_at(offset);
  overwrite_dynptr(path, pointer.subject, index);
  Slot& slot = path.now.frames[pointer.subject].stack[index];
  const bool is_immediate = !access.value && path.instruction().type() == InstructionClass::kSt;
  Register constant = path.make_constant(std::int64_t{path.instruction().imm});
  Register* value = access.value ? &path.at(*access.value) : (is_immediate ? &constant : nullptr);

  const bool spills = value != nullptr &&
                      (value->is_pointer() ||
                       (offset % 8 == 0 && remembers(path, value->value, access, is_immediate)));
  if (!spills) {
    scrub(slot);
    std::fill_n(&slot.bytes[offset & 7], access.bytes, byte_for(path, access));
  } else if (value->is_pointer()) {
    if (access.bytes != 8)
      blame(denied("invalid size of register spill"), *access.value, advice::kNone,
            "a pointer must be stored on the stack whole");
    if (value->is(Kind::kPtrToStack) && pointer.subject != path.frame_index())
      blame(invalid("cannot spill pointers to stack into stack frame of the caller"), *access.value,
            advice::kNone, "a pointer to the stack cannot be stored in a caller's frame");
    spill(path, slot, *value, access);
  } else {
    const bool fits = value->value.width() <= access.bytes * 8;
    if (access.value && access.base != kFrameRegister && !path.has(Feature::kStackAccessHistory))
      path.mark_precise(*access.value);
    if (fits && path.has(Feature::kUnboundedSpills)) path.link_copies(*value);
    spill(path, slot, *value, access);
    if (!fits) slot.held.id = slot.held.offset = 0;
  }
  if (spills) path.annotate_step().spill = place_of(pointer, index);
  if (access.bytes == 8) path.liveness.write_slot(path.now, pointer.subject, index);
}

void write_variable(Path& path, const Access& access) {
  const Register pointer = path.at(access.base);
  const Span span = span_of(pointer, access);
  const bool is_zero = access.value ? path.at(*access.value).is_null()
                                    : path.instruction().type() == InstructionClass::kSt &&
                                          path.instruction().imm == 0;
  bool kept_zero = false;
  for (std::int64_t at = span.first; at < span.end; ++at) {
    overwrite_dynptr(path, pointer.subject, slot_at(at));
    Slot& slot = path.now.frames[pointer.subject].stack[slot_at(at)];
    Byte& byte = slot.bytes[at & 7];
    if (is_zero && (byte == Byte::kZero || (byte == Byte::kSpill && slot.held.is_null()))) {
      kept_zero = true;
    } else {
      scrub(slot);
      byte = Byte::kMisc;
    }
  }
  if (kept_zero && access.value) path.mark_precise(*access.value);
}

Register read_plain(Path& path, const Frame& frame, Span span) {
  for (std::int64_t at = span.first; at < span.end; ++at) {
    if (frame.stack[slot_at(at)].bytes[at & 7] != Byte::kZero) return path.make_scalar();
  }
  Register zero = path.make_constant(0);
  zero.precise = !path.has(Feature::kZeroSpills);
  return zero;
}

Register fill(Path& path, const Access& access, Slot& slot, std::int64_t offset) {
  const std::int64_t spilled_bytes = std::ranges::count(slot.bytes, Byte::kSpill);
  const bool is_whole = access.bytes == 8 && spilled_bytes == 8;
  if (!is_whole && !slot.held.is_scalar())
    blame(denied("invalid size of register fill"), access.base, advice::kNone,
          "this reads part of a pointer that is stored on the stack");
  const bool is_inside = (offset & 7) + access.bytes <= spilled_bytes;
  const bool reads_start = offset % 8 == 0 && (access.bytes == spilled_bytes ||
                                               (is_inside && path.has(Feature::kNarrowingFills)));
  const bool is_zero = is_inside && slot.held.is_null() && path.has(Feature::kZeroSpills);
  if (!reads_start && !is_zero)
    return read_plain(path, path.now.frames[path.at(access.base).subject],
                      {offset, offset + access.bytes});
  if (access.value) path.annotate_step().spill = place_of(path.at(access.base), slot_at(offset));
  const bool is_exact = reads_start && access.bytes == spilled_bytes && access.bytes >= 4 &&
                        slot.held.value.width() <= access.bytes * 8;
  if (access.value && is_exact && path.has(Feature::kLinkedFills)) path.link_copies(slot.held);
  Register value = slot.held;
  if (value.is_scalar() && value.value.width() > access.bytes * 8) value.id = value.offset = 0;
  return value;
}

}  // namespace

void check_stack_bounds(Path& path, const Access& access) {
  constexpr std::int64_t kFarthestStackOffset = 1 << 29;
  const Register& pointer = path.at(access.base);
  if (!pointer.has_fixed_offset() && !access.is_by_helper &&
      !path.has(Feature::kVarOffStackAccess)) {
    blame(denied("variable stack access var_off={} off={} size={}", log_bits(pointer),
                 access.offset, access.bytes),
          access.base, "keep the array in a per-CPU map",
          "this kernel accesses the stack only at constant offsets");
  }
  if (pointer.value.greatest() >= kFarthestStackOffset)
    blame(denied("invalid unbounded variable-offset {} stack R{}", log_direction(access),
                 access.base),
          access.base, advice::kBound, "this {} the stack at an offset that has no bound",
          access.verb());
  const Span span = span_of(pointer, access);
  if (span.first < -kFrameBytes || span.first >= 0 || span.end > 0) {
    blame(pointer.has_fixed_offset()
              ? denied("invalid {} stack R{} off={} size={}", log_direction(access), access.base,
                       span.first, access.bytes)
              : denied("invalid variable-offset {} stack R{} var_off={} off={} size={}",
                       log_direction(access), access.base, log_bits(pointer), access.offset,
                       access.bytes),
          access.base, pointer.has_fixed_offset() ? advice::kNone : advice::kBound,
          "this {} the stack from r10{:+} to r10{:+}, outside its {} bytes", access.verb(),
          span.first, span.end, kFrameBytes);
  }
  Frame& frame = path.now.frames[pointer.subject];
  const std::size_t slots = slot_at(span.first) + 1;
  if (slots > frame.stack.size()) {
    if (!access.writes && access.bytes != 0 && !path.has(Feature::kReadsGrowStack))
      reject_unwritten(access, span.first);
    if (span.end > span.first || path.has(Feature::kReadsGrowStack)) frame.stack.resize(slots);
  }
  const std::uint32_t depth = path.has(Feature::kReadsGrowStack) ? slots * 8 : -span.first;
  path.stack_depths[frame.subprogram] = std::max(path.stack_depths[frame.subprogram], depth);
}

void write_stack(Path& path, const Access& access) {
  if (path.at(access.base).has_fixed_offset()) {
    write_fixed(path, access);
  } else {
    write_variable(path, access);
  }
}

Register read_stack(Path& path, const Access& access) {
  const Register& pointer = path.at(access.base);
  Frame& frame = path.now.frames[pointer.subject];
  const Span span = span_of(pointer, access);
  if (!pointer.has_fixed_offset()) {
    lend_stack(path, access, false);
    return read_plain(path, frame, span);
  }
  Slot& slot = frame.stack[slot_at(span.first)];
  for (std::int64_t at = span.first; at < span.end; ++at) {
    if (slot.bytes[at & 7] > Byte::kSpill)
      blame(denied("invalid read from stack off {}+{} size {}", span.first, at - span.first,
                   access.bytes),
            access.base, "use its helpers or kernel functions",
            "this reads the inside of a dynptr or an iterator");
    if (slot.bytes[at & 7] == Byte::kInvalid && !path.has(Feature::kUninitStackReads))
      reject_unwritten(access, at);
  }
  path.liveness.read_slot(path.now, pointer.subject, slot_at(span.first));
  return slot.is(Byte::kSpill) ? fill(path, access, slot, span.first)
                               : read_plain(path, frame, span);
}

void lend_stack(Path& path, const Access& access, bool may_be_unwritten) {
  if (access.bytes == 0 && !access.may_be_empty)
    blame(denied("invalid zero-sized read"), access.base, advice::kNone, "the size may be zero");
  check_stack_bounds(path, access);
  const Register& pointer = path.at(access.base);
  Frame& frame = path.now.frames[pointer.subject];
  const Span span = span_of(pointer, access);
  const bool is_filled = may_be_unwritten && pointer.has_fixed_offset();
  const bool is_changed =
      access.is_by_helper && (access.writes || !path.has(Feature::kHelperReadsKeepSpills));
  for (std::int64_t at = span.first; at < span.end; ++at) {
    Slot& slot = frame.stack[slot_at(at)];
    Byte& byte = slot.bytes[at & 7];
    if (byte == Byte::kDynptr || (byte >= Byte::kIterator && !is_filled))
      blame(denied("invalid indirect read from stack R{} off {}+{} size {}", access.base,
                   span.first, at - span.first, access.bytes),
            access.base, advice::kNone, "this {} the inside of a dynptr or an iterator, at r10{}",
            access.verb(), at);
    if (byte == Byte::kInvalid && !is_filled && !path.has(Feature::kUninitStackReads))
      reject_unwritten(access, at);
    if (is_changed && (is_filled || byte == Byte::kSpill)) scrub(slot);
    if (is_changed) byte = Byte::kMisc;
    if (!is_filled && (at == span.first || at % 8 == 0))
      path.liveness.read_slot(path.now, pointer.subject, slot_at(at));
  }
}

}  // namespace skep::verifier
