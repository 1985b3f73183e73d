#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/pinned.h"
#include "elf/native_file.h"

namespace skep::elf {

struct SourcePlace {
  std::string function;  // Mangled, if the language mangles; empty if it is not known.
  std::string file;
  std::uint32_t line = 0;
};

// A native file's DWARF. The file must outlive this.
class DebugInfo : Pinned {
 public:
  explicit DebugInfo(const NativeFile& file);
  ~DebugInfo();

  // The function at an address, after those that were inlined into it, innermost first.
  std::vector<SourcePlace> find(std::uint64_t address);

 private:
  struct Index;
  std::unique_ptr<Index> index_;
};

}  // namespace skep::elf
