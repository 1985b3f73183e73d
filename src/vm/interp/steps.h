#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "vm/bound_program.h"

namespace skep::vm {

// After a program's registers comes one that is always zero, and has no provenance.
inline constexpr std::uint8_t kZeroRegister = kRegisterCount;
inline constexpr std::uint8_t kFirstSavedRegister = kArgumentCount + 1;

// What a step does, in terms of its fields. `y` stands for b + imm: one of the two is always zero.
// Activation::perform() is the definition.
enum class StepKind : std::uint8_t {
  // The common kinds. Any two of these in a row are dispatched as one.
  kSum,      // dst = (a + imm) & mask, which also covers moves, constants and masks.
  kPointer,  // dst = a + imm, with b's provenance plus `mask`.
  kAdd,      // dst = (a + b) & mask.
  kXor,      // dst = (a ^ y) & mask, and likewise the next two.
  kOr,
  kMultiply,
  kRoll,      // dst = a's low half rotated left by `size` bits, and b = that & mask.
  kRotate,    // dst = (a rotated left by `size` bits) & mask, which covers constant shifts.
  kIfWithin,  // Jumps if (a - imm) << size is at most `mask`.
  kIfAbove,   // Jumps if whether (a & mask) > (b & mask) is `detail`.

  // An access is of `size` bytes at a + offset. A load sets dst, and a store writes y. Its check
  // first tries the likely_window() in `mask`. A plain one has no check.
  kLoad8,
  kLoad16,
  kLoad32,
  kLoad64,
  kStore32,
  kPlainLoad32,
  kPlainLoad64,
  kPlainStore32,
  kPlainStore64,

  kIfEqual,  // Jumps if whether (a & mask) == (b & mask) is `detail`.

  kStore8,
  kStore16,
  kStore64,
  kPlainLoad8,
  kPlainLoad16,
  kPlainStore8,
  kPlainStore16,

  kLoadPacketField,  // `detail` is whether the context has a pointer to the packet at `offset`.

  // These track provenance, outside the stack too if `detail`. The last two are plain.
  kLoadPointer,
  kStorePointer,
  kFill,
  kSpill,

  kSwap,  // dst = a's bytes in reverse >> size.
  kAnd,
  kSubtract,  // dst = (a - b) & mask.
  kEither,    // These two change only dst's provenance, as the Trackings do.
  kDifference,

  // Any arithmetic or condition, on a and y. `detail` is the operation, and `size` its bytes.
  kCompute,
  kBranch,

  kMayGoto,
  kAtomic,  // `imm` is the operation, and `detail` whether it may fetch a pointer.
  kEnter,   // Comes before the entry point's first instruction.
  kExit,

  // These may charge steps themselves.
  kCallFunction,  // `detail` is whether the callee needs r6 to r9.
  kFar,           // `imm` is the instruction, `detail` its FarFlags, and `mask` the Helper.
  kLoadPacket,    // Of `size` bytes at y.

  kCallHelper,    // `imm` is the Helper.
  kCallRegister,  // The helper's number is in dst.

  // `imm` is a KnownCall. A lookup checks its key as a load would, and caches the windows of its
  // value at `detail` in RunState::recent.
  kLookUpArray,
  kLookUpHash,
  kTailCall,

  kShow,  // Comes before each instruction of an observed run.
};

inline constexpr unsigned kCommonKinds = static_cast<unsigned>(StepKind::kIfEqual) + 1;
inline constexpr unsigned kKinds = static_cast<unsigned>(StepKind::kShow) + 1;

// An instruction, or a part of one, or a few in a row, with all that it names already looked up.
struct Step {
  StepKind kind{};
  std::uint8_t dst = 0;
  std::uint8_t a = kZeroRegister;
  std::uint8_t b = kZeroRegister;
  std::uint8_t size = 0;
  std::uint8_t detail = 0;
  std::int16_t offset = 0;
  std::uint64_t imm = 0;
  std::uint64_t mask = ~std::uint64_t{0};
  Site site = 0;  // Of its first instruction.

  // Of a jump or a local call: what taking it is charged, and where it leads.
  std::int32_t cost = 0;
  const Step* target = nullptr;

  const void* handler = nullptr;  // For the interpreter to fill in.
};

// A call of a helper, with the map that it is expected to pass. If it passes another, it is made as
// any call is.
struct KnownCall {
  const Helper* helper = nullptr;
  MapBase* map = nullptr;
  std::uint64_t reference = 0;
  std::int64_t steps = 0;  // What check_arguments() would charge.

  // Of a lookup.
  std::uint32_t key_bytes = 0;
  std::uint32_t max_entries = 0;
  std::uint64_t cpu_mask = 0;
  std::uint64_t values = 0;
  std::uint64_t stride = 0;
  std::array<std::uint64_t, 2> usable_bytes{};  // Of a value, by Access.
  Finder find = nullptr;
};

struct Steps {
  std::vector<Step> list;
  std::vector<std::uint32_t> functions;  // Where in the list each one starts.
  std::map<std::pair<const Helper*, const MapBase*>, KnownCall> calls;
};

// An observed program is decoded literally, with no shortcut. The steps point to each other.
Steps decode_steps(const BoundProgram& bound, bool checked, bool is_observed);

}  // namespace skep::vm
