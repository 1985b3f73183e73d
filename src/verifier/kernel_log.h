#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "verifier/verify.h"

// A verdict as BPF_PROG_LOAD reports it.
namespace skep::verifier {

namespace log_level {
inline constexpr std::uint32_t kRejectedPath = 1;
inline constexpr std::uint32_t kEveryPath = 2;
inline constexpr std::uint32_t kStatistics = 4;
}  // namespace log_level

// For a program that is refused.
int error_number_of(const Verdict& verdict);

// All of the log but the lines of kEveryPath, which come first and are those of Options::log.
std::string format_kernel_log(const Program& program, const Verdict& verdict, std::uint32_t level,
                              std::chrono::microseconds spent);

}  // namespace skep::verifier
