#pragma once

#include <string>

#include "profiler/export/sources.h"
#include "profiler/profile.h"

namespace skep::profiler {

enum class ProfileFormat : std::uint8_t {
  kHtml,
  kFolded,
  kPprof,
  kSvg,
  kSpeedscope,
  kFirefox,
  kText,
};

struct FormatOptions {
  bool with_lines = false;  // Functions are told apart by line.
  SourceFolders sources;
  std::size_t most_functions = 15;  // In a table.
};

std::string as_format(const Profile& profile, ProfileFormat format, const std::string& title,
                      const FormatOptions& options);

// One line: samples, losses, and the share of complete stacks.
std::string summarise(const Profile& profile);

// The busiest functions of each event, and why stacks are incomplete.
std::string tabulate_functions(const Profile& profile, const FormatOptions& options = {});

}  // namespace skep::profiler
