#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace skep::jit {

// Every value has 64 bits. An operation of 32 bits reads the low halves of its inputs, and clears
// the high half of its result. The comments name the inputs, then the other fields that matter.
enum class Op : std::uint8_t {
  kRemoved,
  kAlias,      // imm: the value that it stands for until the next clean-up.
  kConstant,   // imm. It lies in no block, unless it is a copy hoisted out of a loop.
  kParameter,  // imm: which.
  kState,      // imm: the offset of a field of RunState, as it is on entry.
  kGet,        // imm: a variable. Both are gone once the function is in SSA form.
  kSet,        // (value) imm: a variable.
  kPhi,        // (one for each predecessor)

  kAdd,
  kSubtract,
  kMultiply,
  kMultiplyHigh,  // The upper half of the unsigned 128-bit product.
  kDivide,
  kModulo,
  kSignedDivide,
  kSignedModulo,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kShiftSigned,
  kRotateLeft,    // By a constant.
  kSignExtend,    // (value) imm: from how many bits.
  kSwapBytes,     // (value) imm: how many bits.
  kSelect,        // (a, b, if true, if false) condition. `bits` is the comparison's.
  kCopy,          // (value) Lets the allocator keep the rest of a value's life elsewhere.
  kElement,       // (index) imm: an array map. The address of a value, if the index is in range.
  kInlinedFrame,  // (the function's r10) imm: how many frames deep. Its own r10.

  kLoad,    // (base, [index]) imm: offset; bytes, sign_extends, index_shift; tracks.
  kStore,   // (base, value, [index]) imm: offset; bytes, index_shift; tracks.
  kAtomic,  // (base, value, expected) imm: offset; bytes; detail: an AtomicOp.
  kCheck,   // (base, [provenance]) imm: offset; bytes, writes, expects_packet. May fault.

  kVector,  // (see VectorAction) vector.

  kCallHelper,    // (arguments) imm: a Helper; trusted; detail: how many frames are inlined.
  kCallByNumber,  // (five arguments, number) detail: as above.
  kCallFunction,  // (five arguments) imm: a function; detail: as above.
  kFindInHash,    // (key, or 0 if unused, cpu, [its words]) imm: a hash map or a trie.
  kLoadPacket,    // (offset) bytes. See load_from_packet().
  kTailCall,      // (index, [calls left]) imm: a program array. Goes on only if the call fails.
  kEnter,         // (code) Makes a tail call that a helper has allowed, unless `code` is 0.
  kCharge,        // imm: steps. Faults when they run out.
  kTakeRound,     // Counts a may_goto, and is negative once there are no rounds left.
  kReadState,     // imm: the offset of a field of RunState, as it is now.
  kWriteState,    // (value) imm: likewise.

  kJump,
  kBranch,  // (a, b) condition. The first successor is taken if it holds.
  kReturn,  // (value)
};

enum class Effect : std::uint8_t {
  kPure,     // It may be moved, merged or dropped.
  kPinned,   // It stays where it is, but is dropped if unused.
  kVisible,  // It always stays.
  kCall,     // As kVisible, and the callee may use registers and write to memory.
};

struct OpInfo {
  std::string_view name;
  Effect effect = Effect::kPure;
  bool has_value = true;
  bool commutes = false;
};

inline constexpr auto kOps = std::to_array<OpInfo>({
    {"removed", Effect::kPinned, false},
    {"alias"},
    {"constant"},
    {"parameter", Effect::kPinned},
    {"state", Effect::kPinned},
    {"get", Effect::kPinned},
    {"set", Effect::kVisible, false},
    {"phi", Effect::kPinned},
    {"add", Effect::kPure, true, true},
    {"subtract"},
    {"multiply", Effect::kPure, true, true},
    {"multiply_high", Effect::kPure, true, true},
    {"divide"},
    {"modulo"},
    {"signed_divide"},
    {"signed_modulo"},
    {"and", Effect::kPure, true, true},
    {"or", Effect::kPure, true, true},
    {"xor", Effect::kPure, true, true},
    {"shift_left"},
    {"shift_right"},
    {"shift_signed"},
    {"rotate_left"},
    {"sign_extend"},
    {"swap_bytes"},
    {"select"},
    {"copy"},
    {"element"},
    {"inlined_frame"},
    {"load", Effect::kPinned},
    {"store", Effect::kVisible, false},
    {"atomic", Effect::kVisible},
    {"check", Effect::kVisible, false},
    {"vector", Effect::kVisible},
    {"call_helper", Effect::kCall},
    {"call_by_number", Effect::kCall},
    {"call_function", Effect::kCall},
    {"find_in_hash", Effect::kCall},
    {"load_packet", Effect::kCall},
    {"tail_call", Effect::kVisible, false},
    {"enter", Effect::kVisible, false},
    {"charge", Effect::kVisible, false},
    {"take_round", Effect::kVisible},
    {"read_state", Effect::kPinned},
    {"write_state", Effect::kVisible, false},
    {"jump", Effect::kVisible, false},
    {"branch", Effect::kVisible, false},
    {"return", Effect::kVisible, false},
});
static_assert(kOps.size() == static_cast<std::size_t>(Op::kReturn) + 1);

constexpr const OpInfo& info(Op op) { return kOps[static_cast<std::size_t>(op)]; }
constexpr bool is_binary(Op op) { return op >= Op::kAdd && op <= Op::kRotateLeft; }
constexpr bool is_shift(Op op) { return op >= Op::kShiftLeft && op <= Op::kRotateLeft; }
constexpr bool is_division(Op op) { return op >= Op::kDivide && op <= Op::kSignedModulo; }

// Whether its first input and `imm` make an address.
constexpr bool has_address(Op op) { return op >= Op::kLoad && op <= Op::kCheck; }

}  // namespace skep::jit
