#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "profiler/export/report.h"

namespace skep::cli {

using profiler::ProfileFormat;

// By its ending; HTML if it has none, and absent if it is that of no format of ours.
std::optional<ProfileFormat> format_of_path(std::string_view path);

struct OutputFlags {
  std::string format;
  std::string path;
  bool with_lines = false;
  std::vector<std::string> source_folders;
  bool has_no_source = false;
  std::size_t most_functions = profiler::FormatOptions().most_functions;
};

// Where a profile goes. A path that cannot be written fails here, before any work is done.
class ProfileOutput {
 public:
  // `usual` is the format if the flags name neither one nor a file.
  ProfileOutput(const OutputFlags& flags, ProfileFormat usual);

  // Empty for standard output.
  const std::string& path() const { return path_; }

  void write(const profiler::Profile& profile, const std::string& title);

 private:
  ProfileFormat format_;
  profiler::FormatOptions options_;
  std::string path_;
  std::optional<AtomicFile> file_;
};

}  // namespace skep::cli
