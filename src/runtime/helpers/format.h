#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/machine.h"

namespace skep::runtime {

// Formats as bpf_printk does. Absent for a format that the kernel rejects, or too few arguments.
std::optional<std::string> format_message(Machine& machine, std::string_view format,
                                          std::span<const std::uint64_t> arguments);

// The string at an address, up to `limit` bytes; empty if the program cannot read there.
std::string_view read_string(Machine& machine, std::uint64_t address, std::size_t limit);

}  // namespace skep::runtime
