#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "isa/instruction.h"
#include "linux/program_types.h"

// What running code, interpreted or compiled, shares with the rest of the vm.
namespace skep::vm {

// The object that a pointer came from, and the only one that it can reach: a stack frame by its
// r10, a map's value or a reserved record by its first byte, or one of these.
using Provenance = std::uint64_t;
inline constexpr Provenance kNoProvenance = 0;  // A plain number.
inline constexpr Provenance kFromPacket = 1;
inline constexpr Provenance kFromContext = 2;

struct Address {
  std::uint64_t value = 0;
  Provenance provenance = kNoProvenance;
};

// A run of addresses that is known to be accessible.
struct Window {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  Provenance provenance = kNoProvenance;

  // Real addresses are positive as signed numbers, and so cannot wrap when `bytes` is added.
  bool holds(std::uint64_t address, std::uint32_t bytes) const {
    return static_cast<std::int64_t>(address) >= static_cast<std::int64_t>(begin) &&
           address + bytes <= end;
  }
  bool admits(Address address, std::uint32_t bytes) const {
    return address.provenance == provenance && holds(address.value, bytes);
  }
};

enum class Access : std::uint8_t { kRead, kWrite };

// Numbers every instruction of every program that an engine has loaded.
using Site = std::uint32_t;

// Frames lie twice their size apart, so that an address just off one is still nearest to it.
inline constexpr std::int32_t kFrameStride = 2 * kFrameBytes;
inline constexpr std::int32_t kMaxFrames = 512;

// Frames past the limit that exist all the same, for calls that a compiler inlined.
inline constexpr std::int32_t kSpareFrames = 16;

inline constexpr std::int32_t kStackBytes = (kMaxFrames + kSpareFrames) * kFrameStride;

// This far above each word of the stack lie the last pointer that was stored there, and its
// provenance. That counts only while the word still equals the pointer, so no other write need
// clear it. The stack is followed by one more frame's worth of these, which belong to no word.
inline constexpr std::int32_t kShadowValue = kStackBytes;
inline constexpr std::int32_t kShadowProvenance = kStackBytes + kFrameBytes;

inline constexpr std::size_t kRecentWindows = 64;

// A function that can be entered through a pointer: by a tail call, or as a callback.
struct Routine {
  std::atomic<const void*> code = nullptr;  // Only the backend that made it knows its form.
  ProgramType type{};
  std::uint32_t program_id = 0;
  std::uint64_t reference = 0;                // What a program holds it as.
  std::atomic<bool> has_replacement = false;  // For any function of its program.
};

// A random number is the high half of a linear congruential generator, with Knuth's constants.
inline constexpr std::uint64_t kRandomFactor = 6364136223846793005;
inline constexpr std::uint64_t kRandomIncrement = 1442695040888963407;

using Arguments = std::array<std::uint64_t, kArgumentCount>;
using Provenances = std::array<Provenance, kArgumentCount>;

struct Helper;

struct RunState {
  std::uint64_t frame = 0;  // r10 of the innermost function that has a native frame.
  std::uint64_t lowest_frame = 0;
  std::uint64_t context = 0;
  std::uint64_t bare_context_bytes = 0;  // What r2 starts as: 0, except for bare bytecode.
  std::uint64_t cpu = 0;
  Window packet;  // With the metadata before it.
  std::uint64_t packet_data = 0;
  std::int64_t steps_left = 0;
  std::int64_t tail_calls_left = 0;
  std::int64_t loop_rounds_left = 0;  // For may_goto.
  std::uint64_t unwind_stack = 0;     // Where compiled code goes back to after a fault.
  std::uint64_t scratch = 0;
  Site site = 0;  // The instruction that last called into the runtime.
  bool faulted = false;
  std::uint64_t stack_begin = 0;

  // In a checked run, these go with a call's registers, and with an access that needs a search.
  Provenances argument_provenances{};
  Provenance result_provenance = kNoProvenance;
  Provenance access_provenance = kNoProvenance;

  // By Access, then by site: where that instruction's last access went.
  std::array<std::array<Window, kRecentWindows>, 2> recent{};

  std::uint64_t random_state = 0;  // Unless the world is simulated.
  std::uint64_t context_size = 0;
  std::uint64_t packet_size = 0;  // With its fragments, which follow the linear part.

  // An executor may take this when it is entered, and then call it after each run. It runs the same
  // code again unless that gives null. That saves leaving and entering for each run of a series.
  const void* (*prepare_next)(RunState& state, std::uint64_t result) noexcept = nullptr;

  const Helper* calling = nullptr;  // See Helper::bound.
};

// The offset in RunState of the Window that an access tries first.
constexpr std::size_t likely_window(bool expects_packet, Access access, Site site) {
  if (expects_packet) return offsetof(RunState, packet);
  const std::size_t index =
      static_cast<std::size_t>(access) * kRecentWindows + site % kRecentWindows;
  return offsetof(RunState, recent) + index * sizeof(Window);
}

// Runs a routine's code in the frame that `state` names, and returns its r0.
using Executor = std::uint64_t (*)(RunState& state, const void* code,
                                   const Arguments& arguments) noexcept;

}  // namespace skep::vm
