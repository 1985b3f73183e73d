#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sys/hooks/probes.h"

namespace skep::sys {

// A bare name is one of the process's own files, if `pid` is given and it has such a one; or else a
// library, if it looks like one, or a command.
std::string find_binary(const std::string& name, int pid);

// Where a process has that offset of a file, each time that it has it.
std::vector<std::uint64_t> find_addresses(int pid, const std::string& path, std::uint64_t offset);

// Puts a uprobe or USDT program in a process, and in the children that it starts. It takes tracefs.
std::unique_ptr<Link> attach_to_family(LoadedProgram& program, const std::string& target, int pid);

std::unique_ptr<Link> attach_uprobe(const Attaching& job, const Probe& probe);

}  // namespace skep::sys
