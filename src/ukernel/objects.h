#pragma once

#include <memory>
#include <span>

#include "ukernel/shared.h"

// How maps and programs come and go. A shared_ptr is one reference, and may be dropped anywhere.
namespace skep::ukernel {

std::shared_ptr<UserMap> create_map(Shared& shared, const MapSpec& spec);
std::shared_ptr<UserProgram> load_program(Shared& shared, Program program,
                                          std::span<Map* const> maps, TracedFunction traced);

// A reference of user space's, as a descriptor, a pin or a runner has. Dropping one also frees
// whatever is due, so no lock may be held then.
std::shared_ptr<UserMap> hold_for_user(Shared& shared, std::shared_ptr<UserMap> map);
std::shared_ptr<UserProgram> hold_for_user(Shared& shared, std::shared_ptr<UserProgram> program);

}  // namespace skep::ukernel
