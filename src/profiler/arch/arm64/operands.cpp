#include "profiler/arch/operands.h"

// The runtimes that need these say that they cannot be read on this machine.
namespace skep::profiler {

AddressesTaken list_addresses_taken(const Binary& /*binary*/, AddressRange /*body*/) { return {}; }

std::optional<ThreadOffset> find_returned_thread_offset(const Binary& /*binary*/,
                                                        AddressRange /*body*/) {
  return std::nullopt;
}

}  // namespace skep::profiler
