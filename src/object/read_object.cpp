#include "object/read_object.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "object/byte_order.h"
#include "object/dwarf/debug_info.h"
#include "object/map_definitions.h"
#include "object/reading.h"

namespace skep {

const Piece* SectionIndex::find_piece(std::uint64_t offset) const {
  // Symbols, records and relocations mostly come in the order of the section.
  for (std::size_t at = last_found; at < std::min(last_found + 2, pieces.size()); ++at) {
    if (offset - pieces[at].offset < pieces[at].bytes && offset >= pieces[at].offset)
      return &pieces[last_found = at];
  }
  const auto next = std::ranges::upper_bound(pieces, offset, {}, &Piece::offset);
  if (next == pieces.begin()) return nullptr;
  last_found = next - pieces.begin() - 1;
  const Piece& piece = pieces[last_found];
  return offset - piece.offset < piece.bytes ? &piece : nullptr;
}

void read_map_specs(Reading& reading) {
  Object& object = reading.object;
  for (MapDefinition& map : object.maps) {
    with_context("map", map.name, [&] {
      if (map.section != ".maps") {
        Bytes image = map.image;
        if (object.is_big_endian) swap_words(image);
        map.spec = parse_legacy_map(image);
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
    elf::File file = elf::read_bpf_object(image);
    const std::vector<Bytes> converted = convert_to_host_order(file);
    Reading reading{.file = file, .object = {.path = path, .is_big_endian = file.is_big_endian}};
    read_symbols(reading);
    read_types(reading);
    read_map_specs(reading);
    read_references(reading);
    if (debug_info == DebugInfoUse::kKept && !file.is_big_endian &&
        file.find_section(".debug_info") != nullptr)
      reading.object.debug_info = {std::make_shared<const dwarf::DebugInfo>(image)};
    return std::move(reading.object);
  });
}

Object read_object(const std::string& path) {
  return parse_object(read_file(path, limits::kObjectFileBytes), path);
}

}  // namespace skep
