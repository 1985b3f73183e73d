#pragma once

#include <cstdint>
#include <set>

#include "btf/btf.h"

// Edits that make BTF acceptable to a kernel. They keep every id, string offset and size.
namespace skep::btf {

// What came after Linux 5.4.
enum class Feature : std::uint8_t {
  kGlobalFunctions,
  kFloats,
  kDeclTags,
  kTypeTags,
  kEnum64,            // With signed enums.
  kOptionalSections,  // Names that start with "?".
  kAttributeTags,     // Tags that stand for other attributes.
};

std::set<Feature> features_used(const Btf& btf);

// BTF that a kernel takes exactly if it has the feature.
Btf smallest_example(Feature feature);

void remove_feature(Btf& btf, Feature feature);

// No kernel takes declarations of what lies outside the object.
void remove_externs(Btf& btf);

}  // namespace skep::btf
