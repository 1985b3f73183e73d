// In a relocatable file every section starts at address 0, so DWARF's addresses do not say which
// function they are in, and libdw applies no relocations. They are applied here, to a copy of the
// file, with each section given an address of its own.
//
// Linking keeps a function's name and instructions but not its DWARF, so a linked object has that
// of each of its inputs, and a function is found in them by those two.

#include "object/dwarf/debug_info.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "elf/elf_file.h"
#include "object/dwarf/convert_types.h"
#include "object/dwarf/frame_offsets.h"

namespace skep::dwarf {
namespace {

using DescribedFunction = DebugInfo::DescribedFunction;

std::uint64_t address_given_to(const elf::Symbol& symbol) {
  return (std::uint64_t{symbol.section} << 32) + symbol.value;
}

template <typename Word>
void add_in_place(Bytes& image, ByteView section, std::uint64_t offset, std::uint64_t amount) {
  std::uint8_t* place = &image[slice(section, offset, sizeof(Word)).data() - image.data()];
  write_unaligned<Word>(place, read_unaligned<Word>(place) + amount);
}

void relocate_debug_sections(Bytes& image, const elf::File& file) {
  // R_BPF_64_ABS64, and what stood for it in older LLVM and binutils. The others take 32 bits.
  constexpr auto kWideTypes = std::to_array<std::uint32_t>({2, R_BPF_64_64, 12});
  for (const elf::Section& section : file.sections) {
    if (!section.name.starts_with(".debug")) continue;
    if ((section.flags & SHF_COMPRESSED) != 0) fail("the DWARF is compressed");
    for (const elf::Relocation& each : section.relocations) {
      const std::uint64_t amount = address_given_to(file.symbols[each.symbol]) + each.addend;
      if (std::ranges::count(kWideTypes, each.type) != 0) {
        add_in_place<std::uint64_t>(image, section.bytes, each.offset, amount);
      } else if (each.type != R_BPF_NONE) {
        add_in_place<std::uint32_t>(image, section.bytes, each.offset, amount);
      }
    }
  }
}

Operation read_operation(Dwarf_Attribute& attribute, const Dwarf_Op& given) {
  if (given.atom == DW_OP_fbreg) return {DW_OP_breg10, given.number};
  if (given.atom != DW_OP_convert) return {given.atom, given.number};
  Dwarf_Die die{};
  if (given.number == 0) return {DW_OP_convert, 64};
  if (dwarf_getlocation_die(&attribute, &given, &die) != 0) return {DW_OP_convert, 0};
  const Entry type(die);
  return {DW_OP_convert, type.number(DW_AT_byte_size).value_or(0) * 8, type.is_signed()};
}

// The offset from the frame's base that a piece's expression gives, if it is no more than that.
std::optional<std::uint64_t> offset_in_frame(std::span<const Operation> steps) {
  if (steps.empty() || steps.size() > 2 || steps[0].code != DW_OP_breg10) return std::nullopt;
  if (steps.size() == 1) return steps[0].operand;
  if (steps[1].code != DW_OP_plus_uconst) return std::nullopt;
  return steps[0].operand + steps[1].operand;
}

// What fits a register and moves about may be in the frame only while it is spilled. LLVM may also
// describe a struct in the frame piece by piece. A piece is then known from a spilled one by its
// size, or by another that lies where the struct's layout puts it.
std::optional<std::int32_t> find_home(const Local& local, bool moves) {
  for (const Location& location : local.locations) {
    if (!moves && location.whole_frame_offset()) return location.whole_frame_offset();
    std::optional<std::uint64_t> last_start;
    for (const PieceLocation& piece : location.pieces(local.type.size_bytes())) {
      const std::optional<std::uint64_t> offset = offset_in_frame(piece.expression);
      if (!offset) continue;
      const std::uint64_t start = *offset - piece.offset;
      if (piece.bytes > kSlotBytes || std::exchange(last_start, start) == start) return start;
    }
  }
  return std::nullopt;
}

bool has_size(btf::Type type) {
  try {
    return type.size_bytes() != 0 && type.size_bytes() <= kFrameBytes;
  } catch (const Error&) {
    return false;
  }
}

// A type can be looked at only when all have been added, so this takes two rounds.
class FunctionReader {
 public:
  FunctionReader(const Entry& entry, const elf::Symbol& symbol, Code code, TypeConverter& types)
      : start_(address_given_to(symbol)),
        function_{std::string(symbol.name), std::move(code),
                  static_cast<std::uint32_t>(entry.number(DW_AT_decl_line).value_or(0))} {
    read_scope(entry, types, limits::kTypeDepth * 4);
  }

  DescribedFunction finish(const btf::Btf& types) {
    for (Draft& draft : drafts_) {
      Local local{std::move(draft.name), types.type(draft.type), std::move(draft.scope),
                  std::move(draft.locations)};
      if (!has_size(local.type)) continue;
      local.frame_offset = find_home(local, draft.moves);
      function_.locals.push_back(std::move(local));
    }
    correct_frame_offsets(function_.locals, function_.code);
    return std::move(function_);
  }

 private:
  struct Draft {
    std::string name;
    TypeId type{};
    std::vector<SlotRange> scope;
    std::vector<Location> locations;
    bool moves = false;
  };

  SlotRange slots_between(Dwarf_Addr low, Dwarf_Addr high) const {
    return {(low - start_) / kSlotBytes, (high - start_) / kSlotBytes};
  }

