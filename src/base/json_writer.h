#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace skep {

// Writes JSON on one line, piece by piece, so that a large map never has to be held whole.
class JsonWriter {
 public:
  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_array() { return open('['); }
  JsonWriter& end_array() { return close(']'); }
  JsonWriter& key(std::string_view name);

  // Bytes that are not UTF-8 become U+FFFD.
  JsonWriter& string(std::string_view text);
  JsonWriter& boolean(bool value) { return literal(value ? "true" : "false"); }
  JsonWriter& null() { return literal("null"); }

  template <typename Number>
  JsonWriter& number(Number value) {
    return literal(fmt::format("{}", value));
  }

  // Text that is JSON already.
  JsonWriter& literal(std::string_view json);

  // What was written since the last call.
  std::string take() { return std::exchange(text_, {}); }

 private:
  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace skep
