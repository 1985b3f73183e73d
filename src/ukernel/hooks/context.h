#pragma once

#include <optional>
#include <vector>

#include "base/json.h"
#include "link/program.h"
#include "ukernel/hooks/syscalls.h"

// The contexts of tracers, security hooks, iterators and struct_ops, from their arguments.
namespace skep::ukernel {

struct HookArgument {
  Json value;                // Its name is a parameter's, a number from 1, a register's, or "ret".
  bool is_optional = false;  // A hook that has no such argument ignores it.

  // What a pointer was first made as, so that later runs and other programs see the same object.
  std::optional<std::uint64_t> word;
  std::optional<btf::Type> pointee;
};

struct HookInput {
  std::vector<HookArgument> arguments;
  std::optional<Syscall> syscall;
  std::optional<SyscallSide> side;  // Absent unless this hook sees that call.
};

bool takes_arguments(ProgramType type);

// A pointer that is not given points to zeroes, where the kernel's types show that it is one.
Bytes make_context(World& world, const Program& program, HookInput& input);

// The struct that a program's first parameter points to.
std::optional<btf::Type> find_context_type(const Program& program);

}  // namespace skep::ukernel
