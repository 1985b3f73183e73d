#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/output.h"
#include "base/pinned.h"
#include "profiler/profile.h"
#include "profiler/symbols/debuginfod.h"
#include "profiler/symbols/symbol_table.h"

namespace skep::profiler {

// Whether a signal that asks for an end, such as Ctrl-C's, is blocked and has not been taken.
bool is_end_pending();

struct SymbolizerOptions {
  bool keeps_files = false;  // Some, for the next profile. Otherwise one is open at a time.
  std::function<bool()> is_in_a_hurry = is_end_pending;  // It then waits for no server.
  std::function<void(std::string_view)> notify = write_notice;
};

// Gives native and kernel locations their functions, files and lines.
class Symbolizer : Pinned {
 public:
  explicit Symbolizer(SymbolizerOptions options = {});
  ~Symbolizer();

  void symbolize(Profile& profile);

 private:
  class File;

  void symbolize_kernel(const std::vector<Location*>& locations);
  void close_files_beyond(std::uint64_t most_bytes);

  SymbolizerOptions options_;
  Debuginfod debuginfod_;
  std::map<const Binary*, std::unique_ptr<File>> files_;
  std::optional<SymbolTable> kernel_;
  std::uint64_t rounds_ = 0;
};

// Drops the frames with which runtimes run their languages. Locations must have been symbolized.
void hide_dispatch(Profile& profile);

// Cuts stacks down to their innermost frames, not counting the kernel's, and says so in them.
void limit_depth(Profile& profile, ByEvent<std::uint32_t> most_frames);

}  // namespace skep::profiler
