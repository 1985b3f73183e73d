#pragma once

#include <cstdint>
#include <optional>

#include "verifier/memory/struct_members.h"
#include "verifier/walk/path.h"

// Loads and stores, through each kind of pointer.
namespace skep::verifier {

struct Access {
  std::uint8_t base = 0;    // The register that holds the pointer.
  std::int64_t offset = 0;  // With the constant part of the pointer's own.
  std::uint32_t bytes = 0;
  bool writes = false;
  std::optional<std::uint8_t> value;  // The register that is stored or loaded, if there is one.
  bool is_by_helper = false;
  bool may_be_empty = false;

  std::string_view verb() const { return writes ? "writes" : "reads"; }
};

void step_memory(Path& path, Instruction instruction);
void step_ld_abs(Path& path, Instruction instruction);

// Checks any access by an instruction, and returns what a load gives.
Register access_memory(Path& path, const Access& access);

// Checks the memory at a register that is handed to a helper or another function.
void lend_memory(Path& path, Access access, bool may_be_in_packet, bool may_be_unwritten);

// As above, with its size in the next register. Returns the most that the size can be.
std::uint32_t lend_sized_memory(Path& path, Access access, bool may_be_in_packet,
                                bool may_be_unwritten);

Diagnostic diagnose_context_access(const Access& access);

void check_inside(Path& path, const Access& access, std::uint32_t size, std::string_view what);
void check_packet_access(Path& path, const Access& access);
void check_unmoved(Path& path, std::uint8_t r, bool allows_constant = false);

Register read_stack(Path& path, const Access& access);
void write_stack(Path& path, const Access& access);
void lend_stack(Path& path, const Access& access, bool may_be_unwritten);

// Checks the bounds, and makes room.
void check_stack_bounds(Path& path, const Access& access);

void check_map_access(Path& path, const Access& access);
Register access_map_value(Path& path, const Access& access);

// Checks that a register may be put into a kptr field.
void check_kptr_value(Path& path, std::uint8_t r, const btf::Btf& types, const SpecialField& field);
Register point_from_kptr(const Path& path, const btf::Btf& types, const SpecialField& field,
                         Flags flags);

Register access_context(Path& path, const Access& access);
Register access_traced_argument(Path& path, const Access& access);
void check_socket_access(Path& path, const Access& access);

Register access_btf_id(Path& path, const Access& access);
Register access_map_struct(Path& path, const Access& access);

// The flags that a pointer gets from the tags on what it points to.
Flags flags_of_tags(btf::Type pointee);

// Makes the references that a struct_ops program is given with its arguments.
void take_over_arguments(Path& path, State& first);

// Whether the kernel keeps this kind of struct alive during an RCU section.
bool is_freed_by_rcu(btf::Type type);

}  // namespace skep::verifier
