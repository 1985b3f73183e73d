#pragma once

#include <set>

#include "ukernel/syscalls/command.h"

// Maps whose keys or values another process gives as descriptors of the host's kernel.
namespace skep::ukernel {

// Before each command on an element. It turns a storage map's key into its owner's number, and
// takes the sockets that have been closed out of a socket map.
void look_at_real_files(const Command& command, UserMap& map, Bytes& key);

// Whether its values are sockets or cgroups.
bool holds_real_files(const UserMap& map);
int store_real_file(const Command& command, UserMap& map, ByteView key, ByteView value,
                    std::uint64_t flags);

// The cookies of the open sockets in a socket map.
std::set<std::uint64_t> list_real_sockets(Tables& tables, UserMap& map);

}  // namespace skep::ukernel
