#pragma once

#include <map>
#include <set>

#include "profile/sample/sampler.h"

namespace skep::profile {

// Finds a scope's threads, without the kernel's help in telling of new ones.
class Census {
 public:
  explicit Census(Scope scope);

  // Each thread's process; or nothing, if no task can have come since the last call.
  std::optional<std::map<int, int>> take();

 private:
  void find_descendants();
  void find_in_cgroup();

  Scope scope_;
  UniqueFd load_;  // It ends with the last id that was given out.
  std::string last_id_;
  std::uint64_t last_ns_ = 0;
  std::set<int> members_;
  std::set<int> strangers_;
};

}  // namespace skep::profile
