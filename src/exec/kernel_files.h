#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "link/target.h"
#include "linux/sections.h"
#include "ukernel/world/world.h"

namespace skep::exec {

inline constexpr std::string_view kPinRoot = "/sys/fs/bpf";
inline constexpr std::string_view kCgroupRoot = "/sys/fs/cgroup";
inline constexpr std::string_view kTracingRoot = "/sys/kernel/tracing";

// The numbers that perf_event_open(2) knows probes by.
inline constexpr std::uint32_t kKprobeSource = 0x5ce1;
inline constexpr std::uint32_t kUprobeSource = 0x5ce2;

// Whether a path is that folder, or is in it.
bool is_within(std::string_view path, std::string_view folder);

// The files through which a kernel describes itself. Ours are in a private folder, where each is
// written when it is first asked for. Any thread may call.
class KernelFiles : Pinned {
 public:
  // Without a `release`, the command sees the running kernel's own types and configuration.
  KernelFiles(std::string folder, ukernel::World& world, const Target& kernel,
              std::optional<std::string> release)
      : folder_(std::move(folder)),
        world_(world),
        kernel_(kernel.share()),
        release_(std::move(release)) {}

  const std::string& folder() const { return folder_; }
  bool has_release() const { return release_.has_value(); }

  // Where we keep what has this absolute, normal path. Absent if it is the real file's.
  std::optional<std::string> locate(std::string path);

  // The command is about to make this folder. A cgroup that Linux would not let it make is ours.
  void prepare_to_make(const std::string& path);

  // A tracepoint, as "CATEGORY/NAME", or a probe that was defined in tracefs.
  std::optional<ProgramKind> find_tracepoint(std::uint64_t id);

  // Adds a line to trace_pipe, unless that is full.
  void print(std::string_view line);

  bool has_function(const std::string& name);

 private:
  UniqueFd open_trace_pipe() const;
  void tell_borrowed(std::string_view what) const;
  std::optional<std::string> make_text(const std::string& path);
  std::optional<std::string> describe_tracepoint(const std::vector<std::string_view>& parts);
  std::optional<ProgramKind> find_defined_probe(std::string_view name);
  std::vector<std::string_view> list_functions();
  std::string list_symbols();
  bool has_tracepoint(std::string_view category, std::string_view name);

  std::string folder_;
  ukernel::World& world_;
  std::unique_ptr<Target> kernel_;
  std::optional<std::string> release_;
  UniqueFd trace_pipe_ = open_trace_pipe();
  std::mutex mutex_;
  std::set<std::string> cgroups_;
  std::vector<std::string> tracepoints_;  // By id, from 1.
};

}  // namespace skep::exec
