#include "profiler/languages/runtime_file.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "profiler/cursor.h"
#include "profiler/symbols/debug_files.h"

namespace skep::profiler {
namespace {

std::optional<AddressRange> find_in_table(const elf::NativeFile& file, std::uint32_t table,
                                          std::string_view name) {
  std::optional<AddressRange> found;
  file.for_each_symbol(table, [&](const elf::NativeSymbol& symbol) {
    if (symbol.name == name) found = {symbol.address, symbol.address + symbol.bytes};
  });
  return found;
}

}  // namespace

Offsets::Offsets(std::string_view table, std::string_view runtime, const std::string& version) {
  for (const std::string_view row : split(table, '\n')) {
    if (!row.starts_with(version + ' ')) continue;
    for (const std::string_view cell : split(row.substr(version.size() + 1), ' '))
      set(std::string(cell.substr(0, cell.find('='))),
          parse_unsigned(cell.substr(cell.find('=') + 1)).value());
    return;
  }
  fail("{} {} is not a version that we know", runtime, version);
}

std::uint32_t Offsets::operator[](std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? 0 : found->second;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

void append_utf8(std::string& text, std::uint32_t point) {
  const int more = (point >= 0x80 ? 1 : 0) + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | point >> 6 * more);
  for (int part = more - 1; part >= 0; --part)
    text += static_cast<char>(0x80 | (point >> 6 * part & 0x3f));
}

std::optional<AddressRange> find_exported(const Binary& binary, std::string_view name) {
  return find_in_table(binary.file, SHT_DYNSYM, name);
}

std::optional<AddressRange> find_in_file(const Binary& binary, std::string_view name) {
  if (const auto exported = find_exported(binary, name)) return exported;
  return find_in_table(binary.file, SHT_SYMTAB, name);
}

std::optional<AddressRange> find_symbol(const Binary& binary, std::string_view name) {
  if (const auto own = find_in_file(binary, name)) return own;
  const std::optional<elf::NativeFile> debug = find_debug_file(binary);
  return debug ? find_in_table(*debug, SHT_SYMTAB, name) : std::nullopt;
}

FunctionCode::FunctionCode(const Binary& binary, AddressRange body)
    : body_(body), cold_(find_cold_part(binary, body)) {}

ThreadLocal::ThreadLocal(const Binary& binary, std::string_view name) {
  const std::optional<AddressRange> symbol = find_symbol(binary, name);
  const elf::Segment* block = binary.file.find_segment(PT_TLS);
  if (!symbol || block == nullptr) fail("it has no symbol {}", name);
  access_.offset = static_cast<std::int64_t>(symbol->start);
  if (binary.file.find_segment(PT_INTERP) != nullptr || binary.file.type() == ET_EXEC) {
    access_.offset += locate_first_tls_block(*block);
    return;
  }
  binary.file.for_each_relocation(
      [&](std::string_view used, std::uint32_t type, std::uint64_t address) {
        if (type == kTlsModule && (used == name || used.empty())) access_.module_at = address;
        if (type == kTlsOffset && used == name) access_.offset_at = address;
        if (type == kTlsDescriptor && used == name) access_.offset_at = address + 8;
      });
  if (access_.offset_at != 0) {
    access_ = {.offset_at = access_.offset_at};
  } else if (access_.module_at == 0) {
    fail("it reaches {} in a way that we do not know", name);
  }
}

ThreadLocal::ThreadLocal(const Binary& binary, AddressRange reader) {
  const std::optional<TlsAccess> access = find_tls_access(binary, reader);
  if (!access)
    fail("it is stripped, and reaches its thread's variables in a way that we do not know");
  access_ = *access;
}

tls_location ThreadLocal::locate(const RuntimeHome& home) const {
  const auto at = [&](std::int64_t start, std::int64_t module) {
    return tls_location{static_cast<std::int32_t>(start + access_.offset),
                        static_cast<std::uint32_t>(module)};
  };
  const std::uint64_t place = access_.module_at != 0 ? access_.module_at : access_.offset_at;
  if (place == 0) return at(0, 0);
  const auto written = home.memory.read<std::int64_t>(home.bias + place);
  if (written == 0) fail("the library has not been relocated yet");
  if (access_.module_at != 0) return at(0, written);
  // If the library was loaded too late for a fixed offset, a descriptor points to these instead.
  constexpr std::int64_t kLowestPointer = 4 << 20;
  if (written < kLowestPointer) return at(written, 0);
  const auto [module, offset] = home.memory.read<std::array<std::int64_t, 2>>(written);
  return at(offset, module);
}

}  // namespace skep::profiler
