#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "link/struct_ops.h"

namespace skep::sys {

// Attaches a program that the kernel has loaded, to the hook that its section names. `maps` are
// those that it was loaded with.
std::unique_ptr<Link> attach_program(BpfKernel& kernel, const LoadedProgram& program,
                                     std::span<Map* const> maps, const AttachPoint& point);

// `programs` are in the order of the plan's operations.
std::unique_ptr<Link> attach_struct_ops(BpfKernel& kernel, const StructOpsPlan& plan,
                                        std::span<LoadedProgram* const> programs,
                                        const AttachPoint& point);

// Whether its target is settled when it is loaded, and not when it is attached.
bool is_loaded_for_target(const ProgramKind& kind);

bool iterates_over_map(const ProgramKind& kind);

// Whether a sched_ext scheduler is in charge. The kernel ejects one that makes a mistake.
bool has_scheduler();

// Detaches what killed processes had attached without links, and describes each.
std::vector<std::string> remove_leftovers();

}  // namespace skep::sys
