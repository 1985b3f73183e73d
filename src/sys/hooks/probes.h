#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sys/hooks/hooks.h"

// Kprobes and uprobes as perf events, one by one.
namespace skep::sys {

struct Probe {
  bool is_in_user_space = false;
  bool on_return = false;
  std::string name;  // A kernel function, or a file's path.
  std::uint64_t offset = 0;
  std::uint64_t semaphore_offset = 0;
  std::uint64_t cookie = 0;
};

// A link, or else the negative error number of the step that failed.
struct Probed {
  std::unique_ptr<Link> link;
  int status = 0;
};

Probed attach_probe(const Attaching& job, const Probe& probe);

// Of those that were made through tracefs. Returns 0, or a negative error number.
int remove_probe_event(const std::string& event, bool is_in_user_space);

// "NAME" or "NAME+OFFSET"
Probe parse_probe(std::string_view text, bool on_return);

// For a multi-probe of `count` functions: those that the caller gave, or else its one for each.
std::vector<std::uint64_t> list_cookies(const AttachPoint& point, std::size_t count);

// Whether a multi-probe's program would work the same on single probes.
bool suits_single_probes(const Attaching& job);

}  // namespace skep::sys
