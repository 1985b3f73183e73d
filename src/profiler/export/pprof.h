#pragma once

#include <string>

#include "profiler/export/stored.h"

namespace skep::profiler {

// Compressed with gzip.
std::string write_pprof(const Profile& profile);

// Not compressed.
StoredProfile read_pprof(std::string_view bytes);

// How we use pprof's open parts.
namespace pprof {

inline constexpr std::string_view kKernelFile = "[kernel.kallsyms]";

// Frames without a file of code are in a mapping named "[KIND frames]".
inline constexpr std::string_view kKindEnding = " frames]";

// An event's column of values has its name, and that of its samples has this after it.
inline constexpr std::string_view kCountEnding = "_samples";

inline constexpr std::string_view kTimeLabel = "timestamp_ns";  // Since the epoch.
inline constexpr std::string_view kLostComment = "Samples that skep lost: ";

}  // namespace pprof
}  // namespace skep::profiler
