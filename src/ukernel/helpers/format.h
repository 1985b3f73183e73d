#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ukernel/thread.h"

namespace skep::ukernel {

struct Formatted {
  std::string text;         // As much as fits the buffer, with room left for a NUL.
  std::int64_t length = 0;  // Of the whole; or a negative error number.
};

// Formats as bpf_printk and bpf_snprintf do.
Formatted format_message(Thread& thread, std::string_view format,
                         std::span<const std::uint64_t> arguments, std::size_t buffer_bytes);

}  // namespace skep::ukernel
