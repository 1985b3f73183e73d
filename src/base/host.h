#pragma once

#include <cstdint>
#include <ctime>
#include <string_view>

// Facts about the machine that we run on.
namespace skep {

// One more than the highest number in a kernel CPU list such as "0-3,8".
std::uint32_t count_cpus_in_list(std::string_view list);

// How many CPUs this machine could ever have online: the length of a per-CPU value.
std::uint32_t possible_cpus();

// The lowest CPU that the calling thread may run on.
std::uint32_t first_allowed_cpu();

std::uint64_t clock_ns(clockid_t clock = CLOCK_MONOTONIC) noexcept;

}  // namespace skep
