#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "linux/sections.h"

namespace skep::ukernel {

class World;

struct Syscall {
  std::string name;
  std::uint64_t number = 0;
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t result = 0;
};

struct SyscallNumber {
  std::string_view name;
  std::uint64_t number;
};

// This architecture's.
std::span<const SyscallNumber> list_syscalls();

// Fails for a name that this architecture does not have.
void check_syscall_name(std::string_view name);

// Values go to the parameters in order, or by Json::name. Text, lists and structs are put in the
// user's memory, and pass over any parameters that cannot point there.
Syscall make_syscall(World& world, std::string_view name, std::span<const Json> values,
                     std::uint64_t result);

enum class SyscallSide : std::uint8_t { kEntry, kExit };

// Absent if a program of this kind does not see that system call.
std::optional<SyscallSide> side_of(const ProgramKind& kind, std::string_view syscall);

}  // namespace skep::ukernel
