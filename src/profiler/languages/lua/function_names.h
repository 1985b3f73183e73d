#pragma once

#include <map>
#include <string>
#include <string_view>

namespace skep::profiler {

// A Lua function has no name, so it is given the one that its definition assigns it to. These are
// by line, for the first definition on each.
std::map<std::uint32_t, std::string> find_lua_function_names(std::string_view source);

// Of a file as this task sees it. Empty if it cannot be read.
std::map<std::uint32_t, std::string> read_lua_function_names(int task, const std::string& path);

}  // namespace skep::profiler
