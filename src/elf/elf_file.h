#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace skep::elf {

// The fields use the constants of <elf.h>.

struct Relocation {
  std::uint64_t offset = 0;
  std::uint32_t type = 0;
  std::uint32_t symbol = 0;  // Always a valid index into File::symbols.
  std::int64_t addend = 0;   // Zero in a table without addends.
};

struct Section {
  std::string name;
  std::uint32_t type = 0;
  std::uint64_t flags = 0;
  std::uint64_t alignment = 1;
  std::uint64_t size = 0;
  ByteView bytes;                       // Empty for SHT_NOBITS, else `size` long.
  std::vector<Relocation> relocations;  // Those that apply to this section.
};

struct Symbol {
  std::string_view name;
  std::uint64_t value = 0;
  std::uint64_t size = 0;
  std::uint32_t section = 0;  // A valid index into File::sections; 0 if it lies in none.
  std::uint8_t type = 0;
  std::uint8_t binding = 0;
  std::uint8_t visibility = 0;
  bool is_common = false;
};

struct File {
  std::vector<Section> sections;  // The first is the null section.
  std::vector<Symbol> symbols;    // The first is the null symbol.
  bool is_big_endian = false;     // The sections' bytes are then in that order.

  const Section* find_section(std::string_view name) const;
};

// DWARF's are many, and seldom needed.
enum class DebugRelocations : std::uint8_t { kSkipped, kRead };

// Reads a relocatable BPF object. The result points into `image`. Anything else
// fails with a message that says what the file is.
File read_bpf_object(ByteView image, DebugRelocations debug = DebugRelocations::kSkipped);

}  // namespace skep::elf
