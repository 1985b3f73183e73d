// Go's pclntab lists the functions by entry address. Each has pc-value tables, which give a number
// for every PC: the stack pointer's offset (pcsp), the file, the line, and an index into the
// function's tree of inlined calls. Such a table is a list of varint pairs: a zigzag change of the
// value, and how many bytes of code it holds for.
//
// The layout changed in Go 1.18 and 1.20. The inline trees are outside the table, and are found
// through the runtime's moduledata, which a stripped file gives away only by its pointer to the
// table.

#include "profiler/symbols/pclntab.h"

#include <algorithm>
#include <cstring>

#include "profiler/arch/process_memory.h"
#include "profiler/cursor.h"

namespace skep::profiler {
namespace {

constexpr std::uint32_t kMagic116 = 0xfffffffa;
constexpr std::uint32_t kMagic118 = 0xfffffff0;
constexpr std::uint32_t kMagic120 = 0xfffffff1;

// Words of the runtime's struct moduledata, which starts with the table's address.
constexpr std::size_t kCodeStartWord = 22;
constexpr std::size_t kFunctionDataWord118 = 38;
constexpr std::size_t kFunctionDataWord120 = 40;

bool is_header(ByteView bytes) {
  constexpr std::uint32_t kSizes = 8 << 24 | kGoPcUnit << 16;  // Of a pointer, and of that unit.
  if (bytes.size() < 8 || read_from<std::uint32_t>(bytes, 4) != kSizes) return false;
  const auto magic = read_from<std::uint32_t>(bytes, 0);
  return magic == kMagic116 || magic == kMagic118 || magic == kMagic120;
}

std::uint64_t read_module_word(const elf::NativeFile& file, std::uint64_t table, std::size_t word) {
  for (const char* name : {".go.module", ".noptrdata"}) {
    const elf::NativeSection* section = file.find_section(name);
    const Bytes data = section == nullptr ? Bytes() : file.read(*section);
    for (std::size_t at = 0; at + 8 * word + 8 <= data.size(); at += 8) {
      if (read_from<std::uint64_t>(data, at) == table)
        return read_from<std::uint64_t>(data, at + 8 * word);
    }
  }
  return 0;
}

}  // namespace

std::optional<Pclntab> Pclntab::read(const elf::NativeFile& file) {
  if (file.find_section(".go.buildinfo") == nullptr) return std::nullopt;
  // Another linker than Go's merges it into the last of these.
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
    const elf::NativeSection* section = file.find_section(name);
    Bytes bytes = section == nullptr ? Bytes() : file.read(*section);
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      if (!is_header(ByteView(bytes).subspan(at))) continue;
      bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(at));
      const auto magic = read_from<std::uint32_t>(bytes, 0);
      const Layout newer = magic == kMagic118 ? Layout::kGo118 : Layout::kGo120;
      return Pclntab(file, std::move(bytes), section->address + at,
                     magic == kMagic116 ? Layout::kGo116 : newer);
    }
  }
  return std::nullopt;
}

Pclntab::Pclntab(const elf::NativeFile& file, Bytes table, std::uint64_t address, Layout layout)
    : file_(&file), table_(std::move(table)), address_(address), layout_(layout) {
  Cursor header(table_, 8);
  count_ = std::min<std::uint64_t>(header.read<std::uint64_t>(), table_.size() / 8);
  header.take(8);  // The number of files.
  if (layout != Layout::kGo116) {
    code_start_ = header.read<std::uint64_t>();
    if (code_start_ == 0) code_start_ = read_module_word(file, address, kCodeStartWord);
    if (code_start_ == 0) fail("Go's table does not say where its code starts");
  }
  for (std::uint64_t* offset : {&names_at_, &units_at_, &files_at_, &values_at_, &functions_at_})
    *offset = header.read<std::uint64_t>();
}

std::uint64_t Pclntab::entry(std::uint64_t index) const {
  return layout_ == Layout::kGo116
             ? read_from<std::uint64_t>(table_, functions_at_ + 16 * index)
             : code_start_ + read_from<std::uint32_t>(table_, functions_at_ + 8 * index);
}

std::uint32_t Pclntab::field(const Function& function, unsigned index) const {
  return read_from<std::uint32_t>(table_, function.fields_at + std::uint64_t{4} * index);
}

std::string_view Pclntab::text_at(std::uint64_t offset) const {
  return Cursor(table_, offset).c_string();
}

Pclntab::Function Pclntab::function(std::uint64_t index) const {
  const std::uint64_t width = layout_ == Layout::kGo116 ? 8 : 4;
  const auto offset = read_from<std::uint32_t>(table_, functions_at_ + (2 * index + 1) * width);
  Function found{"", {entry(index), entry(index + 1)}, functions_at_ + offset + width};
  found.name = text_at(names_at_ + field(found, kName));
  return found;
}

