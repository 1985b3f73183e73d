#include "object/write_object.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "elf/write_elf.h"
#include "object/byte_order.h"
#include "object/jump_tables.h"
#include "object/map_definitions.h"

namespace skep {
namespace {

constexpr std::uint32_t kAbsolute64 = 2;  // R_BPF_64_ABS64
constexpr std::size_t kSlotPointerBytes = 8;

struct Place {
  std::uint32_t section = 0;
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint32_t symbol = 0;
};

class ObjectWriter {
 public:
  explicit ObjectWriter(const Object& object) : object_(object) {}

  Bytes write() {
    lay_out();
    add_symbols();
    for (std::uint32_t index = 0; index < object_.functions.size(); ++index)
      relocate_function(index);
    relocate_data();
    if (object_.btf) add_types();
    for (std::size_t index = 0; index < contents_.size(); ++index)
      file_.sections[index].bytes = contents_[index];
    file_.is_big_endian = object_.is_big_endian;
    const std::vector<Bytes> converted = convert_to_file_order(file_);
    return elf::write_bpf_object(file_);
  }

 private:
  std::vector<Place>& places(Table table) { return places_.at(static_cast<std::size_t>(table)); }
  Place& place(Referent referent) { return places(referent.table)[referent.index]; }

  std::uint32_t open_section(const std::string& name, std::uint64_t flags) {
    const auto [entry, is_new] = sections_.try_emplace(name, file_.sections.size());
    if (is_new) {
      file_.sections.push_back(
          {.name = name, .type = SHT_PROGBITS, .flags = flags, .alignment = 8});
      contents_.emplace_back();
    }
    if (file_.sections[entry->second].flags != flags)
      fail("section {} would hold both code and data", name);
    return entry->second;
  }

  Place append_to(const std::string& name, std::uint64_t flags, ByteView bytes) {
    return append_to(open_section(name, flags), bytes);
  }

  Place append_to(std::uint32_t section, ByteView bytes) {
    Bytes& contents = contents_[section];
    const Place start{section, static_cast<std::uint32_t>(contents.size()),
                      static_cast<std::uint32_t>(bytes.size())};
    append(contents, bytes);
    return start;
  }

  void lay_out() {
    places(Table::kFunctions).reserve(object_.functions.size());
    std::uint32_t code = 0;
    for (const Function& function : object_.functions) {
      const std::string_view name =
          function.is_program() ? std::string_view(function.section) : ".text";
      if (code == 0 || file_.sections[code].name != name)
        code = open_section(std::string(name), SHF_ALLOC | SHF_EXECINSTR);
      places(Table::kFunctions).push_back(append_to(code, bytes_in(function.code)));
    }
    for (const DataSection& data : object_.sections) {
      places(Table::kSections)
          .push_back(append_to(data.name, data.elf_flags & (SHF_ALLOC | SHF_WRITE), data.bytes));
      elf::Section& section = file_.sections[places(Table::kSections).back().section];
      section.alignment = data.alignment;
      section.size = data.size_bytes;
      if (data.bytes.empty()) section.type = SHT_NOBITS;
    }
    for (const Variable& variable : object_.variables) {
      places(Table::kVariables)
          .push_back({places(Table::kSections)[variable.section].section, variable.offset,
                      variable.size_bytes});
    }
    for (const MapDefinition& map : object_.maps)
      places(Table::kMaps).push_back(append_to(map.section, SHF_ALLOC | SHF_WRITE, map.image));
    places(Table::kExterns).resize(object_.externs.size());
  }

  template <typename Visit>
  void for_each_symbol(Visit visit) {
    for (const Table table :
         {Table::kFunctions, Table::kVariables, Table::kMaps, Table::kExterns}) {
      for (std::uint32_t index = 0; index < places(table).size(); ++index)
        visit(Referent{table, index}, object_.symbol({table, index}));
    }
  }

  // Each section's symbol has the section's own index.
  void add_symbols() {
    file_.symbols.reserve(file_.sections.size() + object_.functions.size() +
                          object_.variables.size() + object_.maps.size() + object_.externs.size());
    for (std::uint32_t index = 1; index < file_.sections.size(); ++index)
      file_.symbols.push_back({.section = index, .type = STT_SECTION});
    for (Place& section : places(Table::kSections)) section.symbol = section.section;
    for (const bool locals : {true, false}) {
      for_each_symbol([&](Referent referent, const Symbol& symbol) {
        if ((symbol.linkage == Linkage::kStatic) == locals) add_symbol(referent, symbol);
      });
    }
  }

  void add_symbol(Referent referent, const Symbol& symbol) {
    constexpr std::array<std::uint8_t, 3> kBindings = {STB_LOCAL, STB_GLOBAL, STB_WEAK};
    constexpr std::array<std::uint8_t, 5> kTypes = {STT_FUNC, STT_OBJECT, STT_OBJECT, STT_SECTION,
                                                    STT_NOTYPE};
    Place& home = place(referent);
    home.symbol = file_.symbols.size();
    file_.symbols.push_back(
        {.name = symbol.name,
         .value = home.offset,
         .size = home.bytes,
         .section = home.section,
         .type = kTypes.at(static_cast<std::size_t>(referent.table)),
         .binding = kBindings.at(static_cast<std::size_t>(symbol.linkage)),
         .visibility = static_cast<std::uint8_t>(symbol.hidden ? STV_HIDDEN : STV_DEFAULT)});
  }

