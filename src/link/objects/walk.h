#pragma once

#include "object/object.h"

namespace skep {

// The kernel supplies it, so no other object need.
inline bool is_from_kernel(const Extern& symbol) {
  return symbol.section == ".kconfig" || symbol.section == ".ksyms";
}

// Calls visit(referent, symbol) for every function, variable and map.
template <typename Visit>
void for_each_definition(const Object& object, Visit visit) {
  for (std::uint32_t i = 0; i < object.functions.size(); ++i)
    visit(Referent{Table::kFunctions, i}, object.functions[i]);
  for (std::uint32_t i = 0; i < object.variables.size(); ++i)
    visit(Referent{Table::kVariables, i}, object.variables[i]);
  for (std::uint32_t i = 0; i < object.maps.size(); ++i)
    visit(Referent{Table::kMaps, i}, object.maps[i]);
}

// Calls visit(holder, reference) for every reference in code, data and maps.
template <typename Visit>
void for_each_use(const Object& object, Visit visit) {
  const auto walk = [&](Table table, const auto& holders, auto references) {
    for (std::uint32_t i = 0; i < holders.size(); ++i) {
      for (const Reference& reference : holders[i].*references)
        visit(Referent{table, i}, reference);
    }
  };
  walk(Table::kFunctions, object.functions, &Function::references);
  walk(Table::kSections, object.sections, &DataSection::references);
  walk(Table::kMaps, object.maps, &MapDefinition::slots);
}

}  // namespace skep
