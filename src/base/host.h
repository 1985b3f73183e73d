#pragma once

#include <cstdint>
#include <ctime>
#include <string_view>
#include <vector>

// Facts about the machine that we run on.
namespace skep {

// One more than the highest number in a kernel CPU list such as "0-3,8".
std::uint32_t count_cpus_in_list(std::string_view list);

// How many CPUs this machine could ever have online: the length of a per-CPU value.
std::uint32_t possible_cpus();

// Makes that say another number, for a process that makes maps only on our own engines.
void assume_possible_cpus(std::uint32_t count);

// The CPUs that the calling thread may run on, in order. There is at least one.
std::vector<std::uint32_t> allowed_cpus();
inline std::uint32_t first_allowed_cpu() { return allowed_cpus().front(); }

std::uint64_t clock_ns(clockid_t clock = CLOCK_MONOTONIC) noexcept;

}  // namespace skep
