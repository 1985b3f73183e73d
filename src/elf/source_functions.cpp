#include "elf/source_functions.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <filesystem>
#include <memory>

#include "base/files.h"

namespace skep::elf {
namespace {

// dwarf_decl_file takes file 0 to mean none, but since DWARF 5 it is the unit's own.
const char* find_file(Dwarf_Die& unit, Dwarf_Die& function) {
  Dwarf_Attribute attribute{};
  Dwarf_Word index = 0;
  if (dwarf_formudata(dwarf_attr(&function, DW_AT_decl_file, &attribute), &index) != 0)
    return nullptr;
  return index == 0 ? dwarf_diename(&unit) : dwarf_decl_file(&function);
}

}  // namespace

SourceFunctions read_source_functions(const std::string& path) {
  const UniqueFd fd = open_for_reading(path);
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(dwarf_begin(fd.get(), DWARF_C_READ),
                                                           dwarf_end);
  SourceFunctions functions;
  Dwarf_CU* cursor = nullptr;
  Dwarf_Die unit{};
  while (dwarf != nullptr &&
         dwarf_get_units(dwarf.get(), cursor, &cursor, nullptr, nullptr, &unit, nullptr) == 0) {
    Dwarf_Die entry{};
    for (int status = dwarf_child(&unit, &entry); status == 0;
         status = dwarf_siblingof(&entry, &entry)) {
      if (dwarf_tag(&entry) != DW_TAG_subprogram || dwarf_hasattr(&entry, DW_AT_declaration) != 0)
        continue;
      const char* file = find_file(unit, entry);
      const char* name = dwarf_diename(&entry);
      int line = 0;
      if (file != nullptr && name != nullptr && dwarf_decl_line(&entry, &line) == 0)
        functions[{std::filesystem::path(file).filename(), line}] = name;
    }
  }
  return functions;
}

}  // namespace skep::elf
