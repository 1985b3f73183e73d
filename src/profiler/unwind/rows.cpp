#include "profiler/unwind/rows.h"

#include <elf.h>

#include <algorithm>
#include <bit>

#include "profiler/arch/frame_rules.h"
#include "profiler/cursor.h"
#include "profiler/symbols/debug_files.h"
#include "profiler/unwind/cfi_program.h"
#include "profiler/unwind/go_rules.h"
#include "profiler/unwind/i386_rules.h"
#include "profiler/unwind/inferred_rules.h"

namespace skep::profiler {
namespace {

// Some linkers describe none of the stubs that they write.
void add_plt_rules(const elf::NativeFile& file, Rows& rows) {
  std::vector<const elf::NativeSection*> bare;
  for (const char* name : {".plt", ".iplt", ".plt.sec", ".plt.got", ".init", ".fini"}) {
    const elf::NativeSection* section = file.find_section(name);
    if (section != nullptr && rows.at(section->address).kind == bpf::RULE_NONE)
      bare.push_back(section);
  }
  for (const elf::NativeSection* section : bare) {
    add_stub_rules(file, *section, rows);
    rows.end(section->address + section->bytes);
  }
}

// The dynamic loader's first instructions have no rules, and no caller.
void end_at_entry(const elf::NativeFile& file, Rows& rows, std::uint64_t next_change) {
  constexpr std::uint64_t kLongestStart = 128;
  rows.add(file.entry(), {.kind = bpf::RULE_END});
  rows.end(std::min(next_change, file.entry() + kLongestStart));
}

// What lies above these is no caller. Boost's fibers, which PHP has too, start in assembly without
// rules. A greenlet starts below the frames of whichever other one first switched to it.
bool starts_fiber(std::string_view symbol) {
  return symbol == "make_fcontext" || symbol == "g_initialstub" ||
         (symbol.starts_with("_ZN8greenlet12UserGreenlet") &&
          symbol.find("inner_bootstrap") != std::string_view::npos);
}

// What a file's symbols say about its frames.
struct Landmarks {
  std::vector<AddressRange> fiber_starts;
  bool has_v8 = false;  // Whose walker knows its builtins by their lack of rules.
};

void find_landmarks(const elf::NativeFile& file, Landmarks& found) {
  constexpr std::size_t kMostFiberStarts = 16;
  for (const std::uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    file.for_each_symbol(table, [&](const elf::NativeSymbol& symbol) {
      found.has_v8 = found.has_v8 || symbol.name.starts_with("v8dbg_");
      if (starts_fiber(symbol.name) && found.fiber_starts.size() < kMostFiberStarts)
        found.fiber_starts.push_back({symbol.address, symbol.address + symbol.bytes});
    });
  }
}

void add_cfi_rules(const Binary& binary, Rows& rows) {
  add_eh_frame_rules(binary.file, rows);
  if (const std::optional<Pclntab> go = Pclntab::read(binary.file)) {
    add_go_rules(*go, rows);
  } else if (binary.file.find_section(".debug_frame") != nullptr) {
    add_debug_frame_rules(binary.file, rows);
  } else if (const std::optional<elf::NativeFile> debug = find_debug_file(binary)) {
    add_debug_frame_rules(*debug, rows);
  }
}

}  // namespace

std::uint32_t RuleSet::add(const bpf::rule& rule) {
  const auto [entry, is_new] = numbers_.try_emplace(std::bit_cast<Key>(rule), rules_.size());
  if (is_new) rules_.push_back(rule);
  return entry->second;
}

void Rows::add(std::uint64_t address, const bpf::rule& rule) {
  if (address >> bpf::ROW_KEY_BITS == 0 && rules_.all().size() < low_bits(bpf::ROW_VALUE_BITS))
    rows_.push_back(make_row(address, rules_.add(rule)));
}

void Rows::settle() {
  // An end sorts before a rule at the same address, which then replaces it.
  // They are nearly in order, which suits a merge.
  std::ranges::stable_sort(rows_);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const bool is_replaced = i + 1 < rows_.size() && key_of(rows_[i + 1]) == key_of(rows_[i]);
    if (!is_replaced && (kept == 0 || value_of(rows_[kept - 1]) != value_of(rows_[i])))
      rows_[kept++] = rows_[i];
  }
  rows_.resize(kept);
}

std::vector<std::uint64_t>::const_iterator Rows::after(std::uint64_t address) const {
  return std::ranges::upper_bound(rows_, address, {}, key_of);
}

const bpf::rule& Rows::at(std::uint64_t address) const {
  return rules_.all()[value_of(*std::prev(after(address)))];
}

void Rows::replace(AddressRange code, const bpf::rule& rule) {
  if (code.start == 0 || code.start >= code.end || code.end >> bpf::ROW_KEY_BITS != 0) return;
  const std::uint32_t following = value_of(*std::prev(after(code.end)));
  const auto place = rows_.erase(after(code.start - 1), after(code.end));
  rows_.insert(place, {make_row(code.start, rules_.add(rule)), make_row(code.end, following)});
}

std::uint64_t Rows::next_change(std::uint64_t address) const {
  return after(address) == rows_.end() ? UINT64_MAX : key_of(*after(address));
}

Rows read_rows(const Binary& binary) {
  const elf::NativeFile& file = binary.file;
  if (file.is_32_bit()) return read_32_bit_rows(file);
  Rows rows;
  ignoring_damage([&] { add_cfi_rules(binary, rows); });
  rows.settle();
  const bool is_entry_bare = file.entry() != 0 && rows.at(file.entry()).kind == bpf::RULE_NONE;
  const std::uint64_t after_entry = rows.next_change(file.entry());
  const std::size_t described = rows.rows().size();
  ignoring_damage([&] { add_plt_rules(file, rows); });
  if (is_entry_bare) end_at_entry(file, rows, after_entry);
  if (rows.rows().size() != described) rows.settle();
  Landmarks landmarks;
  ignoring_damage([&] { find_landmarks(file, landmarks); });
  if (!landmarks.has_v8) ignoring_damage([&] { add_inferred_rules(file, rows); });
  for (const AddressRange code : landmarks.fiber_starts)
    rows.replace(code, {.kind = bpf::RULE_END});
  return rows;
}

}  // namespace skep::profiler
