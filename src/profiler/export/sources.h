#pragma once

#include <string>
#include <vector>

#include "formats/flame.h"

namespace skep::profiler {

// Where source text may be read. A profile can name any file, so nothing else is opened.
struct SourceFolders {
  std::vector<std::string> paths;
  bool have_moved = false;  // Files may be found by the ends of their paths.
};

// Adds the text of the lines that have samples, and of those around them.
void add_source_text(Flame& flame, const SourceFolders& folders);

}  // namespace skep::profiler