  void read_scope(const Entry& scope, TypeConverter& types, int depth_left) {
    std::vector<SlotRange> ranges;
    Dwarf_Addr base = 0;
    Dwarf_Addr low = 0;
    Dwarf_Addr high = 0;
    for (std::ptrdiff_t at = 0; (at = dwarf_ranges(scope.die(), at, &base, &low, &high)) > 0;)
      ranges.push_back(slots_between(low, high));
    for (const Entry& child : scope.children()) {
      const int tag = child.tag();
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
        Draft draft{std::string(child.name()), types.promise(child.type()), ranges};
        read_locations(child, draft);
        if (!draft.name.empty() && !draft.locations.empty()) drafts_.push_back(std::move(draft));
      }
      if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && depth_left != 0)
        read_scope(child, types, depth_left - 1);
    }
  }

  void read_locations(const Entry& variable, Draft& draft) const {
    const auto add_throughout = [&](const std::vector<Operation>& expression) {
      for (const SlotRange range : draft.scope) draft.locations.push_back({range, expression});
    };
    if (const std::optional<Dwarf_Word> constant = variable.number(DW_AT_const_value))
      return add_throughout({{DW_OP_constu, *constant}, {DW_OP_stack_value}});
    Dwarf_Attribute attribute{};
    if (dwarf_attr(variable.die(), DW_AT_location, &attribute) == nullptr) return;
    Dwarf_Addr base = 0;
    Dwarf_Addr low = 0;
    Dwarf_Addr high = 0;
    Dwarf_Op* operations = nullptr;
    std::size_t count = 0;
    for (std::ptrdiff_t at = 0;
         (at = dwarf_getlocations(&attribute, at, &base, &low, &high, &operations, &count)) > 0;) {
      std::vector<Operation> expression;
      for (const Dwarf_Op& each : std::span(operations, count))
        expression.push_back(read_operation(attribute, each));
      if (high == ~Dwarf_Addr{0}) return add_throughout(expression);
      draft.moves = true;
      draft.locations.push_back({slots_between(low, high), std::move(expression)});
    }
  }

  std::uint64_t start_;
  DescribedFunction function_;
  std::vector<Draft> drafts_;
};

bool is_named_type(const Entry& entry) {
  const int tag = entry.tag();
  return (tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_typedef ||
          tag == DW_TAG_base_type) &&
         !entry.name().empty();
}

// The entries at the top of every unit, and in Rust's namespaces.
void list_entries(const Entry& parent, std::vector<Entry>& entries, int depth_left) {
  for (const Entry& child : parent.children()) {
    entries.push_back(child);
    if (child.tag() == DW_TAG_namespace && depth_left != 0)
      list_entries(child, entries, depth_left - 1);
  }
}

std::vector<DescribedFunction> read_functions(Bytes image, btf::Btf& types) {
  const elf::File file = elf::read_bpf_object(image, elf::DebugRelocations::kRead);
  relocate_debug_sections(image, file);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      elf_memory(reinterpret_cast<char*>(image.data()), image.size()), elf_end);
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(
      dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr), dwarf_end);
  std::vector<Entry> entries;
  Dwarf_Die unit{};
  for (Dwarf_CU* cursor = nullptr;
       dwarf_get_units(dwarf.get(), cursor, &cursor, nullptr, nullptr, &unit, nullptr) == 0;)
    list_entries(Entry(unit), entries, limits::kTypeDepth);

  std::map<std::uint64_t, const elf::Symbol*> symbols;
  for (const elf::Symbol& symbol : file.symbols) {
    if (symbol.type == STT_FUNC) symbols[address_given_to(symbol)] = &symbol;
  }
  TypeConverter converter(types);
  std::vector<FunctionReader> readers;
  for (const Entry& entry : entries) {
    if (is_named_type(entry)) converter.promise(entry);
    Dwarf_Addr start = 0;
    if (entry.tag() != DW_TAG_subprogram || dwarf_lowpc(entry.die(), &start) != 0) continue;
    const auto found = symbols.extract(start);
    if (!found) continue;
    const elf::Symbol& symbol = *found.mapped();
    const ByteView code = slice(file.sections[symbol.section].bytes, symbol.value, symbol.size);
    readers.emplace_back(entry, symbol, decode_instructions(code), converter);
  }
  converter.finish();
  std::vector<DescribedFunction> functions;
  functions.reserve(readers.size());
  for (FunctionReader& reader : readers) functions.push_back(reader.finish(types));
  return functions;
}

}  // namespace

void DebugInfo::read() const {
  std::call_once(is_read_, [this] {
    try {
      functions_ = read_functions(std::move(image_), types_);
    } catch (const Error&) {
      types_ = {};
    }
  });
}

const std::vector<DescribedFunction>& DebugInfo::functions() const {
  read();
  return functions_;
}

const btf::Btf& DebugInfo::types() const {
  read();
  return types_;
}

// Static functions of two files may agree in both, and then the line decides.
std::span<const Local> find_locals(const Object& object, const Function& function) {
  const DescribedFunction* best = nullptr;
  for (const std::shared_ptr<const DebugInfo>& file : object.debug_info) {
    for (const DescribedFunction& each : file->functions()) {
      if (each.name == function.name &&
          std::ranges::equal(each.code, function.code, {}, &Instruction::opcode,
                             &Instruction::opcode) &&
          (best == nullptr || (!function.lines.empty() && function.lines[0].line() == each.line)))
        best = &each;
    }
  }
  return best == nullptr ? std::span<const Local>() : best->locals;
}

}  // namespace skep::dwarf
