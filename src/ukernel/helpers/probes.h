#pragma once

#include <cstdint>
#include <string>

#include "ukernel/thread.h"

// Reading memory that may not be there. The program's own memory counts as both kinds.
namespace skep::ukernel {

enum class Space : std::uint8_t { kUser, kKernel, kEither };

// Each zeroes `target` if it returns an error. The second returns the length with the NUL.
std::int64_t probe_bytes(Thread& thread, Space space, vm::Address source, MutableByteView target);
std::int64_t probe_string(Thread& thread, Space space, vm::Address source, MutableByteView target);

// The string at an address, up to `limit` bytes; empty if it cannot be read.
std::string read_string(Thread& thread, std::uint64_t address, std::size_t limit);

}  // namespace skep::ukernel
