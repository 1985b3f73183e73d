#include "elf/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <map>

namespace skep::elf {
namespace {

constexpr int kDeepestScope = 256;

struct Extent {
  std::uint64_t start;
  std::uint64_t end;
  Dwarf_Die die;
};

void add_extents(Dwarf_Die die, std::vector<Extent>& extents) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // Code that the linker dropped is left at the lowest addresses.
    if (start > 1 && start < end) extents.push_back({start, end, die});
  }
}

Extent* find_extent(std::vector<Extent>& sorted, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(sorted, address, {}, &Extent::start);
  return after == sorted.begin() || address >= std::prev(after)->end ? nullptr : &*std::prev(after);
}

void add_functions(Dwarf_Die parent, std::vector<Extent>& extents, int depth) {
  Dwarf_Die child{};
  if (depth == kDeepestScope || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_extents(child, extents);
    const bool may_hold_functions = tag == DW_TAG_namespace || tag == DW_TAG_module ||
                                    tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
                                    tag == DW_TAG_lexical_block || tag == DW_TAG_subprogram;
    if (may_hold_functions) add_functions(child, extents, depth + 1);
  } while (dwarf_siblingof(&child, &child) == 0);
}

// Adds the inlined calls that hold the address, outermost first.
bool add_inlined(Dwarf_Die parent, std::uint64_t address, std::vector<Dwarf_Die>& scopes,
                 int depth) {
  Dwarf_Die child{};
  if (depth == kDeepestScope || dwarf_child(&parent, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_lexical_block && add_inlined(child, address, scopes, depth + 1)) return true;
    if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) == 1) {
      scopes.push_back(child);
      add_inlined(child, address, scopes, depth + 1);
      return true;
    }
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

const char* text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute{};
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

std::uint64_t number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

std::string function_name(Dwarf_Die die) {
  const char* mangled = text_of(die, DW_AT_linkage_name);
  const char* plain = text_of(die, DW_AT_name);
  const bool is_mangled =
      mangled != nullptr && mangled[0] == '_' && (mangled[1] == 'Z' || mangled[1] == 'R');
  if (is_mangled) return mangled;
  return plain == nullptr ? "" : plain;
}

std::string full_path(Dwarf_Die& unit, const char* path) {
  if (path == nullptr) return "";
  const char* folder = text_of(unit, DW_AT_comp_dir);
  return path[0] != '/' && folder != nullptr && folder[0] == '/' ? std::string(folder) + '/' + path
                                                                 : path;
}

// Not every libdw reads zstd, so it gets a copy in which those sections are plain.
UniqueFd copy_without_zstd(const NativeFile& file) {
  const auto is_zstd = [&](const NativeSection& section) {
    return (section.flags & SHF_COMPRESSED) != 0 &&
           file.read(section.offset, 1)[0] != ELFCOMPRESS_ZLIB;
  };
  if (std::ranges::none_of(file.sections(), is_zstd)) return {};
  Bytes image = file.read(0, file.size());
  std::uint64_t at = read_unaligned<Elf64_Ehdr>(image.data()).e_shoff;
  for (const NativeSection& section : file.sections()) {
    auto header = read_unaligned<Elf64_Shdr>(slice(image, at, sizeof(Elf64_Shdr)).data());
    if (is_zstd(section)) {
      header.sh_flags &= ~std::uint64_t{SHF_COMPRESSED};
      header.sh_offset = image.size();
      append(image, file.read(section));
      header.sh_size = image.size() - header.sh_offset;
      write_unaligned(&image[at], header);
    }
    at += sizeof header;
  }
  return make_memory_file(image);
}

// Debian 12's libdw reads past the end of a table whose last string has no end.
bool has_open_string(Dwarf* dwarf) {
  Elf* elf = dwarf_getelf(dwarf);
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return false;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header{};
    gelf_getshdr(section, &header);
    const char* found = elf_strptr(elf, names, header.sh_name);
    const std::string_view name = found == nullptr ? "" : found;
    if (name.find("debug_") == std::string_view::npos ||
        (!name.ends_with("_str") && !name.ends_with("_str.dwo")))
      continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr && data->d_size != 0 &&
        static_cast<const char*>(data->d_buf)[data->d_size - 1] != 0)
      return true;
  }
  return false;
}

}  // namespace

// libdw's own search needs .debug_aranges, which clang leaves out.
struct DebugInfo::Index {
  UniqueFd copy;
  std::unique_ptr<Elf, decltype(&elf_end)> elf{nullptr, elf_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf{nullptr, dwarf_end};
  std::vector<Extent> units;
  std::map<void*, std::vector<Extent>> functions;  // By unit.
};

DebugInfo::DebugInfo(const NativeFile& file) : index_(std::make_unique<Index>()) {
  index_->copy = copy_without_zstd(file);
  index_->elf.reset(elf_begin(index_->copy ? index_->copy.get() : file.fd(), ELF_C_READ, nullptr));
  index_->dwarf.reset(dwarf_begin_elf(index_->elf.get(), DWARF_C_READ, nullptr));
  if (has_open_string(index_->dwarf.get()) || has_open_string(dwarf_getalt(index_->dwarf.get())))
    return;
  Dwarf_Die die{};
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(index_->dwarf.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (die.addr != nullptr) add_extents(die, index_->units);
  }
  std::ranges::stable_sort(index_->units, {}, &Extent::start);
}

DebugInfo::~DebugInfo() = default;

std::vector<SourcePlace> DebugInfo::find(std::uint64_t address) {
  Extent* extent = find_extent(index_->units, address);
  if (extent == nullptr) return {};
  Dwarf_Die& unit = extent->die;
  const auto [entry, is_new] = index_->functions.try_emplace(unit.addr);
  if (is_new) {
    add_functions(unit, entry->second, 0);
    std::ranges::stable_sort(entry->second, {}, &Extent::start);
  }
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  dwarf_lineno(row, &line);
  std::vector<SourcePlace> places{{"", full_path(unit, dwarf_linesrc(row, nullptr, nullptr)),
                                   static_cast<std::uint32_t>(line)}};
  const Extent* function = find_extent(entry->second, address);
  if (function == nullptr) return places;

  std::vector<Dwarf_Die> scopes;
  add_inlined(function->die, address, scopes, 0);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    places.back().function = function_name(*scope);
    const char* path = dwarf_filesrc(files, number_of(*scope, DW_AT_call_file), nullptr, nullptr);
    places.push_back({"", full_path(unit, path),
                      static_cast<std::uint32_t>(number_of(*scope, DW_AT_call_line))});
  }
  places.back().function = function_name(function->die);
  return places;
}

}  // namespace skep::elf
