#include "profiler/sample/pods.h"

#include <filesystem>

#include "base/host.h"
#include "base/text.h"

namespace skep::profiler {

// Each is "POD_NAMESPACE_CONTAINER-ID.log", and none of those names may have an underscore.
void Pods::read_logs() {
  by_container_.clear();
  // In a pod of our own, the node's files are those of its first process.
  for (const char* folder : {"/var/log/containers", "/proc/1/root/var/log/containers"}) {
    std::error_code error;
    for (std::filesystem::directory_iterator each(folder, error), end; each != end;
         each.increment(error)) {
      const std::string stem = each->path().stem();
      const std::vector<std::string_view> names = split(stem, '_');
      const std::size_t dash = names.size() == 3 ? names[2].rfind('-') : std::string_view::npos;
      if (dash == std::string_view::npos) continue;
      by_container_[std::string(names[2].substr(dash + 1))] = {
          {"k8s.pod.name", std::string(names[0])},
          {"k8s.namespace.name", std::string(names[1])},
          {"k8s.container.name", std::string(names[2].substr(0, dash))}};
    }
  }
}

Labels Pods::describe(const std::string& container) {
  constexpr std::uint64_t kRestNs = 1'000'000'000;
  if (container.empty()) return {};
  if (!by_container_.contains(container) && clock_ns() >= next_reading_ns_) {
    read_logs();
    next_reading_ns_ = clock_ns() + kRestNs;
  }
  const auto found = by_container_.find(container);
  return found == by_container_.end() ? Labels() : found->second;
}

}  // namespace skep::profiler
