#include <elf.h>

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/limits.h"
#include "object/jump_tables.h"
#include "object/reading.h"

namespace skep {
namespace {

SectionRole role_of(const elf::Section& section) {
  if (section.type != SHT_PROGBITS && section.type != SHT_NOBITS) return SectionRole::kIgnored;
  if ((section.flags & SHF_EXECINSTR) != 0) return SectionRole::kCode;
  if (section.name == ".maps") return SectionRole::kTypedMaps;
  if (section.name == "maps" || section.name.starts_with("maps/")) return SectionRole::kLegacyMaps;
  const bool is_loaded = (section.flags & SHF_ALLOC) != 0 || section.name == kJumpTablesSection;
  const bool is_metadata = section.name == ".eh_frame" || section.name.starts_with(".BTF");
  return is_loaded && !is_metadata ? SectionRole::kData : SectionRole::kIgnored;
}

Symbol to_symbol(const elf::Symbol& symbol) {
  Linkage linkage = Linkage::kGlobal;
  if (symbol.binding == STB_LOCAL) linkage = Linkage::kStatic;
  if (symbol.binding == STB_WEAK) linkage = Linkage::kWeak;
  return {.name = std::string(symbol.name),
          .linkage = linkage,
          .hidden = symbol.visibility == STV_HIDDEN || symbol.visibility == STV_INTERNAL};
}

// Old compilers and assemblers give no type; their local symbols are only labels.
bool names_something(const elf::Symbol& symbol) {
  return symbol.type == STT_FUNC || symbol.type == STT_OBJECT ||
         (symbol.type == STT_NOTYPE && symbol.binding != STB_LOCAL);
}

template <typename Item>
Referent add(std::vector<Item>& list, Table table, std::type_identity_t<Item>&& item) {
  list.push_back(std::move(item));
  return {table, static_cast<std::uint32_t>(list.size() - 1)};
}

class SectionCutter {
 public:
  SectionCutter(Reading& reading, std::uint32_t section, std::vector<std::uint32_t> symbols)
      : reading_(reading),
        section_(reading.file.sections[section]),
        index_(reading.sections[section]),
        symbols_(std::move(symbols)) {
    // Of several names for one place, a global one goes first and is kept.
    const auto place = [&](std::uint32_t symbol) {
      return std::tuple(entry(symbol).value, entry(symbol).binding == STB_LOCAL);
    };
    if (!std::ranges::is_sorted(symbols_, {}, place)) std::ranges::stable_sort(symbols_, {}, place);
  }

  void cut() {
    index_.role = role_of(section_);
    if (index_.role == SectionRole::kIgnored) return;
    if (index_.role == SectionRole::kData) {
      read_data();
      return;
    }
    index_.pieces.reserve(symbols_.size());
    for (std::size_t at = 0; at < symbols_.size(); ++at) {
      with_context("symbol", entry(symbols_[at]).name, [&] { read_piece(at); });
    }
  }

 private:
  const elf::Symbol& entry(std::uint32_t symbol) const { return reading_.file.symbols[symbol]; }

  void read_data() {
    if (section_.size > limits::kDataSectionBytes) {
      fail("{} bytes is past the limit of {}", section_.size, limits::kDataSectionBytes);
    }
    constexpr std::uint64_t kLargestAlignment = 1 << 16;
    if (section_.alignment > kLargestAlignment) fail("cannot align to {}", section_.alignment);
    Object& object = reading_.object;
    const Referent whole = add(object.sections, Table::kSections,
                               {.name = section_.name,
                                .bytes = to_bytes(section_.bytes),
                                .size_bytes = static_cast<std::uint32_t>(section_.size),
                                .alignment = static_cast<std::uint32_t>(section_.alignment),
                                .elf_flags = section_.flags});
    index_.pieces.push_back({0, section_.size, whole});
    for (const std::uint32_t symbol : symbols_) {
      const elf::Symbol& found = entry(symbol);
      if (found.value > section_.size || found.size > section_.size - found.value) {
        fail("symbol {} lies outside the section", found.name);
      }
      // The compiler's names for string literals and initialisers are not the user's variables.
      if (found.name.starts_with(".L")) continue;
      reading_.symbols[symbol] =
          add(object.variables, Table::kVariables,
              {to_symbol(found), whole.index, static_cast<std::uint32_t>(found.value),
               static_cast<std::uint32_t>(found.size)});
    }
  }

  // A symbol without a size runs to the next one.
  std::uint64_t size_of(std::size_t at) const {
    const elf::Symbol& symbol = entry(symbols_[at]);
    if (symbol.size != 0) return symbol.size;
    while (at < symbols_.size() && entry(symbols_[at]).value == symbol.value) ++at;
    return (at < symbols_.size() ? entry(symbols_[at]).value : section_.size) - symbol.value;
  }

  void read_piece(std::size_t at) {
    const elf::Symbol& symbol = entry(symbols_[at]);
    const bool is_code = index_.role == SectionRole::kCode;
    if (is_code && symbol.value % kSlotBytes != 0) {
      fail("its offset, {}, is not a multiple of {}", symbol.value, kSlotBytes);
    }
    if (const Piece* earlier = index_.find_piece(symbol.value)) {
      if (earlier->offset == symbol.value) {
        reading_.symbols[symbols_[at]] = earlier->referent;
      } else if (symbol.type != STT_NOTYPE) {
        fail("it overlaps {}", reading_.object.name_of(earlier->referent));
      }
      return;
    }
    const ByteView bytes = slice(section_.bytes, symbol.value, size_of(at));
    const Referent referent = is_code ? add_function(symbol, bytes) : add_map(symbol, bytes);
    index_.pieces.push_back({symbol.value, bytes.size(), referent});
    reading_.symbols[symbols_[at]] = referent;
  }

  Referent add_function(const elf::Symbol& symbol, ByteView bytes) {
    return add(reading_.object.functions, Table::kFunctions,
               {to_symbol(symbol), section_.name, decode_instructions(bytes)});
  }

  Referent add_map(const elf::Symbol& symbol, ByteView bytes) {
    return add(reading_.object.maps, Table::kMaps,
               {to_symbol(symbol), {}, section_.name, to_bytes(bytes)});
  }

  Reading& reading_;
  const elf::Section& section_;
  SectionIndex& index_;
  std::vector<std::uint32_t> symbols_;
};

}  // namespace

void read_symbols(Reading& reading) {
  const elf::File& file = reading.file;
  reading.sections.resize(file.sections.size());
  reading.symbols.resize(file.symbols.size());
  reading.object.functions.reserve(std::ranges::count(file.symbols, STT_FUNC, &elf::Symbol::type));
  reading.object.externs.reserve(std::ranges::count(file.symbols, 0, &elf::Symbol::section));
  std::vector<std::vector<std::uint32_t>> symbols_by_section(file.sections.size());
  for (std::uint32_t index = 0; index < file.symbols.size(); ++index) {
    const elf::Symbol& symbol = file.symbols[index];
    if (!names_something(symbol) || symbol.name.empty()) continue;
    if (symbol.is_common) fail("{} is a common symbol; compile with -fno-common", symbol.name);
    if (symbol.section != 0) {
      symbols_by_section[symbol.section].push_back(index);
    } else if (symbol.binding != STB_LOCAL) {
      reading.symbols[index] = add(reading.object.externs, Table::kExterns, {to_symbol(symbol)});
    }
  }
  for (std::uint32_t index = 1; index < file.sections.size(); ++index) {
    with_context("section", file.sections[index].name, [&] {
      SectionCutter(reading, index, std::move(symbols_by_section[index])).cut();
    });
  }
}

}  // namespace skep
