#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace skep {

// A parsed JSON value. Numbers stay text, so that 128-bit integers lose nothing.
struct Json {
  enum class Kind : std::uint8_t { kNull, kBoolean, kNumber, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::string name;         // The member's name, inside an object.
  std::string text;         // Of a scalar: "true", "-12", or a string's characters.
  std::vector<Json> items;  // Of an array or an object, in the order written.

  static Json string(std::string_view characters) {
    return {.kind = Kind::kString, .text = std::string(characters)};
  }

  const Json* find(std::string_view member) const;
  const Json& at(std::string_view member) const;

  // For messages: a scalar as written, or "a list", or "an object".
  std::string describe() const;

  bool operator==(const Json&) const = default;
};

// Errors give the line and column.
Json parse_json(std::string_view text);

}  // namespace skep
