#include "base/json_writer.h"

#include <algorithm>

#include "base/text.h"

namespace skep {

JsonWriter& JsonWriter::literal(std::string_view json) {
  if (needs_comma_) text_ += ", ";
  text_ += json;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  literal({&bracket, 1});
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  string(name);
  text_ += ": ";
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::string(std::string_view text) {
  literal("\"");
  while (!text.empty()) {
    const std::size_t length = utf8_character_bytes(text);
    const auto lead = static_cast<unsigned char>(text.front());
    const bool c1_control = length == 2 && lead == 0xc2 && (text[1] & 0xe0) == 0x80;
    if (length == 0) {
      text_ += "\\ufffd";
    } else if (lead == '"' || lead == '\\') {
      text_ += {'\\', text.front()};
    } else if (lead == '\n') {
      text_ += "\\n";
    } else if (lead < 0x20 || lead == 0x7f || c1_control) {
      text_ += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[length - 1]));
    } else {
      text_ += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  text_ += '"';
  return *this;
}

}  // namespace skep
