#pragma once

#include <string>
#include <string_view>

namespace skep {

// For an element's text or a quoted attribute.
std::string escape_xml(std::string_view text);

}  // namespace skep
