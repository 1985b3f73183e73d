#pragma once

#include <string>

#include "profile/profile.h"

namespace skep::profile {

// Compressed with gzip.
std::string write_pprof(const Profile& profile);

// A file of pprof or of folded stacks. Of a pprof file's values, it keeps the default one.
Profile read_profile(const std::string& path);

}  // namespace skep::profile
