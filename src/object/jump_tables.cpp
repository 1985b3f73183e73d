#include "object/jump_tables.h"

#include <algorithm>
#include <map>

#include "object/byte_order.h"

namespace skep {

std::vector<JumpTable> find_jump_tables(const Object& object) {
  const auto home = std::ranges::find(object.sections, kJumpTablesSection, &DataSection::name);
  if (home == object.sections.end() || home->bytes.empty()) return {};
  const auto section = static_cast<std::uint32_t>(home - object.sections.begin());
  std::map<std::int64_t, const Variable*> unclaimed;  // By offset.
  for (const Variable& variable : object.variables) {
    if (variable.section == section) unclaimed[variable.offset] = &variable;
  }
  std::vector<JumpTable> tables;
  for (std::uint32_t function = 0; function < object.functions.size(); ++function) {
    for (const auto& [slot, to, addend] : object.functions[function].references) {
      const bool by_name =
          to.table == Table::kVariables && object.variables[to.index].section == section;
      if (!by_name && to != Referent{Table::kSections, section}) continue;
      const auto claimed = unclaimed.extract(by_name ? object.variables[to.index].offset : addend);
      if (claimed)
        tables.push_back({function, section, claimed.mapped()->offset, claimed.mapped()->size_bytes,
                          object.is_big_endian});
    }
  }
  return tables;
}

void move_jump_table(const JumpTable& table, MutableByteView section, std::uint64_t distance) {
  const MutableByteView entries = section.subspan(table.offset, table.size_bytes);
  for (std::size_t at = 0; at + sizeof distance <= entries.size(); at += sizeof distance) {
    const auto entry = reorder(read_unaligned<std::uint64_t>(&entries[at]), table.is_big_endian);
    write_unaligned(&entries[at], reorder(entry + distance, table.is_big_endian));
  }
}

}  // namespace skep
