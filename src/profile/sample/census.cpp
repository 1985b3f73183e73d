#include "profile/sample/census.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/host.h"
#include "base/text.h"

namespace skep::profile {

Census::Census(Scope scope)
    : scope_(std::move(scope)), load_(open("/proc/loadavg", O_RDONLY | O_CLOEXEC)) {
  if (scope_.pid <= 0) return;
  // As with perf events, the children that it has already are left out.
  for (const int pid : list_ids("/proc")) strangers_.insert(pid);
  strangers_.erase(scope_.pid);
  members_.insert(scope_.pid);
}

void Census::find_descendants() {
  const std::vector<int> all = list_ids("/proc");
  const auto is_gone = [&](int pid) { return !std::ranges::binary_search(all, pid); };
  std::erase_if(members_, is_gone);
  std::erase_if(strangers_, is_gone);
  for (const int pid : all) {
    if (members_.contains(pid) || strangers_.contains(pid)) continue;
    const int parent = parse_status(read_proc(pid, "stat")).parent;
    // A command's orphans become our children.
    (members_.contains(parent) || parent == getpid() ? members_ : strangers_).insert(pid);
  }
}

void Census::find_in_cgroup() {
  members_.clear();
  const auto add = [&](const std::filesystem::path& folder) {
    const UniqueFd file(open((folder / "cgroup.procs").c_str(), O_RDONLY | O_CLOEXEC));
    const std::string text = read_again(file.get());
    for (const std::string_view line : split(text, '\n'))
      members_.insert(static_cast<int>(parse_unsigned(line).value_or(0)));
  };
  add(scope_.cgroup);
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator each(scope_.cgroup, error), end;
       !error && each != end; each.increment(error)) {
    if (each->is_directory(error)) add(each->path());
  }
}

std::optional<std::map<int, int>> Census::take() {
  constexpr std::uint64_t kLongestRestNs = 250'000'000;
  const std::string load = read_again(load_.get());
  std::string last_id = load.substr(load.rfind(' ') + 1);
  if (last_id == last_id_ && clock_ns() - last_ns_ < kLongestRestNs) return std::nullopt;
  last_id_ = std::move(last_id);
  last_ns_ = clock_ns();
  if (scope_.kind == Scope::Kind::kCgroup) {
    find_in_cgroup();
  } else if (scope_.kind == Scope::Kind::kAll) {
    const std::vector<int> all = list_ids("/proc");
    members_ = {all.begin(), all.end()};
  } else {
    find_descendants();
  }
  members_.erase(getpid());
  std::map<int, int> threads;
  for (const int pid : members_) {
    for (const int tid : list_ids(fmt::format("/proc/{}/task", pid))) threads[tid] = pid;
  }
  return threads;
}

}  // namespace skep::profile
