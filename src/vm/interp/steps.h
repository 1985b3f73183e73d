#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "vm/bound_program.h"

namespace skep::vm {

// After a program's registers comes one that is always zero, and has no provenance.
inline constexpr std::uint8_t kZeroRegister = kRegisterCount;

// What a step does, in terms of its fields. `y` stands for b + imm: one of the two is always zero.
// Activation::perform() is the definition.
enum class StepKind : std::uint8_t {
  // The common kinds. Any two of these in a row are dispatched as one.
  kSum,       // dst = (a + imm) & mask, which also covers moves, constants and masks.
  kPointer,   // dst = a + imm, with b's provenance plus `mask`.
  kAdd,       // dst = (a + b) & mask.
  kSubtract,  // dst = (a - b) & mask.
  kXor,       // dst = (a ^ y) & mask, and likewise the next two.
  kOr,
  kMultiply,
  kRotate,    // dst = (a rotated left by `size` bits) & mask, which covers constant shifts.
  kIfWithin,  // Jumps if (a - imm) << size is at most `mask`.
  kIfAbove,   // Jumps if whether (a & mask) > (b & mask) is `detail`.

  // An access is of `size` bytes at a + offset. A load sets dst, and a store writes y. A plain one
  // has no check.
  kLoad8,
  kLoad16,
  kLoad32,
  kLoad64,
  kStore32,
  kPlainLoad32,
  kPlainLoad64,
  kPlainStore32,
  kPlainStore64,
  kSwap,  // dst = a's bytes in reverse >> size.

  kStore8,
  kStore16,
  kStore64,
  kPlainLoad8,
  kPlainLoad16,
  kPlainStore8,
  kPlainStore16,

  // These accesses track provenance, outside the stack too if `detail`. The last two are plain.
  kLoadPacketField,
  kLoadPointer,
  kStorePointer,
  kFill,
  kSpill,

  kAnd,
  kIfEqual,  // Jumps if whether (a & mask) == (b & mask) is `detail`.
  kEither,   // These two change only dst's provenance, as the Trackings do.
  kDifference,

  // Any arithmetic or condition, on a and y. `detail` is the operation, and `size` its bytes.
  kCompute,
  kBranch,

  kMayGoto,
  kAtomic,      // `imm` is the operation, and `detail` whether it may fetch a pointer.
  kFar,         // `imm` is the instruction, `detail` its FarFlags, and `mask` the Helper.
  kLoadPacket,  // Of `size` bytes at y.

  kCallHelper,    // `imm` is the Helper.
  kCallRegister,  // The helper's number is in dst.
  kCallFunction,  // `imm` is its cost.
  kLookUpArray,   // These three are kCallHelper, with a KnownMap in `mask`.
  kLookUpHash,
  kTailCall,

  kEnter,  // Comes before the entry point's first instruction.
  kShow,   // Comes before each instruction of an observed run.
  kExit,
};

inline constexpr unsigned kCommonKinds = static_cast<unsigned>(StepKind::kSwap) + 1;
inline constexpr unsigned kKinds = static_cast<unsigned>(StepKind::kExit) + 1;

// An instruction, or a part of one, or a few in a row, with all that it names already looked up.
struct Step {
  std::uint16_t handler = 0;  // The kind; or pair_handler(), if the next step is taken too.
  StepKind kind{};
  std::uint8_t dst = 0;
  std::uint8_t a = kZeroRegister;
  std::uint8_t b = kZeroRegister;
  std::uint8_t size = 0;
  std::uint8_t detail = 0;
  std::int32_t offset = 0;  // Of a jump or a local call: the distance to its step, in bytes.
  Site site = 0;            // Of its first instruction.
  std::uint64_t imm = 0;
  std::uint64_t mask = ~std::uint64_t{0};
};

inline constexpr unsigned kFirstPair = 3 * kCommonKinds;
static_assert(kKinds <= kFirstPair);

constexpr unsigned pair_handler(unsigned first, unsigned second) {
  return kFirstPair + first * kCommonKinds + second;
}

// The map that a call is expected to pass. If it passes another, it is made as any call is.
struct KnownMap {
  MapBase* map = nullptr;
  std::uint64_t reference = 0;
  std::int64_t steps = 0;  // What check_arguments() would charge.
  std::uint32_t key_bytes = 0;
  std::uint32_t max_entries = 0;
  bool is_per_cpu = false;
  Region values;
  HashLayout::Finder find = nullptr;
};

struct Steps {
  std::vector<Step> list;
  std::vector<std::uint32_t> functions;  // Where in the list each one starts.
  std::deque<KnownMap> maps;
};

// An observed program is decoded literally, with no shortcut.
Steps decode_steps(const BoundProgram& bound, bool checked, bool is_observed);

}  // namespace skep::vm
