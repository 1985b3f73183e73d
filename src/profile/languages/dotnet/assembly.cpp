#include "profile/languages/dotnet/assembly.h"

#include <algorithm>
#include <array>
#include <bit>

#include "profile/cursor.h"

namespace skep::profile {
namespace {

struct Directory {
  std::uint32_t address;
  std::uint32_t bytes;
};

class PeFile {
 public:
  explicit PeFile(ByteView image) : image_(image) {
    constexpr std::uint16_t kWide = 0x20b;
    constexpr std::uint64_t kManagedDirectory = 14;
    const std::uint64_t header = read_from<std::uint32_t>(image, 0x3c);
    const std::uint64_t options = header + 24;
    const std::uint64_t directories =
        options + (read_from<std::uint16_t>(image, options) == kWide ? 112 : 96);
    Cursor cursor(image, options + read_from<std::uint16_t>(image, header + 20));
    for (auto left = read_from<std::uint16_t>(image, header + 6); left > 0; --left)
      sections_.push_back(cursor.read<Section>());
    managed_ =
        contents(read_from<Directory>(image, directories + kManagedDirectory * sizeof(Directory)));
  }

  std::uint64_t offset_of(std::uint32_t address) const {
    for (const Section& each : sections_) {
      if (address - each.address < each.file_bytes)
        return std::uint64_t{address} - each.address + each.offset;
    }
    fail("no section holds address {:#x}", address);
  }

  ByteView contents(Directory directory) const {
    return directory.bytes == 0 ? ByteView()
                                : slice(image_, offset_of(directory.address), directory.bytes);
  }
  ByteView metadata() const { return contents(read_from<Directory>(managed_, 8)); }
  ByteView native_header() const { return contents(read_from<Directory>(managed_, 64)); }

 private:
  struct Section {
    std::array<char, 8> name;
    std::uint32_t memory_bytes, address, file_bytes, offset;
    std::array<std::uint32_t, 4> rest;
  };

