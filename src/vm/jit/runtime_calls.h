#pragma once

#include <cstdint>

#include "vm/helper.h"
#include "vm/run_state.h"

// The ways from compiled code into the runtime, besides the helpers themselves. Each works at
// RunState::site.
namespace skep::jit {

// Both have the shape of a helper. RunState::scratch holds the Helper's address, or its number.
std::uint64_t call_untrusted_helper(std::uint64_t r1, std::uint64_t r2, std::uint64_t r3,
                                    std::uint64_t r4, std::uint64_t r5,
                                    vm::RunState& state) noexcept;
std::uint64_t call_numbered_helper(std::uint64_t r1, std::uint64_t r2, std::uint64_t r3,
                                   std::uint64_t r4, std::uint64_t r5,
                                   vm::RunState& state) noexcept;

// Machine::remember() and recall(), in a form that kCallHelper takes.
extern const vm::Helper kRememberHelper;
extern const vm::Helper kRecallHelper;

// Gives the value and provenance of the vm::Address that r1 points to, and ignores r2.
extern const vm::Helper kRestoreHelper;

// Set in an access's size if it writes.
inline constexpr std::uint32_t kWritesFlag = 1U << 31;

// For an access that its likely window does not admit, with RunState::access_provenance.
bool check_access_slowly(vm::RunState& state, std::uint64_t address,
                         std::uint32_t size_and_flag) noexcept;

enum class Trap : std::uint8_t { kEndless, kTooDeep, kMisaligned };

// `bytes` is the size of a misaligned access.
void report_trap(vm::RunState& state, Trap trap, std::uint32_t bytes) noexcept;

}  // namespace skep::jit
