#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "object/reading.h"

namespace skep {
namespace {

using btf::Kind;

// Compilers leave a BTF section's size and its variables' offsets for the loader to fill in.
class SectionTyper {
  auto is_extern_named(std::string_view name) const {
    return [this, name](std::uint32_t index) { return object_.externs[index].name == name; };
  }

 public:
  SectionTyper(Reading& reading, btf::Btf& btf) : object_(reading.object), btf_(btf) {
    for (Variable& variable : object_.variables) {
      const std::string& section = object_.sections[variable.section].name;
      homes_[{section, variable.name}].push_back({&variable, variable.offset});
    }
    for (std::size_t index = 0; index < reading.sections.size(); ++index) {
      const elf::Section& section = reading.file.sections[index];
      sizes_[section.name] = section.size;
      for (const Piece& piece : reading.sections[index].pieces) {
        if (piece.referent.table != Table::kMaps) continue;
        MapDefinition& map = object_.maps[piece.referent.index];
        homes_[{section.name, map.name}].push_back(
            {&map, static_cast<std::uint32_t>(piece.offset)});
      }
    }
    externs_.reserve(object_.externs.size());
    for (std::uint32_t index = object_.externs.size(); index-- > 0;) {
      const std::string_view name = object_.externs[index].name;
      externs_.find_or_add(hash_text(name), index, is_extern_named(name));
    }
  }

  void run() {
    for (std::uint32_t id = 1; id < btf_.end_id(); ++id) {
      const btf::Type type = btf_.type(id);
      if (type.is(Kind::kSection)) {
        place_variables(type);
      } else if (Extern* symbol = find_extern(type)) {
        symbol->declaration = type.id();
      }
    }
  }

 private:
  struct Home {
    Symbol* symbol = nullptr;
    std::uint32_t offset = 0;
  };

  Extern* find_extern(btf::Type type) {
    if (!type.is(Kind::kVariable) && !type.is(Kind::kFunction)) return nullptr;
    const std::string_view name = type.name();
    const auto found = externs_.find(hash_text(name), is_extern_named(name));
    return found ? &object_.externs[*found] : nullptr;
  }

  void place_variables(btf::Type section) {
    std::vector<btf::Placement> placements;
    for (std::uint32_t index = 0; index < section.count(); ++index) {
      btf::Placement placement = section.placement(index);
      const btf::Type variable = btf_.type(placement.variable);
      const auto homes = homes_.find({section.name(), variable.name()});
      if (homes != homes_.end() && variable.is(Kind::kVariable)) {
        // Only a linked object has several of one name, and there the offsets are right already.
        const auto exact = std::ranges::find(homes->second, placement.offset, &Home::offset);
        const Home& home = exact == homes->second.end() ? homes->second.front() : *exact;
        home.symbol->declaration = variable.id();
        placement.offset = home.offset;
      } else if (Extern* symbol = find_extern(variable)) {
        symbol->section = section.name();
      }
      placements.push_back(placement);
    }
    std::ranges::stable_sort(placements, {}, &btf::Placement::offset);

    const std::span<std::uint32_t> words = btf_.edit(section.id());
    std::ranges::copy(bytes_in(placements), reinterpret_cast<std::uint8_t*>(words.data() + 3));
    if (const auto size = sizes_.find(section.name()); size != sizes_.end()) {
      words[2] = size->second;
    }
    const auto data = std::ranges::find(object_.sections, section.name(), &DataSection::name);
    if (data != object_.sections.end()) data->type = section.id();
  }

  Object& object_;
  btf::Btf& btf_;
  std::map<std::pair<std::string_view, std::string_view>, std::vector<Home>>
      homes_;  // By section and name.
  std::unordered_map<std::string_view, std::uint64_t> sizes_;
  IndexTable externs_;
};

class RecordDealer {
 public:
  explicit RecordDealer(Reading& reading) : object_(reading.object) {
    for (std::size_t index = 0; index < reading.sections.size(); ++index) {
      if (reading.sections[index].role != SectionRole::kCode) continue;
      code_.emplace(reading.file.sections[index].name, &reading.sections[index]);
    }
  }

  // Hands each record to its function, with its position now counted in that function's slots.
  template <typename Record, typename Take>
  void deal(const btf::RecordsBySection<Record>& sections, Take take) {
    for (const auto& [name, records] : sections) {
      const auto section = code_.find(object_.btf->string(name));
      if (section == code_.end()) continue;
      for (Record record : records) {
        // A linker leaves behind the records of weak functions that lost.
        const Piece* piece = section->second->find_piece(record.position);
        if (piece == nullptr) continue;
        if (record.position % kSlotBytes != 0) {
          fail("a record for section {} is at offset {}, inside an instruction", section->first,
               record.position);
        }
        record.position = (record.position - piece->offset) / kSlotBytes;
        take(object_.functions[piece->referent.index], record);
      }
    }
  }

 private:
  Object& object_;
  std::unordered_map<std::string_view, const SectionIndex*> code_;
};

void read_ext(Reading& reading, const btf::Ext& ext) {
  const btf::Btf& btf = *reading.object.btf;
  RecordDealer dealer(reading);
  dealer.deal(ext.functions, [&](Function& function, const btf::FuncInfo& record) {
    const btf::Type type = btf.type(record.type);
    if (!type.is(Kind::kFunction) || !type.target().is(Kind::kPrototype)) {
      fail("the type of {} is not a function", function.name);
    }
    if (record.position == 0) function.declaration = record.type;
  });
  dealer.deal(ext.lines, [&](Function& function, const btf::LineInfo& record) {
    const std::uint32_t last_string = std::max(record.file, record.text);
    if (last_string >= btf.strings().size()) fail("there is no string at offset {}", last_string);
    if (function.lines.empty()) function.lines.reserve((function.code.size() / 2) + 1);
    function.lines.push_back(record);
  });
  dealer.deal(ext.core, [&](Function& function, const btf::CoreRelocation& record) {
    btf.type(record.type);
    btf.string(record.access);
    function.core_relocations.push_back(record);
  });
  for (Function& function : reading.object.functions) {
    if (!std::ranges::is_sorted(function.lines, {}, &btf::LineInfo::position))
      std::ranges::stable_sort(function.lines, {}, &btf::LineInfo::position);
  }
}

}  // namespace

void read_types(Reading& reading) {
  const elf::Section* types = reading.file.find_section(".BTF");
  if (types == nullptr) return;
  const auto btf = std::make_shared<btf::Btf>();
  reading.object.btf = btf;
  with_context("section .BTF", [&] {
    *btf = btf::Btf::parse(types->bytes);
    btf->validate();
    SectionTyper(reading, *btf).run();
  });
  if (const elf::Section* ext = reading.file.find_section(".BTF.ext")) {
    with_context("section .BTF.ext", [&] { read_ext(reading, btf::parse_ext(ext->bytes)); });
  }
  // By convention, a hidden function is verified along with its callers, as a static one is.
  for (const Function& function : reading.object.functions) {
    if (function.hidden && function.declaration && !function.is_program())
      btf->edit(*function.declaration)[1] = btf::info_word(Kind::kFunction);
  }
}

}  // namespace skep
