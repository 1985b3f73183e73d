#pragma once

#include <optional>
#include <vector>

#include "profiler/binary.h"

// The places that a function's instructions refer to, where no symbol names them.
namespace skep::profiler {

// What a function, and then the first that it calls, compute the addresses of, in order.
struct AddressesTaken {
  std::vector<std::uint64_t> in_file;
  std::vector<std::int32_t> fields;  // Offsets from a register.
};
AddressesTaken list_addresses_taken(const Binary& binary, AddressRange body);

// A program has a thread-local variable's offset from the thread pointer as a constant. A library
// loads it from where the dynamic loader has written it.
struct ThreadOffset {
  std::int32_t constant = 0;
  std::uint64_t written_at = 0;
};

// That which this function returns.
std::optional<ThreadOffset> find_returned_thread_offset(const Binary& binary, AddressRange body);

}  // namespace skep::profiler
