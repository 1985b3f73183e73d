#pragma once

#include <vector>

#include "profiler/unwind/go_rules.h"
#include "profiler/unwind/rows.h"

// The rules that come from knowing the machine's code and its conventions.
namespace skep::profiler {

// DWARF's numbers for registers, or "columns": the walk's register for each, and then the return
// address's.
#ifdef __aarch64__
inline constexpr auto kRegisters = [] {
  std::array<std::uint8_t, bpf::GENERAL_REGISTERS> all{};
  for (std::size_t column = 0; column < all.size(); ++column) all[column] = column;
  return all;
}();
inline constexpr std::uint64_t kReturnColumn = bpf::LR;

// That of a function's first instruction.
constexpr bpf::rule before_any_frame() {
  return {.kind = bpf::RULE_IN_REGISTER, .base = bpf::SP, .index = bpf::LR, .slots = kAllUnchanged};
}
#else
inline constexpr auto kRegisters = std::to_array<std::uint8_t>(
    {bpf::RAX, bpf::RDX, bpf::RCX, bpf::RBX, bpf::RSI, bpf::RDI, bpf::FP, bpf::SP, bpf::R8, bpf::R9,
     bpf::R10, bpf::R11, bpf::R12, bpf::R13, bpf::R14, bpf::R15});
inline constexpr std::uint64_t kReturnColumn = 16;
#endif

inline constexpr auto kCalleeSaved = [] {
  using namespace bpf;
  return std::array<std::uint8_t, CALLEE_SAVED> CALLEE_SAVED_REGISTERS;
}();

// For a section of the linker's stubs that has no CFI.
void add_stub_rules(const elf::NativeFile& file, const elf::NativeSection& section, Rows& rows);

// For a part of one of Go's functions, in which it has moved the stack pointer by `depth`.
void add_go_frame_rules(GoRole role, AddressRange code, std::int32_t depth, Rows& rows);

// Reads code that `described` has no rules for. Returns where it has signal trampolines.
std::vector<AddressRange> infer_rules(std::uint64_t start, const Bytes& code, const Rows& described,
                                      Rows& inferred);

}  // namespace skep::profiler
