#pragma once

#include <string>
#include <string_view>

#include "engine/bpf_kernel.h"
#include "object/map_spec.h"

// Maps and programs that outlive the process, as files in a BPF file system.
namespace skep::sys {

// The file for a map or program of this name, which is always directly in `folder`.
std::string pin_path(std::string_view folder, std::string_view name);

// Makes the folder, if only that is missing.
void pin(int fd, const std::string& path);

Descriptor open_pinned(const std::string& path);

// Refuses unless it is a map of this shape.
Descriptor open_pinned_map(const std::string& path, const MapSpec& spec);

}  // namespace skep::sys
