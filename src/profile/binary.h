#pragma once

#include <string>

#include "elf/native_file.h"

namespace skep::profile {

// A file of native code. It stays open, so it can be read after it has been deleted or replaced.
struct Binary {
  std::string path;  // As its first user saw it.
  elf::NativeFile file;
};

struct AddressRange {
  std::uint64_t start = 0;
  std::uint64_t end = 0;

  bool holds(std::uint64_t address) const { return address >= start && address < end; }
};

}  // namespace skep::profile
