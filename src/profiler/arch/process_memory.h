#pragma once

#include <string_view>

#include "profiler/process/memory.h"

// What the machine's conventions let one find in a process's memory.
namespace skep::profiler {

// The field of the kernel's struct task_struct, and what Go's tables count code in.
#ifdef __aarch64__
inline constexpr std::string_view kThreadPointerField = "thread.uw.tp_value";
inline constexpr std::uint32_t kGoPcUnit = 4;
#else
inline constexpr std::string_view kThreadPointerField = "thread.fsbase";
inline constexpr std::uint32_t kGoPcUnit = 1;
#endif

// The bits of a return address that are not pointer authentication's signature.
std::uint64_t find_code_address_mask();

// What the instruction before a return address has called, if it says; else 0.
std::uint64_t find_callee(Memory& memory, std::uint64_t return_address);

// From the head of a thread's list of robust futexes, which glibc keeps in its control block. 0 if
// that is not there.
std::uint64_t find_thread_pointer_near(std::uint64_t robust_list, Memory& memory);

}  // namespace skep::profiler
