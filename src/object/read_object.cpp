#include "object/read_object.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "object/dwarf/debug_info.h"
#include "object/map_definitions.h"
#include "object/reading.h"

namespace skep {

const Piece* SectionIndex::find_piece(std::uint64_t offset) const {
  const auto next = std::ranges::upper_bound(pieces, offset, {}, &Piece::offset);
  if (next == pieces.begin()) return nullptr;
  const Piece& piece = *std::prev(next);
  return offset - piece.offset < piece.bytes ? &piece : nullptr;
}

void read_map_specs(Reading& reading) {
  Object& object = reading.object;
  for (MapDefinition& map : object.maps) {
    with_context("map", map.name, [&] {
      if (map.section != ".maps") {
        map.spec = parse_legacy_map(map.image);
      } else if (const std::optional<btf::Type> type = object.type_of(map)) {
        map.spec = parse_typed_map(object.btf, *type);
      } else {
        fail("a map in .maps is described by BTF, but the object has none for it; compile with -g");
      }
      map.spec.name = map.name;
    });
  }
}

Object parse_object(ByteView image, const std::string& path, DebugInfoUse debug_info) {
  return with_context(path, [&] {
    const elf::File file = elf::read_bpf_object(image);
    Reading reading{.file = file, .object = {.path = path}};
    read_symbols(reading);
    read_types(reading);
    read_map_specs(reading);
    read_references(reading);
    if (debug_info == DebugInfoUse::kKept && file.find_section(".debug_info") != nullptr)
      reading.object.debug_info = {std::make_shared<const dwarf::DebugInfo>(image)};
    return std::move(reading.object);
  });
}

Object read_object(const std::string& path) {
  return parse_object(read_file(path, limits::kObjectFileBytes), path);
}

}  // namespace skep
