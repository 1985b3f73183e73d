#pragma once

#include <cstdint>
#include <vector>

#include "base/unique_fd.h"

// The seccomp filters that bring the command's system calls to us.
namespace skep::exec {

// Catches a call if the low half of one argument, under a mask, has some value.
struct Catch {
  std::int64_t number = 0;
  std::uint32_t argument = 0;
  std::uint32_t mask = 0;
  std::uint32_t value = 0;
  bool is_inverted = false;  // If it has any other.
};

// A call that ptrace has caught is made again under one of these, if it needs the listener. They
// are numbers that Linux never implemented, but that containers' filters allow.
inline constexpr std::int64_t kSpareForBpf = 214;
inline constexpr std::int64_t kSpareForPerf = 215;

// Marks the sendmsg(2) that hands over the listener, which nobody could answer yet. No socket heeds
// this flag, and no application sets it.
inline constexpr std::uint32_t kOwnMessageFlag = 0x10;

// For this thread and all that it starts. Returns the listener.
UniqueFd install_notifying_filter(const std::vector<Catch>& catches);

// Makes bpf(2) and perf_event_open(2) raise SIGSYS, which outranks another filter's error.
void install_trapping_filter();

}  // namespace skep::exec
