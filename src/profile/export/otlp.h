#pragma once

#include <string>

#include "profile/profile.h"

namespace skep::profile {

// An ExportProfilesServiceRequest, with a resource for each process.
std::string write_otlp(const Profile& profile);

}  // namespace skep::profile
