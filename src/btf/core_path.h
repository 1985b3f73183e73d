#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "btf/btf.h"

// The way from a type to one of its fields, and the same way through another version of the type.
namespace skep::btf {

struct Field {
  Type type;  // Resolved.
  std::uint64_t offset_bits = 0;
  std::uint32_t bitfield_bits = 0;
};

class FieldPath {
 public:
  // `indices` are a CO-RE record's: the first steps over whole roots, as in `root[2]`.
  FieldPath(Type root, const std::vector<std::uint32_t>& indices);

  const Field& field() const { return field_; }

  // Absent if `root` lacks the field, or has it with a type that cannot stand in.
  std::optional<Field> follow(Type root) const;

  // ".mm.flags[2]"
  std::string text() const;

 private:
  // A member by name, or else an element by index. Anonymous members are not steps.
  struct Step {
    std::string_view name;
    std::uint32_t index = 0;
    Type type;
  };

  std::uint32_t root_index_;
  std::vector<Step> steps_;
  Field field_;
};

// "0:1:2"
std::vector<std::uint32_t> parse_indices(std::string_view text);

}  // namespace skep::btf
