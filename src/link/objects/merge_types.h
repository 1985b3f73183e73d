#pragma once

#include <span>

#include "object/object.h"

namespace skep {

// Which input a merged symbol's type ids and string offsets still belong to.
struct TypeSource {
  std::size_t input = 0;
  Referent merged;
};

// Gives `merged` the inputs' BTF without duplicates, and renumbers its symbols and their records.
void merge_types(Object& merged, std::span<const Object> inputs,
                 std::span<const TypeSource> sources);

}  // namespace skep
