#include "base/host.h"

#include <sched.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace skep {

std::uint32_t count_cpus_in_list(std::string_view list) {
  const auto highest = parse_unsigned(list.substr(list.find_last_of(",-") + 1));
  if (!highest) fail("\"{}\" is not a list of CPUs", list);
  return *highest + 1;
}

namespace {

std::uint32_t& cpu_count() {
  static std::uint32_t count = [] {
    const std::string path = "/sys/devices/system/cpu/possible";
    if (!file_exists(path)) return static_cast<std::uint32_t>(sysconf(_SC_NPROCESSORS_CONF));
    return count_cpus_in_list(read_short_text(path));
  }();
  return count;
}

}  // namespace

std::uint32_t possible_cpus() { return cpu_count(); }
void assume_possible_cpus(std::uint32_t count) { cpu_count() = count; }

std::vector<std::uint32_t> allowed_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::uint32_t> cpus;
  for (std::uint32_t cpu = 0; cpu < possible_cpus(); ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  if (cpus.empty()) cpus.push_back(0);
  return cpus;
}

std::uint64_t clock_ns(clockid_t clock) noexcept {
  timespec now{};
  clock_gettime(clock, &now);
  return (static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000) + now.tv_nsec;
}

}  // namespace skep
