#pragma once

#include "ukernel/maps/code_maps.h"
#include "ukernel/syscalls/command.h"

// What the commands do for a struct_ops map, whose value is one of the target kernel's types.
namespace skep::ukernel {

std::unique_ptr<UserMap> make_struct_ops_map(const Command& command,
                                             const uapi::map_create_attr& given, MapSpec spec);

int update_struct_ops(const Command& command, StructOpsMap& map, ByteView key, ByteView value,
                      std::uint64_t flags);

}  // namespace skep::ukernel
