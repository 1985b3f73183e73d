#pragma once

#include <map>
#include <memory>

#include "base/pinned.h"
#include "profile/profile.h"
#include "profile/symbols/symbol_table.h"

namespace skep::profile {

// Gives native and kernel locations their lines. It keeps what it has read for the next profile.
class Namer : Pinned {
 public:
  Namer();
  ~Namer();

  void name(Profile& profile);

 private:
  class File;

  std::vector<Line> name_in_kernel(std::uint64_t address);

  std::map<const Binary*, std::unique_ptr<File>> files_;
  std::optional<SymbolTable> kernel_;
  std::uint64_t rounds_ = 0;
};

// Drops the frames with which runtimes run their languages. Locations must have been named.
void hide_dispatch(Profile& profile);

// Cuts stacks down to their innermost frames, not counting the kernel's, and says so in them.
void limit_depth(Profile& profile, ByEvent<std::uint32_t> most_frames);

}  // namespace skep::profile
