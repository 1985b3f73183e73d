#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "ukernel/world/world.h"

namespace skep::ukernel {

// An architecture's struct pt_regs, in words.
struct Registers {
  std::string_view names;  // In order.
  std::array<std::size_t, 8> arguments;
  std::size_t argument_count;
  std::array<std::size_t, 6> syscall_arguments;
  std::size_t syscall_number;
  std::size_t result;
  std::size_t stack;
  std::size_t ip;
  std::size_t trap_bytes;  // How far past a probe `ip` is.
  std::string_view syscall_prefix;
};

inline constexpr Registers kX86Registers{
    .names = "r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di orig_ax ip cs flags sp ss",
    .arguments = {14, 13, 12, 11, 9, 8},
    .argument_count = 6,
    .syscall_arguments = {14, 13, 12, 7, 9, 8},
    .syscall_number = 15,
    .result = 10,
    .stack = 19,
    .ip = 16,
    .trap_bytes = 1,
    .syscall_prefix = "__x64_sys_"};

inline constexpr Registers kArm64Registers{
    .names =
        "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 "
        "x25 x26 x27 x28 x29 x30 sp pc pstate orig_x0 syscallno",
    .arguments = {0, 1, 2, 3, 4, 5, 6, 7},
    .argument_count = 8,
    .syscall_arguments = {0, 1, 2, 3, 4, 5},
    .syscall_number = 35,
    .result = 0,
    .stack = 31,
    .ip = 32,
    .trap_bytes = 0,
    .syscall_prefix = "__arm64_sys_"};

inline const Registers& registers_of(World& world) {
  const std::optional<btf::Type> type = world.objects.find_type("pt_regs");
  const bool is_arm64 = type && type->is_composite() && world.objects.find_member(*type, "orig_x0");
  return is_arm64 ? kArm64Registers : kX86Registers;
}

}  // namespace skep::ukernel
