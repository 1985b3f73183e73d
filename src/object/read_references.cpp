// Turns ELF relocations into references to functions, maps, variables and externs, so that no later
// stage needs to know of sections and offsets.
//
// BPF relocations keep their addend in the instruction or the data that they patch. One against a
// named symbol refers to that symbol. One against a section, as compilers write for what is static,
// refers to whatever starts at the addend, which in a call counts instructions and is one short. A
// call within a section has no relocation at all, so the code is searched for those.

#include <elf.h>

#include <algorithm>

#include "base/error.h"
#include "object/byte_order.h"
#include "object/jump_tables.h"
#include "object/map_definitions.h"
#include "object/reading.h"

namespace skep {
namespace {

constexpr std::size_t kPointerBytes = 8;

// GNU as before 2.41 adds a global symbol's value to the instruction, besides relocating it.
// Nothing in the file names the assembler, so this goes by what it left.
bool has_values_in_addends(const Reading& reading) {
  const elf::File& file = reading.file;
  const elf::Section* comment = file.find_section(".comment");
  if (comment == nullptr || as_text(comment->bytes).find("GCC:") == std::string_view::npos) {
    return false;
  }
  for (std::size_t index = 0; index < file.sections.size(); ++index) {
    if (reading.sections[index].role != SectionRole::kCode) continue;
    for (const elf::Relocation& relocation : file.sections[index].relocations) {
      const auto instruction = read_unaligned<Instruction>(
          slice(file.sections[index].bytes, relocation.offset, kSlotBytes).data());
      const std::uint64_t value = file.symbols[relocation.symbol].value;
      if (instruction.is_wide() && std::cmp_less(instruction.imm, value)) return false;
    }
  }
  return true;
}

class ReferenceReader {
 public:
  explicit ReferenceReader(Reading& reading)
      : reading_(reading),
        object_(reading.object),
        values_in_addends_(has_values_in_addends(reading)) {}

  void read_section(std::uint32_t section) {
    const SectionIndex& index = reading_.sections[section];
    for (const elf::Relocation& relocation : reading_.file.sections[section].relocations) {
      const Piece* piece = index.find_piece(relocation.offset);
      if (piece == nullptr) continue;  // In bytes that no symbol claims, so never used.
      with_context("the relocation at offset", relocation.offset,
                   [&] { read_relocation(*piece, relocation); });
    }
    if (index.role != SectionRole::kCode) return;
    for (const Piece& piece : index.pieces) add_unrelocated_calls(section, piece);
  }

 private:
  void read_relocation(const Piece& piece, const elf::Relocation& relocation) {
    const std::uint32_t offset = relocation.offset - piece.offset;
    const std::uint32_t index = piece.referent.index;
    switch (piece.referent.table) {
      case Table::kFunctions: read_in_code(object_.functions[index], offset, relocation); break;
      case Table::kMaps: read_in_map(object_.maps[index], offset, relocation); break;
      default: read_in_data(object_.sections[index], offset, relocation); break;
    }
  }

  // The function, map or data at an offset in an ELF section.
  Reference resolve_place(std::uint32_t section, std::int64_t offset) const {
    const SectionIndex& index = reading_.sections[section];
    if (index.role == SectionRole::kData) return {.to = index.pieces[0].referent, .addend = offset};
    const Piece* piece = index.find_piece(offset);
    if (piece == nullptr || std::cmp_not_equal(piece->offset, offset)) {
      fail("no function or map starts at offset {} of section {}", offset,
           reading_.file.sections[section].name);
    }
    return {.to = piece->referent};
  }

  Reference resolve(const elf::Relocation& relocation, std::int64_t stored_addend) const {
    const elf::Symbol& symbol = reading_.file.symbols[relocation.symbol];
    const std::uint64_t addend = static_cast<std::uint64_t>(stored_addend) + relocation.addend;
    const std::optional<Referent> named = reading_.symbols[relocation.symbol];
    if (!named)
      return resolve_place(symbol.section, static_cast<std::int64_t>(symbol.value + addend));
    const std::uint64_t rest = values_in_addends_ ? addend - symbol.value : addend;
    return {.to = *named, .addend = static_cast<std::int64_t>(rest)};
  }

