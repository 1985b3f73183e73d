#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "elf/elf_file.h"
#include "object/object.h"

// The passes that turn an ELF file into an Object. Only read_object.cpp calls them.
namespace skep {

enum class SectionRole : std::uint8_t { kIgnored, kCode, kData, kTypedMaps, kLegacyMaps };

// The bytes of an ELF section that became one function or map.
struct Piece {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  Referent referent;
};

struct SectionIndex {
  SectionRole role = SectionRole::kIgnored;
  std::vector<Piece> pieces;  // Ordered by offset. A data section is one piece.
  mutable std::size_t last_found = 0;

  const Piece* find_piece(std::uint64_t offset) const;
};

struct Reading {
  const elf::File& file;
  Object object;
  std::vector<SectionIndex> sections;            // By ELF section.
  std::vector<std::optional<Referent>> symbols;  // By ELF symbol.
};

// Cuts sections into functions, variables and maps, and lists the externs.
void read_symbols(Reading& reading);

// Gives symbols their declarations, and functions their lines and CO-RE records.
void read_types(Reading& reading);

void read_map_specs(Reading& reading);

// Turns relocations, and calls that needed none, into references.
void read_references(Reading& reading);

}  // namespace skep