std::optional<Pclntab::Function> Pclntab::find(std::string_view name) const {
  for (std::uint64_t index = 0; index < count_; ++index) {
    if (function(index).name == name) return function(index);
  }
  return std::nullopt;
}

void Pclntab::for_each_value(const Function& function, std::uint32_t table,
                             const ValueVisitor& visit) const {
  if (table == 0) return;
  Cursor cursor(table_, values_at_ + table);
  std::uint32_t value = -1;
  for (std::uint64_t start = function.code.start; function.code.holds(start);) {
    const auto zigzag = static_cast<std::uint32_t>(cursor.varint());
    if (zigzag == 0 && start != function.code.start) return;
    value += from_zigzag(zigzag);
    const std::uint64_t end = start + cursor.varint() * kGoPcUnit;
    if (!visit({start, end}, static_cast<std::int32_t>(value))) return;
    start = end;
  }
}

void Pclntab::for_each_sp_delta(const Function& function, const ValueVisitor& visit) const {
  for_each_value(function, field(function, kSpDeltas), visit);
}

std::int32_t Pclntab::value_at(const Function& function, std::uint32_t table,
                               std::uint64_t address) const {
  std::int32_t found = -1;
  for_each_value(function, table, [&](AddressRange code, std::int32_t value) {
    if (code.holds(address)) found = value;
    return !code.holds(address);
  });
  return found;
}

Line Pclntab::line_at(const Function& function, std::uint64_t address) const {
  Line line{std::string(function.name)};
  const std::int32_t file = value_at(function, field(function, kFiles), address);
  if (file < 0) return line;
  const auto name = read_from<std::uint32_t>(
      table_, units_at_ + 4 * (std::uint64_t{field(function, kUnit)} + file));
  if (name != UINT32_MAX) line.file = text_at(files_at_ + name);
  line.number = std::max(value_at(function, field(function, kLines), address), 0);
  return line;
}

// Before Go 1.20 there is only the line of the first instruction.
std::uint32_t Pclntab::find_start_line(const Function& function) const {
  return layout_ == Layout::kGo120 ? field(function, kStartLine)
                                   : line_at(function, function.code.start).number;
}

std::uint64_t Pclntab::find_function_data() {
  if (!function_data_) {
    function_data_ = read_module_word(
        *file_, address_, layout_ == Layout::kGo118 ? kFunctionDataWord118 : kFunctionDataWord120);
  }
  return *function_data_;
}

// Leaves `address` at the outermost inlined call.
void Pclntab::add_inlined(const Function& function, std::uint64_t& address,
                          std::vector<Line>& lines) {
  constexpr unsigned kIndexTable = 2;
  constexpr unsigned kTree = 3;
  constexpr std::size_t kDeepest = 100;
  const bool is_new = layout_ == Layout::kGo120;
  const unsigned first_table = is_new ? 10 : 9;
  const std::uint32_t tables = field(function, kValueTables);
  const std::uint32_t data_count = field(function, first_table - 1) >> 24;
  if (layout_ == Layout::kGo116 || tables <= kIndexTable || data_count <= kTree) return;
  const std::uint32_t tree = field(function, first_table + tables + kTree);
  while (tree != UINT32_MAX && find_function_data() != 0 && lines.size() < kDeepest) {
    const std::int32_t index =
        value_at(function, field(function, first_table + kIndexTable), address);
    if (index < 0) return;
    const std::uint64_t bytes = is_new ? 16 : 20;
    const Bytes call = file_->read_at(find_function_data() + tree + index * bytes, bytes);
    lines.push_back(line_at(function, address));
    lines.back().function = text_at(names_at_ + read_from<std::uint32_t>(call, is_new ? 4 : 12));
    if (is_new) lines.back().start_line = read_from<std::uint32_t>(call, 12);
    address = function.code.start + read_from<std::uint32_t>(call, is_new ? 8 : 16);
  }
}

std::vector<Line> Pclntab::lines_at(std::uint64_t address) {
  if (address < entry(0) || address >= entry(count_)) return {};
  std::uint64_t low = 0;
  for (std::uint64_t high = count_; high - low > 1;) {
    const std::uint64_t middle = (low + high) / 2;
    (entry(middle) <= address ? low : high) = middle;
  }
  const Function found = function(low);
  std::vector<Line> lines;
  add_inlined(found, address, lines);
  lines.push_back(line_at(found, address));
  lines.back().start_line = find_start_line(found);
  return lines;
}

}  // namespace skep::profiler
