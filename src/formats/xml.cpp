#include "formats/xml.h"

#include <fmt/core.h>

#include "base/text.h"

namespace skep {

std::string escape_xml(std::string_view text) {
  const std::string safe = printable(text);
  std::string escaped;
  for (std::size_t at = 0; at < safe.size(); ++at) {
    const std::string_view next = std::string_view(safe).substr(at, 3);
    if (next == "\xef\xbf\xbe" || next == "\xef\xbf\xbf") {  // XML forbids these two characters.
      escaped += '?';
      at += 2;
    } else if (std::string_view("<>&\"").find(safe[at]) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(safe[at]));
    } else {
      escaped += safe[at];
    }
  }
  return escaped;
}

}  // namespace skep
