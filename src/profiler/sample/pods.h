#pragma once

#include <map>
#include <string>

#include "profiler/profile.h"

namespace skep::profiler {

// The start of each label's name that tells of a pod. The rest is as OpenTelemetry has it.
inline constexpr std::string_view kPodLabel = "k8s.";

// Knows this node's Kubernetes pods by the names that the kubelet gives their containers' logs.
class Pods {
 public:
  // Its pod, its namespace and its own name; empty if it is in no pod.
  Labels describe(const std::string& container);

 private:
  void read_logs();

  std::map<std::string, Labels> by_container_;
  std::uint64_t next_reading_ns_ = 0;
};

}  // namespace skep::profiler
