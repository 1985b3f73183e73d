#pragma once

#include <string>

#include "profiler/export/stored.h"

// Stacks as lines of text: "root;caller;leaf count".
namespace skep::profiler {

// What one function of a location is called in a stack.
std::string label(const Location& location, const Line& line, bool with_lines);

// Whether stacks need their process's name before them to be told apart.
bool has_several_programs(const Profile& profile);

// Without the characters that separate frames and lines.
std::string escape_frame(std::string label);

// Of the profile's first measure. A script's frames, such as <module>, are known by their file and
// line, and always have them.
std::string write_folded(const Profile& profile, bool with_lines);

StoredProfile read_folded(std::string_view text);

}  // namespace skep::profiler
