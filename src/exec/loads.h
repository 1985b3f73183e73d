#pragma once

#include <mutex>
#include <set>
#include <vector>

#include "base/text.h"
#include "loader/verification.h"

namespace skep::exec {

// A program as the command gave it to bpf(2), with the maps that it names.
struct Load {
  std::shared_ptr<const Program> program;
  std::vector<MapPlan> plans;
  verifier::Verdict verdict;
};

// The programs that the command has tried to load, less its loader's probes. Any thread may call.
class Loads : Pinned {
 public:
  // Absent unless it is new: a loader may try the same program twice, to get a log.
  std::optional<Load> add(const Program& program, const std::vector<MapPlan>& plans,
                          const verifier::Verdict& verdict);

  std::vector<Load> list();

  bool keeps_programs = false;

 private:
  std::mutex mutex_;
  std::set<std::pair<std::string, std::size_t>> seen_;  // Names, and hashes of code.
  UniqueNames names_;
  std::vector<Load> loads_;
};

// The first kernel is the one that they were loaded on, whose types they are relocated for.
Verification judge(std::span<const Load> loads, std::span<const AskedKernel> kernels,
                   const Target& types, bool finds_costs = false);

}  // namespace skep::exec
