#pragma once

#include <cstddef>
#include <cstdint>

#include "linux/kernel_description.h"

// How much of bpf(2) a kernel knows. Its numbers and attributes have only ever grown at the end.
namespace skep {

// Each is one more than the greatest that the kernel knows.
std::uint32_t count_commands(const KernelDescription& kernel);
std::uint32_t count_attach_types(const KernelDescription& kernel);
std::uint32_t count_btf_kinds(const KernelDescription& kernel);

// Whether a link can attach a program there, where BPF_PROG_ATTACH may have done so for longer.
bool has_link_type(const KernelDescription& kernel, std::uint32_t type);

// A mask of those for a cgroup's programs.
std::uint32_t known_cgroup_flags(const KernelDescription& kernel);

// Otherwise a program's tag is from SHA-1.
bool has_sha256_tags(const KernelDescription& kernel);

// A mask.
std::uint32_t known_program_flags(const KernelDescription& kernel);

// The size of union bpf_attr.
std::size_t count_attribute_bytes(const KernelDescription& kernel);

// Where the last attribute that the kernel knows for a command ends, or somewhere after that.
std::size_t count_attribute_bytes(const KernelDescription& kernel, std::uint32_t command);

}  // namespace skep
