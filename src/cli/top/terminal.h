#pragma once

#include <termios.h>

#include <string>
#include <vector>

#include "base/pinned.h"

namespace skep::cli {

// Standard input and output as a screen that is redrawn, and put back as it was at the end.
class Terminal : Pinned {
 public:
  static bool is_available();

  Terminal();
  ~Terminal();

  struct Size {
    std::size_t rows = 24;
    std::size_t columns = 80;
    bool operator==(const Size&) const = default;
  };
  static Size size();

  // What has been typed, without waiting.
  static std::string read_keys();

  static void draw(const std::vector<std::string>& lines);

 private:
  termios saved_{};
};

}  // namespace skep::cli
