#pragma once

#include <optional>
#include <vector>

#include "base/json.h"
#include "link/program.h"
#include "ukernel/hooks/syscalls.h"

// The contexts of tracers, security hooks, iterators and struct_ops, from their arguments.
namespace skep::ukernel {

struct HookInput {
  // Json::name is a parameter's name, its number from 1, a register's name, or "ret".
  std::vector<Json> arguments;
  std::optional<Syscall> syscall;
  SyscallSide side = SyscallSide::kEntry;
};

bool takes_arguments(ProgramType type);

// A pointer that is not given points to zeroes, where the kernel's types show that it is one.
Bytes make_context(World& world, const Program& program, const HookInput& input);

// The struct that a program's first parameter points to.
std::optional<btf::Type> find_context_type(const Program& program);

}  // namespace skep::ukernel
