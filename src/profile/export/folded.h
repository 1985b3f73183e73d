#pragma once

#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"

// Stacks as lines of text: "root;caller;leaf count".
namespace skep::profile {

// What one function of a location is called in a stack.
std::string label(const Location& location, const Line& line, bool with_lines);

// Whether stacks need their process's name before them to be told apart.
bool has_several_programs(const Profile& profile);

// Which frames have their file and line. A script's functions, such as <module>, are known by them.
enum class Places : std::uint8_t { kNone, kOfScripts, kAll };

// For each stack, its frames' labels joined, and its value.
std::map<std::string, std::uint64_t> fold(const Profile& profile, Places places);

std::string write_folded(const Profile& profile, bool with_lines);
Profile read_folded(std::string_view text);

}  // namespace skep::profile
