#pragma once

#include <memory>
#include <vector>

#include "link/target.h"
#include "ukernel/syscalls/tables.h"

namespace skep::ukernel {

// Every link that is not detached, and all that BPF_PROG_ATTACH has attached. Those that share a
// hook are in the order that they run in. Read a link's program under Tables::links_mutex.
std::vector<std::shared_ptr<UserLink>> list_attachments(Tables& tables);

// Whether a probe can be put on that function, as far as the kernel's types show.
bool may_have_function(Target& kernel, std::string_view name);

// Whether the host has a process or thread with that id, which is not 0.
bool has_process(int pid);

// Undoes every BPF_PROG_ATTACH.
void detach_all(Tables& tables);

}  // namespace skep::ukernel