  void read_in_code(Function& function, std::uint32_t offset, const elf::Relocation& relocation) {
    if (offset % kSlotBytes != 0) fail("it is inside an instruction");
    const std::uint32_t slot = offset / kSlotBytes;
    const Instruction instruction = function.code[slot];
    Reference reference;
    if (instruction.opcode == kCallOpcode) {
      // After a section's symbol the immediate says how far in the callee is. A function's own
      // symbol says it all.
      reference =
          resolve(relocation, (std::int64_t{instruction.imm} + 1) * std::int64_t{kSlotBytes});
      reference.addend = 0;
      if (reference.to.table != Table::kFunctions && reference.to.table != Table::kExterns) {
        fail("{} is called, but is not a function", object_.name_of(reference.to));
      }
    } else if (instruction.is_wide() && slot + 1 < function.code.size()) {
      reference = resolve(relocation, instruction.imm);
    } else {
      fail("it is on neither a call nor a wide load");
    }
    reference.position = slot;
    function.references.push_back(reference);
  }

  std::int64_t read_pointer(ByteView bytes, std::uint32_t offset) const {
    const auto stored = read_unaligned<std::uint64_t>(slice(bytes, offset, kPointerBytes).data());
    return static_cast<std::int64_t>(reorder(stored, object_.is_big_endian));
  }

  void read_in_map(MapDefinition& map, std::uint32_t offset, const elf::Relocation& relocation) {
    const std::optional<btf::Type> type = object_.type_of(map);
    const auto first = type && map.section == ".maps" ? find_slots_offset(*type) : std::nullopt;
    if (!first || offset < *first || (offset - *first) % kPointerBytes != 0) {
      fail("map {} holds an address outside its `values`", map.name);
    }
    Reference reference = resolve(relocation, read_pointer(map.image, offset));
    reference.position = (offset - *first) / kPointerBytes;
    map.slots.push_back(reference);
  }

  void read_in_data(DataSection& data, std::uint32_t offset, const elf::Relocation& relocation) {
    constexpr std::uint32_t kAbsolute64 = 2;
    if (relocation.type != R_BPF_64_64 && relocation.type != kAbsolute64) return;
    if (data.name == kJumpTablesSection) return;
    const std::int64_t stored = read_pointer(data.bytes, offset);
    // A table of labels, for an indirect jump, points into the middle of a function.
    const elf::Symbol& symbol = reading_.file.symbols[relocation.symbol];
    const SectionIndex& home = reading_.sections[symbol.section];
    if (home.role == SectionRole::kCode && !reading_.symbols[relocation.symbol]) {
      const Piece* piece = home.find_piece(symbol.value + stored);
      if (piece == nullptr || piece->offset != symbol.value + stored) return;
    }
    Reference reference = resolve(relocation, stored);
    reference.position = offset;
    data.references.push_back(reference);
  }

  // The assembler resolves a call within one section by itself.
  void add_unrelocated_calls(std::uint32_t section, const Piece& piece) {
    Function& function = object_.functions[piece.referent.index];
    relocated_.assign(function.code.size(), 0);
    for (const Reference& reference : function.references) relocated_[reference.position] = 1;
    for (std::uint32_t slot = 0; slot < function.code.size(); ++slot) {
      const Instruction instruction = function.code[slot];
      if (!instruction.is_call(CallKind::kSubprogram) || relocated_[slot] != 0) continue;
      const auto offset =
          static_cast<std::int64_t>(piece.offset + (instruction.target(slot) * kSlotBytes));
      Reference reference =
          with_context("a call in", function.name, [&] { return resolve_place(section, offset); });
      reference.position = slot;
      function.references.push_back(reference);
    }
    std::ranges::sort(function.references, {}, &Reference::position);
  }

  Reading& reading_;
  Object& object_;
  bool values_in_addends_;
  Bytes relocated_;  // By slot of one function.
};

void make_jump_tables_relative(Reading& reading) {
  const std::vector<JumpTable> tables = find_jump_tables(reading.object);
  if (tables.empty()) return;
  std::vector<std::uint64_t> starts(reading.object.functions.size());
  for (const SectionIndex& section : reading.sections) {
    for (const Piece& piece : section.pieces) {
      if (piece.referent.table == Table::kFunctions) starts[piece.referent.index] = piece.offset;
    }
  }
  for (const JumpTable& table : tables)
    move_jump_table(table, reading.object.sections[table.section].bytes, -starts[table.function]);
}

}  // namespace

void read_references(Reading& reading) {
  ReferenceReader reader(reading);
  for (std::uint32_t section = 1; section < reading.sections.size(); ++section) {
    with_context("section", reading.file.sections[section].name,
                 [&] { reader.read_section(section); });
  }
  make_jump_tables_relative(reading);
}

}  // namespace skep
