#pragma once

#include <memory>
#include <span>

#include "base/host.h"
#include "ukernel/shared.h"

// How maps and programs come and go. A shared_ptr is one reference, and may be dropped anywhere.
namespace skep::ukernel {

// How a program was loaded.
struct LoadRecord {
  std::shared_ptr<const btf::Btf> types;  // As BPF_BTF_LOAD made them.
  std::uint32_t verified_instructions = 0;
  std::uint64_t time_ns = clock_ns(CLOCK_BOOTTIME);
};

std::shared_ptr<UserMap> create_map(Shared& shared, const MapSpec& spec);
std::shared_ptr<UserMap> adopt_map(Shared& shared, std::unique_ptr<UserMap> made);
std::shared_ptr<UserProgram> load_program(Shared& shared, Program program,
                                          std::span<Map* const> maps, TracedFunction traced,
                                          LoadRecord record = {});

// As in vm::Registry.
void require_room_to_translate(const Shared& shared, const Program& program);

// A reference of user space's, as a descriptor, a pin or a runner has. Dropping one also frees
// whatever is due, so no lock may be held then.
std::shared_ptr<UserMap> hold_for_user(Shared& shared, std::shared_ptr<UserMap> map);
std::shared_ptr<UserProgram> hold_for_user(Shared& shared, std::shared_ptr<UserProgram> program);

}  // namespace skep::ukernel
