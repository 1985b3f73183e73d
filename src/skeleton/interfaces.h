#pragma once

#include <fmt/core.h>

#include <string>

#include "skeleton/outline.h"

// The part of a header that follows its types. Its fixed names are reserved before a type can take
// one.
namespace skep::skeleton {

void reserve_c_names(TypeWriter& types);
std::string write_c_interface(const Outline& outline, TypeWriter& types);

void reserve_cpp_names(TypeWriter& types);
std::string write_cpp_interface(const Outline& outline);

// What `write` gives for each of `parts`, end to end.
template <typename Part, typename Write>
std::string write_each(const std::vector<Part>& parts, Write write) {
  std::string text;
  for (const Part& part : parts) text += write(part);
  return text;
}

// A member that is a struct of these lines; nothing if there are none.
inline std::string write_group(std::string_view name, const std::string& lines,
                               std::string_view indent = "  ") {
  return lines.empty() ? "" : fmt::format("{0}struct {{\n{1}{0}}} {2};\n", indent, lines, name);
}

}  // namespace skep::skeleton
