#include "profile/symbols/symbol_table.h"

#define HAVE_DECL_BASENAME 1  // Or libiberty declares one that clashes.
#include <elf.h>
#include <libiberty/demangle.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "base/files.h"
#include "base/text.h"

namespace skep::profile {

void SymbolTable::add(std::string_view name, std::uint64_t start, std::uint64_t bytes,
                      bool is_local) {
  const std::size_t underscores = std::min<std::size_t>(name.find_first_not_of('_'), 3);
  const std::size_t rank = (is_local ? 4 : 0) + underscores;
  symbols_.push_back(
      {start, static_cast<std::uint32_t>(bytes), static_cast<std::uint32_t>(names_.size()),
       static_cast<std::uint32_t>(rank << 16 | std::min<std::size_t>(name.size(), UINT16_MAX))});
  names_.append(name).push_back('\0');
  is_sorted_ = false;
}

void SymbolTable::add(const elf::NativeFile& file) {
  constexpr std::uint64_t kEntryBytes = 42;  // In old C libraries, which give it no size.
  for (const std::uint32_t table : {SHT_SYMTAB, SHT_DYNSYM}) {
    file.for_each_symbol(table, [&](const elf::NativeSymbol& symbol) {
      // Assembly often gives a size but no type.
      const bool may_be_code =
          symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC || symbol.type == STT_NOTYPE;
      const bool is_entry = symbol.address == file.entry() && symbol.name == "_start";
      const std::uint64_t bytes = symbol.bytes == 0 && is_entry ? kEntryBytes : symbol.bytes;
      if (may_be_code && bytes != 0)
        add(symbol.name.substr(0, symbol.name.find('@')), symbol.address, bytes,
            symbol.binding == STB_LOCAL);
    });
  }
}

// The list has no sizes, so a function ends at the next symbol, if that is of the same module.
void SymbolTable::add_kernel() {
  constexpr std::size_t kLongestList = 256 << 20;
  constexpr std::uint64_t kLastOfModuleBytes = 1024;
  struct Entry {
    std::uint64_t address;
    char type;
    std::string_view name;
    std::string_view module;
  };
  const Bytes text = read_file("/proc/kallsyms", kLongestList);
  std::vector<Entry> entries;
  for (const std::string_view line : split(as_text(text), '\n')) {
    constexpr std::size_t kNameColumn = 19;
    std::uint64_t address = 0;
    std::from_chars(line.begin(), line.end(), address, 16);
    if (address == 0 || line.size() <= kNameColumn) continue;
    const std::size_t tab = std::clamp(line.find('\t'), kNameColumn, line.size());
    entries.push_back({address, line[kNameColumn - 2], line.substr(kNameColumn, tab - kNameColumn),
                       line.substr(tab)});
  }
  std::ranges::stable_sort(entries, {}, &Entry::address);
  auto next = entries.begin();
  for (const Entry& entry : entries) {
    while (next != entries.end() && next->address <= entry.address) ++next;
    const bool is_code = std::string_view("tTwW").find(entry.type) != std::string_view::npos;
    if (!is_code || entry.name == "_etext" || entry.name == "_einittext") continue;
    const std::uint64_t gap =
        next == entries.end() ? kLastOfModuleBytes : next->address - entry.address;
    const bool is_bounded =
        next != entries.end() && next->module == entry.module && gap <= UINT32_MAX;
    add(entry.name, entry.address, is_bounded ? gap : std::min(gap, kLastOfModuleBytes), false);
  }
}

std::string_view SymbolTable::find(std::uint64_t address) {
  if (!std::exchange(is_sorted_, true)) {
    std::ranges::sort(symbols_, {}, [](const Symbol& each) {
      return std::tuple(each.start, each.rank, each.name_at);
    });
    const auto aliases = std::ranges::unique(symbols_, {}, &Symbol::start);
    symbols_.erase(aliases.begin(), aliases.end());
  }
  // One function may have another's entry inside it.
  constexpr int kMostNested = 4;
  auto symbol = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  for (int tries = 0; tries < kMostNested && symbol != symbols_.begin(); ++tries) {
    --symbol;
    if (address - symbol->start < symbol->bytes) return &names_[symbol->name_at];
  }
  return "";
}

std::string readable_name(std::string_view symbol) {
  for (const char* suffix :
       {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"}) {
    const std::size_t at = symbol.find(suffix);
    if (at != 0) symbol = symbol.substr(0, at);
  }
  std::string name(symbol);
  if (!name.starts_with("_Z") && !name.starts_with("_R")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      cplus_demangle(name.c_str(), DMGL_AUTO | DMGL_ANSI), std::free);
  return plain ? plain.get() : name;
}

}  // namespace skep::profile
