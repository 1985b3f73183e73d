#pragma once

#include <string>

#include "btf/type_pairs.h"
#include "object/object.h"

namespace skep {

// What one object says that a symbol is.
struct Declaration {
  const Object& object;
  Referent referent;
};

// Whether `winner` can serve those who expected `expected`, as far as their objects tell.
bool agrees_with(const Declaration& expected, const Declaration& winner, btf::TypePairs& alike);

// As C, where there is BTF.
std::string describe(const Declaration& declaration);

}  // namespace skep
