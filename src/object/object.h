#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "btf/btf.h"
#include "btf/ext.h"
#include "isa/instruction.h"
#include "object/map_spec.h"

namespace skep {

namespace dwarf {
class DebugInfo;
}  // namespace dwarf

enum class Linkage : std::uint8_t { kStatic, kGlobal, kWeak };

std::string_view name_of(Linkage linkage);

// What functions, variables, maps and externs have in common.
struct Symbol {
  std::string name;
  Linkage linkage = Linkage::kStatic;
  bool hidden = false;
  std::optional<TypeId> declaration;  // Its BTF function or variable.
};

// Which of an Object's lists an index is into.
enum class Table : std::uint8_t { kFunctions, kVariables, kMaps, kSections, kExterns };

struct Referent {
  Table table{};
  std::uint32_t index = 0;
  auto operator<=>(const Referent&) const = default;
};

struct Reference {
  std::uint32_t position = 0;  // A slot in a function, a byte in data, or an index in a map.
  Referent to;
  std::int64_t addend = 0;
};

struct Function : Symbol {
  std::string section;
  Code code;
  // Every call and every address, whether or not it needed a relocation; ordered by slot.
  std::vector<Reference> references;
  std::vector<btf::LineInfo> lines;
  std::vector<btf::CoreRelocation> core_relocations;

  // An entry point, as opposed to a function that only others call.
  bool is_program() const;
};

struct DataSection {
  std::string name;
  Bytes bytes;  // Empty in a section of zeroes, which takes no room in the file.
  std::uint32_t size_bytes = 0;
  std::uint32_t alignment = 1;
  std::uint64_t elf_flags = 0;
  std::optional<TypeId> type;
  std::vector<Reference> references;

  // False for what only a loader reads, such as the licence.
  bool holds_globals() const;
  bool is_read_only() const;
  bool lies_in_arena() const { return name == ".addr_space.1"; }
};

struct Variable : Symbol {
  std::uint32_t section = 0;
  std::uint32_t offset = 0;
  std::uint32_t size_bytes = 0;
};

struct MapDefinition : Symbol {
  MapSpec spec;
  std::string section;
  Bytes image;                   // The definition as it lies in its section.
  std::vector<Reference> slots;  // The programs or inner maps that it starts with.
};

struct Extern : Symbol {
  std::string section;  // ".kconfig" or ".ksyms" if the kernel is to supply it.
};

// A compiled BPF file, as plain data.
struct Object {
  std::string path;
  std::vector<Function> functions;
  std::vector<DataSection> sections;
  std::vector<Variable> variables;
  std::vector<MapDefinition> maps;
  std::vector<Extern> externs;
  std::shared_ptr<const btf::Btf> btf;                              // Null if built without -g.
  std::vector<std::shared_ptr<const dwarf::DebugInfo>> debug_info;  // Of each file that has DWARF.

  // Of its file. Only the bytes of its data sections and maps' images are then in that order.
  bool is_big_endian = false;

  // Not for Table::kSections.
  const Symbol& symbol(Referent referent) const;
  const std::string& name_of(Referent referent) const;

  // The C type of a variable, or the prototype of a function.
  std::optional<btf::Type> type_of(const Symbol& symbol) const;

  std::string license() const;
  std::vector<std::string> program_names() const;
};

}  // namespace skep
