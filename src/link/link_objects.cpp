#include "link/link_objects.h"

#include <utility>

#include "base/text.h"
#include "link/objects/libraries.h"
#include "link/objects/merge.h"
#include "link/objects/symbols.h"
#include "object/read_object.h"
#include "object/write_object.h"

namespace skep {
namespace {

std::vector<Object> read_all(std::span<const std::string> paths) {
  std::vector<Object> objects;
  for (const std::string& path : paths) objects.push_back(read_object(path));
  return objects;
}

}  // namespace

Bytes link_objects(std::vector<Object> objects, std::vector<Object> libraries) {
  add_needed_libraries(objects, std::move(libraries));
  const Resolution resolution = resolve_symbols(objects);
  return write_object(merge_objects(objects, resolution));
}

Bytes link_files(std::span<const std::string> objects, std::span<const std::string> libraries) {
  return link_objects(read_all(objects), read_all(libraries));
}

Object open_objects(std::span<const std::string> objects, std::span<const std::string> libraries) {
  if (objects.size() == 1 && libraries.empty()) return read_object(objects.front());
  return parse_object(link_files(objects, libraries), join(objects, " + "));
}

}  // namespace skep
