// Global variables: copied, in place, and before they are loaded.

#include "loader/globals.h"

#include <algorithm>

#include "api/handles.h"

using namespace skep;
using namespace skep::api;

namespace {

struct DataPlace {
  std::uint32_t section = 0;
  std::size_t offset = 0;
  std::size_t size_bytes = 0;
};

DataPlace find_place(const Object& object, const std::string& name) {
  for (std::uint32_t index = 0; index < object.sections.size(); ++index) {
    const DataSection& section = object.sections[index];
    if (section.name == name && (section.holds_globals() || section.lies_in_arena()))
      return {index, 0, section.size_bytes};
  }
  const Variable& variable = find_global(object, name);
  return {variable.section, variable.offset, variable.size_bytes};
}

DataPlace find_sized_place(const Object& object, const char* name, std::size_t size) {
  const DataPlace place = find_place(object, require_text(name, "name"));
  if (place.size_bytes != size) fail("{} has {} bytes, not {}", name, place.size_bytes, size);
  return place;
}

}  // namespace

std::optional<std::uint32_t> api::find_data_section(const Object& object, std::string_view name) {
  const auto found = std::ranges::find(object.sections, name, &DataSection::name);
  if (found == object.sections.end() || !found->holds_globals()) return std::nullopt;
  return found - object.sections.begin();
}

size_t skep_global_size(const skep_instance* instance, const char* name) {
  std::size_t size = 0;
  guard([&] {
    size = find_global(require(instance, "instance").object->object(), require_text(name, "name"))
               .size_bytes;
  });
  return size;
}

bool skep_global_is_constant(const skep_instance* instance, const char* name) {
  bool is_constant = false;
  guard([&] {
    const Object& object = require(instance, "instance").object->object();
    is_constant =
        object.sections[find_global(object, require_text(name, "name")).section].is_read_only();
  });
  return is_constant;
}

skep_status skep_global_read(skep_instance* instance, const char* name, void* value, size_t size) {
  return guard([&] {
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    const Global global(*instance->object, require_text(name, "name"));
    if (global.size_bytes() != size)
      fail("{} has {} bytes, not {}", name, global.size_bytes(), size);
    std::ranges::copy(global.read(),
                      list_of(static_cast<std::uint8_t*>(value), size, "value").begin());
  });
}

skep_status skep_global_write(skep_instance* instance, const char* name, const void* value,
                              size_t size) {
  return guard([&] {
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    Global(*instance->object, require_text(name, "name")).write(view_of(value, size, "value"));
  });
}

skep_status skep_object_data(skep_object* object, const char* name, size_t size, void** data) {
  return guard([&] {
    void*& result = clear(data, "data");
    const DataPlace place = find_sized_place(require(object, "object").object, name, size);
    DataSection& section = object->object.sections[place.section];
    // A struct of a section's variables may end in padding that the section lacks.
    section.bytes.reserve(round_up<std::size_t>(section.size_bytes, alignof(std::max_align_t)));
    section.bytes.resize(section.size_bytes);
    result = section.bytes.data() + place.offset;
  });
}

skep_status skep_instance_data(skep_instance* instance, const char* name, size_t size,
                               void** data) {
  return guard([&] {
    void*& result = clear(data, "data");
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    LoadedObject& loaded = *instance->object;
    const Object& object = loaded.object();
    const DataPlace place = find_sized_place(object, name, size);
    const std::optional<std::uint32_t> plan = object.sections[place.section].lies_in_arena()
                                                  ? plan_of_arena(object)
                                                  : plan_of_section(object, place.section);
    if (!plan) fail("{} has variables in an arena, but no arena", object.path);
    instance->traced = {};
    const MutableByteView memory = loaded.map(*plan).memory();
    if (memory.size() < place.offset + size) {
      return report(
          SKEP_NOT_FOUND,
          fmt::format("{} has no address, since Linux maps no section before 5.5, and none "
                      "with a lock, a timer or a kptr; use skep_global_read",
                      name));
    }
    result = memory.data() + place.offset;
    return SKEP_OK;
  });
}