  void relocate_function(std::uint32_t index) {
    const Place home = place({Table::kFunctions, index});
    for (const Reference& reference : object_.functions[index].references) {
      const Place& target = place(reference.to);
      // Loaders expect a static function to be named by its section, as compilers do.
      const bool by_section = reference.to.table == Table::kFunctions &&
                              object_.symbol(reference.to).linkage == Linkage::kStatic;
      const std::int64_t addend = by_section ? target.offset : reference.addend;
      const std::uint64_t offset = home.offset + (reference.position * kSlotBytes);
      auto instruction = read_unaligned<Instruction>(&contents_[home.section][offset]);
      instruction.imm = static_cast<std::int32_t>(
          instruction.is_wide() ? addend : (addend / std::int64_t{kSlotBytes}) - 1);
      write_unaligned(&contents_[home.section][offset], instruction);
      file_.sections[home.section].relocations.push_back(
          {offset, static_cast<std::uint32_t>(instruction.is_wide() ? R_BPF_64_64 : R_BPF_64_32),
           by_section ? target.section : target.symbol});
    }
  }

  void add_pointer(const Place& home, std::uint64_t offset, const Reference& reference) {
    write_unaligned(&contents_[home.section][home.offset + offset],
                    reorder(reference.addend, object_.is_big_endian));
    file_.sections[home.section].relocations.push_back(
        {home.offset + offset, kAbsolute64, place(reference.to).symbol});
  }

  void relocate_data() {
    for (const JumpTable& table : find_jump_tables(object_)) {
      move_jump_table(table, contents_[place({Table::kSections, table.section}).section],
                      place({Table::kFunctions, table.function}).offset);
    }
    for (std::uint32_t index = 0; index < object_.sections.size(); ++index) {
      for (const Reference& reference : object_.sections[index].references)
        add_pointer(place({Table::kSections, index}), reference.position, reference);
    }
    for (std::uint32_t index = 0; index < object_.maps.size(); ++index) {
      const MapDefinition& map = object_.maps[index];
      const std::optional<btf::Type> type = object_.type_of(map);
      const std::uint32_t first = type ? find_slots_offset(*type).value_or(0) : 0;
      for (const Reference& slot : map.slots)
        add_pointer(place({Table::kMaps, index}), first + (slot.position * kSlotPointerBytes),
                    slot);
    }
  }

  // libbpf hands an extern's size to the kernel, which refuses 0.
  std::uint32_t declared_bytes(const Symbol& symbol) const {
    const btf::Type type = object_.type_of(symbol)->resolved();
    const bool has_size = !type.is(btf::Kind::kVoid) && !type.is(btf::Kind::kForward) &&
                          !type.is(btf::Kind::kPrototype);
    return has_size ? type.size_bytes() : 0;
  }

  void describe_sections(btf::Btf& types) {
    std::map<std::string, std::vector<btf::Placement>> sections;
    for_each_symbol([&](Referent referent, const Symbol& symbol) {
      if (!symbol.declaration || referent.table == Table::kFunctions) return;
      const Place& home = place(referent);
      const bool is_extern = referent.table == Table::kExterns;
      const std::string& name =
          is_extern ? object_.externs[referent.index].section : file_.sections[home.section].name;
      if (!name.empty() && (is_extern || home.bytes != 0))
        sections[name].push_back(
            {*symbol.declaration, home.offset, is_extern ? declared_bytes(symbol) : home.bytes});
    });
    for (auto& [name, placements] : sections) {
      constexpr std::size_t kMostPlacements = 0xffff;
      if (placements.size() > kMostPlacements)
        fail("section {} has more variables than BTF's limit of {}", name, kMostPlacements);
      std::ranges::stable_sort(placements, {}, &btf::Placement::offset);
      const auto found = sections_.find(name);
      const std::uint64_t size =
          found == sections_.end()
              ? 0
              : std::max(file_.sections[found->second].size, contents_[found->second].size());
      btf::Words words{types.add_string(name),
                       btf::info_word(btf::Kind::kSection, placements.size()),
                       static_cast<std::uint32_t>(size)};
      for (const btf::Placement& placed : placements)
        words.insert(words.end(), {index_of(placed.variable), placed.offset, placed.bytes});
      types.add(words);
    }
  }

  void add_types() {
    btf::Btf types = *object_.btf;
    describe_sections(types);
    btf::Ext ext;
    std::vector<std::uint32_t> names(file_.sections.size());
    for (std::uint32_t index = 0; index < object_.functions.size(); ++index) {
      const Function& function = object_.functions[index];
      const Place& home = place({Table::kFunctions, index});
      std::uint32_t& section = names[home.section];
      if (section == 0) section = types.add_string(file_.sections[home.section].name);
      const auto add = [&](auto& by_section, auto record) {
        record.position = home.offset + (record.position * kSlotBytes);
        by_section[section].push_back(record);
      };
      if (function.declaration) add(ext.functions, btf::FuncInfo{0, *function.declaration});
      for (const btf::LineInfo& line : function.lines) add(ext.lines, line);
      for (const btf::CoreRelocation& record : function.core_relocations) add(ext.core, record);
    }
    add_metadata(".BTF", types.serialize());
    if (!ext.functions.empty()) add_metadata(".BTF.ext", btf::serialize_ext(ext));
  }

  void add_metadata(const std::string& name, Bytes bytes) {
    const std::uint32_t section = open_section(name, 0);
    contents_[section] = std::move(bytes);
  }

  const Object& object_;
  elf::File file_{.sections = {{}}, .symbols = {{}}};
  std::vector<Bytes> contents_{{}};  // By ELF section.
  std::unordered_map<std::string, std::uint32_t> sections_;
  std::array<std::vector<Place>, 5> places_;  // By Table.
};

}  // namespace

Bytes write_object(const Object& object) { return ObjectWriter(object).write(); }

}  // namespace skep
