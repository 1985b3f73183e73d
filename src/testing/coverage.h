#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "engine/engine.h"
#include "formats/lcov.h"
#include "object/object.h"

namespace skep::testing {

// Which source lines ran, and which way each branch of the bytecode went.
class Coverage : Pinned {
 public:
  // All its functions count, whether or not anything loads them.
  void add(const Object& object);
  void add(const Program& program);

  void count(const StepSight& step);

  // Adds up what was counted, while the programs still exist.
  void collect();

  const std::map<std::string, FileCoverage>& files() const { return files_; }

 private:
  struct Count {
    std::uint64_t visits = 0;
    std::uint64_t passes = 0;  // Of a jump: how often the next instruction came next.
  };

  void tally(const std::string& name, CodeView code, std::span<const Count> counts,
             const std::function<std::optional<SourceLine>(std::size_t slot)>& source_of);

  std::map<std::string, FileCoverage> files_;
  std::unordered_map<const Program*, std::vector<Count>> counts_;
  Count* last_ = nullptr;
};

}  // namespace skep::testing
