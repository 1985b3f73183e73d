#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "linux/contexts.h"
#include "vm/bound_program.h"
#include "vm/far_access.h"

// In a checked run each register has a provenance beside its value, and an access must stay inside
// that object. Pointers come from r10, the context, the packet's fields in the context, globals and
// helpers. These keep a provenance, all in 64 bits, and everything else makes a plain number:
//
//   - a move; a store and a later load; a call's arguments and result;
//   - an atomic instruction's fetch from the stack;
//   - adding or or-ing anything; subtracting a number; rounding down with a small mask.
//
// Few instructions ever see a pointer that is followed later. A plan says which do, and both
// engines do the work only there.
namespace skep::vm {

// What an instruction must do besides its own work.
enum class Tracking : std::uint8_t {
  kNone,
  kClear,        // dst gets none.
  kCopy,         // dst gets src's.
  kEither,       // dst gets src's, unless it has one.
  kDifference,   // dst loses its own, if src has one.
  kGlobal,       // dst gets that of the map's value.
  kPacketField,  // dst gets the packet's, if this loads one of the context's pointers to it.
  kRecall,       // dst gets that of the pointer that was stored where this loads.
  kRemember,     // This may store a pointer.
  kResult,       // A call's or an exit's r0 may be a pointer.
};

struct ProvenancePlan {
  // By slot.
  std::vector<Tracking> tracking;
  std::vector<bool> expects_packet;  // Whether an access can only be to the packet.
  std::vector<FarFlags> far;         // Of accesses and calls; empty if it meets no such memory.

  // By slot, where a block starts: a bit for each register whose provenance is kept, from r0.
  std::vector<std::uint16_t> live;

  FarFlags far_at(std::size_t slot) const { return far.empty() ? 0 : far[slot]; }

  // By function: a bit for each argument whose provenance it needs, from bit 0.
  std::vector<std::uint8_t> arguments;

  // Whether pointers keep their provenance in all memory, and not only in the stack. That is slow,
  // and is for programs that are seen to store them there; Linux lets none follow such a pointer.
  bool tracks_all_memory = false;
};

// For an unchecked run it finds only what is far.
ProvenancePlan plan_provenance(const BoundProgram& bound, bool checked);

// Whether the 8 bytes at this place in a context may point to the kernel's memory.
bool has_kernel_pointer(ProgramType type, std::optional<std::int64_t> offset);

// Whether a pointer keeps its provenance through this mask.
constexpr bool rounds_down(std::int64_t mask) { return mask < 0 && mask >= -4096; }

// The register that holds the address of a load, a store or an atomic instruction.
inline unsigned base_of(Instruction access) {
  const bool loads =
      access.type() == InstructionClass::kLdx ||
      (access.mode() == MemoryMode::kAtomic && access.atomic_op() == AtomicOp::kLoadAcquire);
  return loads ? access.src : access.dst;
}

// Whether such an instruction names a fixed place in its own frame, and so needs no check.
inline bool is_within_frame(Instruction access) {
  return base_of(access) == kFrameRegister && access.offset >= -kFrameBytes &&
         access.offset + static_cast<int>(access.access_bytes()) <= 0;
}

// Where a context that has a packet keeps its three pointers into it.
constexpr std::array<std::int64_t, 3> packet_fields(ContextKind context) {
  constexpr auto list = [](const ContextLayout& layout) {
    return std::array{layout.offset_of(PointsTo::kPacket), layout.offset_of(PointsTo::kPacketEnd),
                      layout.offset_of(PointsTo::kPacketMeta)};
  };
  // Constants, since the interpreter asks as it runs.
  constexpr auto kInXdp = list(layout_of(ContextKind::kXdp));
  constexpr auto kInSkb = list(layout_of(ContextKind::kSocketBuffer));
  return context == ContextKind::kXdp ? kInXdp : kInSkb;
}

constexpr bool is_packet_field(ContextKind context, std::int64_t offset) {
  const auto [data, end, meta] = packet_fields(context);
  return offset == data || offset == end || offset == meta;
}

}  // namespace skep::vm
