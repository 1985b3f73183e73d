#pragma once

#include <array>
#include <string>
#include <string_view>

#include "ukernel/syscalls/tables.h"

// What /proc shows of a descriptor.
namespace skep::ukernel {

// Where its link in /proc/PID/fd leads, such as "anon_inode:bpf-map".
std::string_view name_for_proc(const OpenFile& file);

// The lines of /proc/PID/fdinfo after those that every file has.
std::string describe_for_proc(Tables& tables, const OpenFile& file);

// Zeroes if there is no Tables::make_tag.
std::array<std::uint8_t, 8> tag_of(const Tables& tables, CodeView code);

}  // namespace skep::ukernel
