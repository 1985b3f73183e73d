#pragma once

#include "ukernel/syscalls/command.h"

// The hooks of devices, cgroups, network namespaces and socket maps, each of which has a Chain.
namespace skep::ukernel {

namespace attach_flag {
inline constexpr std::uint32_t kAllowOverride = 1;
inline constexpr std::uint32_t kAllowMulti = 2;
inline constexpr std::uint32_t kReplace = 4;
inline constexpr std::uint32_t kBefore = 8;
inline constexpr std::uint32_t kAfter = 16;
inline constexpr std::uint32_t kId = 32;
inline constexpr std::uint32_t kLink = uapi::BPF_F_LINK;
}  // namespace attach_flag

// What an attach type is for.
struct HookRule {
  ProgramType program;
  uapi::bpf_link_type link;
  std::initializer_list<std::uint32_t> attach_types;

  bool takes(const ProgramKind& kind, AttachType wanted) const;
};

// EINVAL if the kernel has no such attach type, or it is one that a program is loaded for.
const HookRule& find_hook_rule(const Command& command, std::uint32_t attach_type);

bool is_chained(uapi::bpf_link_type type);

// Sets the link's target, from the descriptor or the ifindex that its type takes.
void find_target(const Command& command, std::uint32_t given, UserLink& link);

// Where in its chain a program is to go.
struct Placement {
  std::uint32_t flags = 0;
  std::uint32_t relative = 0;  // A descriptor or an id, of a program or a link.
  std::uint64_t revision = 0;
  const UserProgram* replaced = nullptr;
};

// These two need links_mutex. What is given back was replaced, and is to be dropped without it.
Chain::Entry join_chain(const Command& command, Chain::Entry entry, const Placement& placement);
void prepare_to_replace(Tables& tables, const UserLink& link, const UserProgram& program);

// Detaches any link, whether or not it is in one.
void leave_chain(Tables& tables, UserLink& link);

}  // namespace skep::ukernel
