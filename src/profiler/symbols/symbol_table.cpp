#include "profiler/symbols/symbol_table.h"

#define HAVE_DECL_BASENAME 1  // Or libiberty declares one that clashes.
#include <elf.h>
#include <libiberty/demangle.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <memory>
#include <tuple>
#include <utility>

#include "profiler/cursor.h"

namespace skep::profiler {
namespace {

// 0 outside code.
std::uint64_t bytes_to_section_end(const elf::NativeFile& file, const Elf64_Sym& symbol) {
  if (symbol.st_shndx >= file.sections().size()) return 0;
  const elf::NativeSection& section = file.sections()[symbol.st_shndx];
  const std::uint64_t offset = symbol.st_value - section.address;
  return (section.flags & SHF_EXECINSTR) != 0 && offset < section.bytes ? section.bytes - offset
                                                                        : 0;
}

Elf64_Sym widen(const Elf32_Sym& entry) {
  return {entry.st_name,  entry.st_info,  entry.st_other,
          entry.st_shndx, entry.st_value, entry.st_size};
}

std::uint32_t narrow(std::uint64_t bytes) { return std::min<std::uint64_t>(bytes, UINT32_MAX); }

}  // namespace

// Less its version.
std::string SymbolTable::name_of(const Symbol& symbol) {
  if (symbol.strings == 0) {
    const auto start = kernel_names_.begin() + symbol.name_at;
    return {start, std::find(start, kernel_names_.end(), '\0')};
  }
  std::string name;
  ignoring_damage(
      [&] { name = dwarf::Reader(strings_[symbol.strings - 1], symbol.name_at).c_string(); });
  return name.substr(0, name.find('@'));
}

void SymbolTable::add(const elf::NativeFile& file, ByteView entries) {
  const std::size_t entry_bytes = file.is_32_bit() ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
  for (ByteReader reader(entries); reader.remaining() >= entry_bytes;) {
    const Elf64_Sym entry =
        file.is_32_bit() ? widen(reader.read<Elf32_Sym>()) : reader.read<Elf64_Sym>();
    // Assembly often gives no type.
    const unsigned type = ELF64_ST_TYPE(entry.st_info);
    const bool is_typed = type == STT_FUNC || type == STT_GNU_IFUNC;
    if ((!is_typed && type != STT_NOTYPE) || entry.st_shndx == SHN_UNDEF || entry.st_name == 0)
      continue;
    const bool is_local = ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
    Symbol symbol{entry.st_value, narrow(entry.st_size), entry.st_name,
                  static_cast<std::uint16_t>(strings_.size()),
                  is_local ? Kind::kLocal : Kind::kGlobal};
    if (symbol.bytes != 0) {
      functions_.push_back(symbol);
      continue;
    }
    symbol.bytes = narrow(bytes_to_section_end(file, entry));
    if (!is_typed) symbol.kind = is_local ? Kind::kUntypedLocal : Kind::kUntypedGlobal;
    if (symbol.bytes != 0) labels_.push_back(symbol);
  }
}

void SymbolTable::add(const elf::NativeFile& file) {
  constexpr std::uint64_t kChunkBytes = 4096 * sizeof(Elf64_Sym);
  is_settled_ = false;
  const std::vector<elf::NativeSection>& sections = file.sections();
  for (const std::uint32_t type : {SHT_SYMTAB, SHT_DYNSYM}) {
    const auto table = std::ranges::find(sections, type, &elf::NativeSection::type);
    if (table == sections.end() || table->link >= sections.size()) continue;
    strings_.emplace_back(file, &sections[table->link]);
    if (table->is_compressed()) {
      add(file, file.read(*table));
      continue;
    }
    for (std::uint64_t at = 0; at < table->bytes; at += kChunkBytes)
      add(file, file.read(table->offset + at, std::min(kChunkBytes, table->bytes - at)));
  }
}

// The list has no sizes, so a function ends at the next symbol, if that is of the same module.
void SymbolTable::add_kernel() {
  constexpr std::size_t kNameColumn = 19;
  constexpr std::uint64_t kLastOfModuleBytes = 1024;
  constexpr std::uint32_t kNotCode = UINT32_MAX;
  struct Entry {
    std::uint64_t address;
    std::uint32_t name_at;
    std::uint32_t module_hash;
  };
  std::deque<Entry> entries;
  std::ifstream list("/proc/kallsyms");
  for (std::string text; std::getline(list, text);) {
    const std::string_view line = text;
    std::uint64_t address = 0;
    std::from_chars(line.begin(), line.end(), address, 16);
    if (address == 0 || line.size() <= kNameColumn) continue;
    const std::size_t tab = std::clamp(line.find('\t'), kNameColumn, line.size());
    const std::string_view name = line.substr(kNameColumn, tab - kNameColumn);
    const bool is_code =
        std::string_view("tTwW").find(line[kNameColumn - 2]) != std::string::npos &&
        name != "_etext" && name != "_einittext";
    entries.push_back(
        {address, is_code ? narrow(kernel_names_.size()) : kNotCode,
         static_cast<std::uint32_t>(std::hash<std::string_view>()(line.substr(tab)))});
    if (!is_code) continue;
    kernel_names_.insert(kernel_names_.end(), name.begin(), name.end());
    kernel_names_.push_back('\0');
  }
  is_settled_ = false;
  std::ranges::sort(entries, {}, &Entry::address);
  for (; !entries.empty(); entries.pop_front()) {
    const Entry& entry = entries.front();
    if (entry.name_at == kNotCode) continue;
    const auto next = std::ranges::find_if(
        entries, [&](const Entry& each) { return each.address > entry.address; });
    const std::uint64_t gap =
        next == entries.end() ? kLastOfModuleBytes : next->address - entry.address;
    const bool is_bounded =
        next != entries.end() && next->module_hash == entry.module_hash && gap <= UINT32_MAX;
    functions_.push_back({entry.address,
                          narrow(is_bounded ? gap : std::min(gap, kLastOfModuleBytes)),
                          entry.name_at});
  }
}

// Of the names for one address, the most public, and then the shortest.
const SymbolTable::Symbol& SymbolTable::choose_alias(const Symbols& symbols, std::uint64_t start) {
  const auto rank = [&](const Symbol& symbol) {
    const std::string name = name_of(symbol);
    return std::tuple(symbol.kind, std::min<std::size_t>(name.find_first_not_of('_'), 3),
                      name.size(), name);
  };
  return *std::ranges::min_element(std::ranges::equal_range(symbols, start, {}, &Symbol::start), {},
                                   rank);
}

// The targets of jumps have symbols too, unless their author has taken care. They are told from
// functions by following one that is marked as such, or by NASM's names for them: OUTER.inner.
void SymbolTable::drop_inner_labels() {
  Symbols kept;
  for (auto next = labels_.begin(); next != labels_.end();) {
    const Symbol& label = choose_alias(labels_, next->start);
    next = std::ranges::upper_bound(labels_, label.start, {}, &Symbol::start);
    if (label.kind == Kind::kUntypedLocal && !kept.empty()) {
      const Symbol& outer = kept.back();
      const auto function = std::ranges::lower_bound(functions_, outer.start, {}, &Symbol::start);
      const bool is_within = label.start - outer.start < outer.bytes &&
                             (function == functions_.end() || function->start > label.start);
      if (is_within &&
          (outer.kind == Kind::kGlobal || name_of(label).starts_with(name_of(outer) + '.')))
        continue;
    }
    kept.push_back(label);
  }
  labels_ = std::move(kept);
}

void SymbolTable::settle() {
  if (std::exchange(is_settled_, true)) return;
  for (Symbols* symbols : {&functions_, &labels_})
    std::ranges::sort(*symbols, {},
                      [](const Symbol& each) { return std::pair(each.start, each.bytes); });
  last_found_.reset();
  drop_inner_labels();
}

std::string SymbolTable::find(std::uint64_t address) {
  settle();
  // One function may have another's entry inside it.
  constexpr int kMostNested = 4;
  auto symbol = std::ranges::upper_bound(functions_, address, {}, &Symbol::start);
  for (int tries = 0; tries < kMostNested && symbol != functions_.begin(); ++tries) {
    const Symbol& longest = *std::prev(symbol);
    if (address - longest.start < longest.bytes) {
      if (!last_found_ || last_found_->start != longest.start)
        last_found_ = {longest.start, name_of(choose_alias(functions_, longest.start))};
      return last_found_->name;
    }
    symbol = std::ranges::lower_bound(functions_, longest.start, {}, &Symbol::start);
  }
  return "";
}

std::optional<SymbolTable::Label> SymbolTable::find_label(std::uint64_t address) {
  settle();
  const auto after = std::ranges::upper_bound(labels_, address, {}, &Symbol::start);
  if (after == labels_.begin()) return std::nullopt;
  const Symbol& label = *std::prev(after);
  const auto function = std::ranges::upper_bound(functions_, address, {}, &Symbol::start);
  const bool is_cut = function != functions_.begin() &&
                      std::prev(function)->start + std::prev(function)->bytes > label.start;
  if (is_cut || address - label.start >= label.bytes) return std::nullopt;
  return Label{label.start, name_of(label)};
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

}  // namespace skep::profiler
