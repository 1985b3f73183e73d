#pragma once

#include <set>

#include "profiler/sample/sampler.h"

namespace skep::profiler {

// The tracepoints and probes of a run on the kernel engine, for as long as this lives.
class Probes : Pinned {
 public:
  explicit Probes(const SamplerParts& parts);

  // A file that has its own malloc is probed too.
  void on_new_code(const Process& process, const Region& region);

 private:
  void choose_processes();
  void probe_usual_allocator();
  void meet_running_processes();
  void probe_region(const Process& process, const Region& region, std::span<const int> pids);
  void attach(Event event, std::string_view entry, const std::string& target,
              std::span<const int> pids);
  void probe_allocator(const elf::NativeFile& file, std::span<const int> pids);

  const SamplerParts& parts_;
  std::vector<int> roots_;  // The processes that uprobes are put in; -1 for all.
  std::set<std::pair<std::uint64_t, std::uint64_t>> seen_files_;  // By device and inode.
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace skep::profiler
