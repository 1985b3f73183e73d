#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "link/target.h"
#include "object/object.h"

namespace skep {

// A map to create, and what it starts with.
struct MapPlan {
  MapSpec spec;
  Bytes contents;  // A data section's one value; empty for all zeroes.
  bool frozen = false;
};

// "NAME=VALUE"
struct Setting {
  std::string name;
  std::string value;  // JSON, or a bare word.

  static Setting parse(std::string_view assignment);
};

// One plan for each map that the object defines, then one for each of its data sections, and last
// one for the kernel's configuration.
std::vector<MapPlan> plan_maps(const Object& object, Target& target,
                               std::span<const Setting> settings);

// `size` is a map's name and its number of entries.
void resize_map(std::vector<MapPlan>& plans, const Setting& size);

// An object has at most one.
std::optional<std::uint32_t> plan_of_arena(const Object& object);

inline std::uint32_t plan_of_section(const Object& object, std::uint32_t section) {
  return object.maps.size() + section;
}

inline std::uint32_t plan_of_kconfig(const Object& object) {
  return plan_of_section(object, object.sections.size());
}

}  // namespace skep