  ByteView image_;
  std::vector<Section> sections_;
  ByteView managed_;
};

std::map<std::string_view, ByteView> read_streams(ByteView metadata) {
  Cursor cursor(metadata, 12);
  cursor.take(std::uint64_t{cursor.read<std::uint32_t>()} + 2);  // The version, and flags.
  std::map<std::string_view, ByteView> streams;
  for (auto left = cursor.read<std::uint16_t>(); left > 0; --left) {
    const auto place = cursor.read<Directory>();
    streams[cursor.c_string()] = slice(metadata, place.address, place.bytes);
    cursor.take(-cursor.position() % 4);
  }
  return streams;
}

std::vector<std::string> read_names(ByteView metadata) {
  enum Table : std::uint8_t {
    kModule,
    kTypeRef,
    kTypeDef,
    kField = 4,
    kMethodDef = 6,
    kParam = 8,
    kModuleRef = 0x1a,
    kTypeSpec,
    kAssemblyRef = 0x23
  };
  std::map<std::string_view, ByteView> streams = read_streams(metadata);
  Cursor cursor(streams["#~"], 6);
  const std::uint16_t wide_heaps = cursor.read<std::uint16_t>();
  const std::uint64_t present = cursor.read<std::array<std::uint64_t, 2>>()[0];
  std::array<std::uint64_t, 64> rows{};
  for (std::size_t table = 0; table < rows.size(); ++table)
    rows[table] = present >> table & 1 ? cursor.read<std::uint32_t>() : 0;

  // An index takes two bytes if it fits them, along with the bits that choose among its tables.
  const auto index_bytes = [&](std::initializer_list<Table> tables) -> std::uint64_t {
    const std::uint64_t limit = 0x10000 >> std::bit_width(tables.size() - 1);
    return std::ranges::all_of(tables, [&](Table table) { return rows[table] < limit; }) ? 2 : 4;
  };
  const auto heap_bytes = [&](unsigned heap) -> std::uint64_t {
    return wide_heaps >> heap & 1 ? 4 : 2;
  };
  const std::uint64_t text = heap_bytes(0);
  const std::uint64_t blob = heap_bytes(2);
  const auto read_index = [&](std::uint64_t bytes) -> std::uint32_t {
    return bytes == 2 ? cursor.read<std::uint16_t>() : cursor.read<std::uint32_t>();
  };
  const auto read_text = [&] {
    return std::string(Cursor(streams["#Strings"], read_index(text)).c_string());
  };

  cursor.take(rows[kModule] * (2 + text + 3 * heap_bytes(1)));
  cursor.take(rows[kTypeRef] *
              (index_bytes({kModule, kModuleRef, kAssemblyRef, kTypeRef}) + 2 * text));
  std::map<std::uint32_t, std::string> types;  // By their first method.
  for (std::uint64_t row = 0; row < rows[kTypeDef]; ++row) {
    cursor.take(4);
    const std::string name = read_text();
    const std::string space = read_text();
    cursor.take(index_bytes({kTypeDef, kTypeRef, kTypeSpec}) + index_bytes({kField}));
    types[read_index(index_bytes({kMethodDef}))] =
        space.empty() ? name : fmt::format("{}.{}", space, name);
  }
  cursor.take(rows[kField] * (2 + text + blob));
  std::vector<std::string> names;
  while (names.size() < rows[kMethodDef]) {
    cursor.take(8);
    const auto after = types.upper_bound(names.size() + 1);
    if (after == types.begin()) fail("a method has no type");
    names.push_back(fmt::format("{}.{}", std::prev(after)->second, read_text()));
    cursor.take(blob + index_bytes({kParam}));
  }
  return names;
}

// The low ones of its first byte say how many more follow.
std::uint32_t read_native_number(Cursor& cursor) {
  const std::uint8_t first = cursor.byte();
  const int more = std::countr_one(first);
  if (more >= 4) return cursor.read<std::uint32_t>();
  std::uint32_t value = first;
  for (int i = 1; i <= more; ++i) value |= std::uint32_t{cursor.byte()} << 8 * i;
  return value >> (more + 1);
}

// A sparse array, in which each 16 entries are a binary tree.
std::optional<Cursor> find_entry(ByteView array, std::uint32_t index) {
  enum : std::uint8_t { kHasLow = 1, kHasHigh = 2 };
  Cursor cursor(array);
  const std::uint32_t header = read_native_number(cursor);
  if (index >= header >> 2) return std::nullopt;
  const std::uint64_t width = 1 << std::min(header % 4, 2U);
  std::uint32_t tree = 0;
  std::memcpy(&tree, Cursor(array, cursor.position() + index / 16 * width).take(width).data(),
              width);
  cursor = Cursor(array, cursor.position() + tree);
  for (std::uint32_t bit = 8; bit != 0; bit /= 2) {
    const std::uint64_t start = cursor.position();
    const std::uint32_t node = read_native_number(cursor);
    if (node % 4 == 0) return node / 4 == index % 16 ? std::optional(cursor) : std::nullopt;
    if ((node & ((index & bit) != 0 ? kHasHigh : kHasLow)) == 0) return std::nullopt;
    if ((index & bit) != 0) cursor = Cursor(array, start + node / 4);
  }
  return cursor;
}

}  // namespace

Assembly::Assembly(ByteView image) {
  enum : std::uint8_t { kFunctions = 102, kEntryPoints = 103 };
  const PeFile file(image);
  names_ = read_names(file.metadata());
  if (!as_text(file.native_header()).starts_with("RTR")) return;
  std::map<std::uint32_t, Directory> sections;
  Cursor cursor(file.native_header(), 12);
  for (auto left = cursor.read<std::uint32_t>(); left > 0; --left) {
    const auto kind = cursor.read<std::uint32_t>();
    sections[kind] = cursor.read<Directory>();
  }
  const ByteView functions = file.contents(sections[kFunctions]);
  const ByteView entries = file.contents(sections[kEntryPoints]);
  for (std::uint32_t row = 1; row <= names_.size() && !entries.empty(); ++row) {
    std::optional<Cursor> entry = find_entry(entries, row - 1);
    if (!entry) continue;
    const std::uint32_t id = read_native_number(*entry);
    const auto [start, end, unwinding] = read_from<std::array<std::uint32_t, 3>>(
        functions, std::uint64_t{12} * (id >> (id % 2 + 1)));
    code_[file.offset_of(start)] = {file.offset_of(start) + end - start, row};
  }
}

const std::string& Assembly::name_of(std::uint32_t row) const {
  if (row == 0 || row > names_.size()) fail("there is no method {}", row);
  return names_[row - 1];
}

std::optional<std::uint32_t> Assembly::method_at(std::uint64_t offset) const {
  const auto after = code_.upper_bound(offset);
  if (after == code_.begin() || offset >= std::prev(after)->second.end) return std::nullopt;
  return std::prev(after)->second.row;
}

}  // namespace skep::profile
