#pragma once

#include "link/link_program.h"

// The steps of link_program that depend on the target kernel.
namespace skep {

// Replaces an instruction with a call that says `cause` if it is ever reached.
void poison(Program& program, std::size_t slot, Message cause);

// A kfunc's call, or the address of a kfunc or a ksym: the externs in ".ksyms".
void resolve_ksym(Program& program, std::size_t slot, const Object& object, const Extern& symbol,
                  Target& target);

// The same for our own engines, which go by names.
void name_ksym(Program& program, std::size_t slot, const Object& object, const Extern& symbol,
               Target& target);

// "STRUCT.MEMBER", for a struct_ops program that a variable of the object refers to.
std::optional<std::string> find_operation(const Program& program, const Object& object,
                                          std::uint32_t entry);

// Finds the function, tracepoint or operation in the kernel that a program must be loaded for.
void resolve_traced(Program& program, const Object& object, std::uint32_t entry, Target& target);

}  // namespace skep
