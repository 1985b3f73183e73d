// Links. One to a function of another program makes its program run there. Any other holds its
// program and its place as on Linux, for whoever lists the attachments and drives those hooks.

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "linux/syscall_history.h"
#include "ukernel/hooks/syscalls.h"
#include "ukernel/maps/code_maps.h"
#include "ukernel/syscalls/attachments.h"
#include "ukernel/syscalls/chains.h"
#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

using LinkRequest = uapi::link_create_attr;

// `place` is called under links_mutex, and may refuse it.
template <std::invocable<UserLink&> Place>
int open_link(const Command& command, UserLink made, Place place) {
  Tables& tables = command.tables();
  const std::shared_ptr<UserLink> link(new UserLink(std::move(made)), [&tables](UserLink* last) {
    leave_chain(tables, *last);
    tables.links.remove(last->id);
    delete last;
  });
  {
    const std::scoped_lock lock(tables.links_mutex);
    place(*link);
    link->id = tables.links.reserve();
    tables.links.publish(link->id, link);
  }
  return command.open({link});
}

int open_link(const Command& command, UserLink made) {
  return open_link(command, std::move(made), [](UserLink& /*link*/) {});
}

int link_to_tracepoint(const Command& command, std::shared_ptr<UserProgram> program,
                       std::string name, std::uint64_t cookie) {
  return open_link(command, {.type = uapi::BPF_LINK_TYPE_RAW_TRACEPOINT,
                             .cookie = cookie,
                             .tracepoint = std::move(name),
                             .program = std::move(program)});
}

// To whatever it was loaded for.
int link_tracer(const Command& command, const std::shared_ptr<UserProgram>& program,
                std::uint64_t cookie) {
  const ProgramKind& kind = program->program().kind;
  if (kind.attach_type == AttachType::kTraceRawTp)
    return link_to_tracepoint(command, program, kind.target, cookie);
  require(kind.attach_type != AttachType::kTraceIter, EINVAL);
  UserLink link{.type = uapi::BPF_LINK_TYPE_TRACING,
                .attach_type = static_cast<std::uint32_t>(kind.attach_type),
                .cookie = cookie,
                .program = program};
  if (program->target() != nullptr) {
    require(!program->was_linked, EINVAL);
    try {
      link.trampoline = program->attach({});
    } catch (const Error&) {
      return -EBUSY;
    }
    program->was_linked = true;
  }
  return open_link(command, std::move(link));
}

int link_struct_ops(const Command& command, std::shared_ptr<UserMap> map) {
  const auto* operations = dynamic_cast<const StructOpsMap*>(map.get());
  require(operations != nullptr && operations->awaits_link(), EINVAL);
  return open_link(command, {.type = uapi::BPF_LINK_TYPE_STRUCT_OPS,
                             .attach_type = uapi::BPF_STRUCT_OPS,
                             .map = std::move(map)});
}

bool is_tracer(ProgramType type) {
  return type == ProgramType::kTracing || type == ProgramType::kLsm || type == ProgramType::kExt;
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
int link_to_event(const Command& command, const LinkRequest& given, UserLink link) {
  require(given.flags == 0, EINVAL);
  link.type = uapi::BPF_LINK_TYPE_PERF_EVENT;
  link.cookie = given.perf_event.bpf_cookie;
  link.event = command.find<PerfEvent>(given.target_fd);
  require(link.event != nullptr, EBADF);
  const ProgramType hook = link.event->hook.type;
  require(link.program->program().kind.type ==
              (hook == ProgramType::kUnspec ? ProgramType::kPerfEvent : hook),
          EINVAL);
  return open_link(command, std::move(link), [&](const UserLink& made) {
    for (const std::shared_ptr<UserLink>& other : list_attachments(command.tables()))
      require(other->event != made.event, EEXIST);
  });
}

int link_iterator(const Command& command, const LinkRequest& given, UserLink link) {
  struct Walked {
    std::uint32_t first;  // A map's descriptor, the order of cgroups, or a thread's id.
    std::uint32_t second;
    std::uint64_t third;
  };
  require(given.target_fd == 0 && given.flags == 0, EINVAL);
  require((given.iter_info.iter_info == 0) == (given.iter_info.iter_info_len == 0), EINVAL);
  const auto walked =
      command.read_growing<Walked>(given.iter_info.iter_info, given.iter_info.iter_info_len);
  link.type = uapi::BPF_LINK_TYPE_ITER;
  link.tracepoint = link.program->program().kind.target;
  if (link.tracepoint == "bpf_map_elem" || link.tracepoint == "bpf_sk_storage_map" ||
      link.tracepoint == "sockmap") {
    require(walked.first != 0, EBADF);
    link.map = command.object<UserMap>(walked.first);
  }
  return open_link(command, std::move(link));
}

// Sets one field of each probe from the caller's array, if it gave one.
void read_probe_field(const Command& command, std::uint64_t array, UserLink& link,
                      std::uint64_t ProbePoint::* field) {
  if (array == 0) return;
  std::vector<std::uint64_t> values(link.probes.size());
  command.read_into(array,
                    {pointer_to(address_of(values.data())), values.size() * sizeof(std::uint64_t)});
  for (std::size_t i = 0; i < values.size(); ++i) link.probes[i].*field = values[i];
}

void make_probes(UserLink& link, std::uint32_t count, std::uint32_t flags) {
  constexpr std::uint32_t kMostProbes = 1 << 20;
  require(flags <= 1 && count != 0, EINVAL);
  require(count <= kMostProbes, E2BIG);
  link.flags = flags;
  link.probes.resize(count);
}

int link_kprobes(const Command& command, const LinkRequest& given, UserLink link) {
  constexpr std::size_t kLongestSymbol = 512;
  const uapi::link_create_attr_kprobe_multi& probes = given.kprobe_multi;
  require(given.flags == 0 && (probes.syms == 0) != (probes.addrs == 0), EINVAL);
  link.type = uapi::BPF_LINK_TYPE_KPROBE_MULTI;
  make_probes(link, probes.cnt, probes.flags);
  read_probe_field(command, probes.cookies, link, &ProbePoint::cookie);
  read_probe_field(command, probes.addrs | probes.syms, link, &ProbePoint::address);
  if (probes.syms != 0) {
    const std::unique_ptr<Target> target = command.target();
    for (ProbePoint& probe : link.probes) {
      probe.symbol = command.read_string(std::exchange(probe.address, 0), kLongestSymbol);
      require(probe.symbol.size() < kLongestSymbol, E2BIG);
      require(may_have_function(*target, probe.symbol), ESRCH);
    }
  }
  return open_link(command, std::move(link));
}

int link_uprobes(const Command& command, const LinkRequest& given, UserLink link) {
  const uapi::link_create_attr_uprobe_multi& probes = given.uprobe_multi;
  require(given.flags == 0 && probes.path != 0 && probes.offsets != 0 && probes.pid <= INT_MAX,
          EINVAL);
  link.type = uapi::BPF_LINK_TYPE_UPROBE_MULTI;
  make_probes(link, probes.cnt, probes.flags);
  require(probes.pid == 0 || has_process(static_cast<int>(probes.pid)), ESRCH);
  link.pid = probes.pid;
  link.tracepoint = command.read_string(probes.path, PATH_MAX);
  // Only the caller knows where a relative path, or one through /proc/self, leads.
  if (link.tracepoint.starts_with('/') && !link.tracepoint.starts_with("/proc/")) {
    struct stat status{};
    if (stat(link.tracepoint.c_str(), &status) != 0) return -errno;
    require(S_ISREG(status.st_mode), EBADF);
  }
  read_probe_field(command, probes.offsets, link, &ProbePoint::address);
  read_probe_field(command, probes.ref_ctr_offsets, link, &ProbePoint::semaphore_offset);
  read_probe_field(command, probes.cookies, link, &ProbePoint::cookie);
  return open_link(command, std::move(link));
}

int link_to_netfilter(const Command& command, const LinkRequest& given, UserLink link) {
  constexpr std::uint32_t kHooks = 5;
  constexpr std::int32_t kDefragmentingPriority = -400;
  const uapi::link_create_attr_netfilter& hook = given.netfilter;
  require(given.flags == 0, EINVAL);
  require(hook.pf == AF_INET || hook.pf == AF_INET6, EAFNOSUPPORT);
  require(hook.hooknum < kHooks, EPROTO);
  require(hook.flags <= 1, EOPNOTSUPP);
  require(hook.priority != INT_MIN && hook.priority != INT_MAX &&
              (hook.flags == 0 || hook.priority > kDefragmentingPriority),
          ERANGE);
  link.type = uapi::BPF_LINK_TYPE_NETFILTER;
  link.netfilter = hook;
  return open_link(command, std::move(link), [&](const UserLink& /*made*/) {
    for (const std::shared_ptr<UserLink>& other : list_attachments(command.tables())) {
      const uapi::link_create_attr_netfilter& taken = other->netfilter;
      require(
          taken.pf != hook.pf || taken.hooknum != hook.hooknum || taken.priority != hook.priority,
          EBUSY);
    }
  });
}

int link_into_chain(const Command& command, const LinkRequest& given, UserLink link) {
  find_target(command, given.target_fd, link);
  const Placement placement{.flags = given.flags,
                            .relative = given.tcx.relative_fd,
                            .revision = given.tcx.expected_revision};
  return open_link(command, std::move(link),
                   [&](UserLink& made) { join_chain(command, {&made}, placement); });
}

}  // namespace

// BTF omits the compiler's clones, such as "f.isra.0", and system calls' wrappers that are aliases.
bool may_have_function(Target& kernel, std::string_view name) {
  if (!kernel.has_types() || name.find('.') != std::string_view::npos) return true;
  const std::string_view wrapper =
      kernel.kernel().architecture() == Architecture::kX86 ? "__x64_sys_" : "__arm64_sys_";
  const auto is_wrapped = [&](const SyscallNumber& call) {
    return name.starts_with(wrapper) && name.substr(wrapper.size()) == call.name;
  };
  return std::ranges::any_of(list_syscalls(), is_wrapped) ||
         kernel.find(btf::Kind::kFunction, name);
}

bool has_process(int pid) { return getpgid(pid) >= 0; }

int commands::link_create(const Command& command) {
  const auto given = command.attributes<LinkRequest>();
  if (given.attach_type == uapi::BPF_STRUCT_OPS)
    return link_struct_ops(command, command.object<UserMap>(given.map_fd));
  const std::shared_ptr<UserProgram> program = command.object<UserProgram>(given.prog_fd);
  const ProgramKind& kind = program->program().kind;
  const auto wanted = static_cast<AttachType>(given.attach_type);
  UserLink link{.attach_type = given.attach_type, .program = program};
  if (is_tracer(kind.type) && wanted != AttachType::kLsmCgroup) {
    require(kind.type == ProgramType::kExt || wanted == kind.attach_type, EINVAL);
    if (wanted == AttachType::kTraceIter) return link_iterator(command, given, std::move(link));
    if (given.attach_type >= uapi::BPF_TRACE_FENTRY_MULTI) command.lack("a tracing_multi link");
    require((given.target_fd == 0) == (given.target_btf_id == 0), EINVAL);
    if (given.target_fd != 0) {
      require(kind.type == ProgramType::kExt, EINVAL);
      if (command.object<UserProgram>(given.target_fd).get() != program->target())
        command.lack("a replacement for a program that it was not loaded for");
    }
    return link_tracer(command, program, given.tracing.cookie);
  }
  const HookRule& rule = find_hook_rule(command, given.attach_type);
  require(has_link_type(command.kernel(), rule.link) && rule.takes(kind, wanted), EINVAL);
  link.type = rule.link;
  switch (rule.link) {
    case uapi::BPF_LINK_TYPE_PERF_EVENT: return link_to_event(command, given, std::move(link));
    case uapi::BPF_LINK_TYPE_KPROBE_MULTI: return link_kprobes(command, given, std::move(link));
    case uapi::BPF_LINK_TYPE_UPROBE_MULTI: return link_uprobes(command, given, std::move(link));
    case uapi::BPF_LINK_TYPE_NETFILTER: return link_to_netfilter(command, given, std::move(link));
    default: return link_into_chain(command, given, std::move(link));
  }
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

int commands::raw_tracepoint_open(const Command& command) {
  constexpr std::size_t kLongestName = 127;
  const auto given = command.attributes<uapi::raw_tracepoint_attr>();
  const std::shared_ptr<UserProgram> program = command.object<UserProgram>(given.prog_fd);
  const ProgramType type = program->program().kind.type;
  if (is_tracer(type)) {
    require(given.name == 0, EINVAL);
    return link_tracer(command, program, given.cookie);
  }
  require(type == ProgramType::kRawTracepoint || type == ProgramType::kRawTracepointWritable,
          EINVAL);
  std::string name = command.read_string(given.name, kLongestName);
  const std::unique_ptr<Target> target = command.target();
  require(!target->has_types() || target->find(btf::Kind::kTypedef, "btf_trace_" + name), ENOENT);
  return link_to_tracepoint(command, program, std::move(name), given.cookie);
}

int commands::link_update(const Command& command) {
  const auto given = command.attributes<uapi::link_update_attr>();
  require((given.flags & ~attach_flag::kReplace) == 0, EINVAL);
  const std::shared_ptr<UserLink> link = command.object<UserLink>(given.link_fd);
  if (link->type == uapi::BPF_LINK_TYPE_STRUCT_OPS) command.lack("updating a struct_ops link");
  std::shared_ptr<UserProgram> program = command.object<UserProgram>(given.new_prog_fd);
  require(given.flags != 0 || given.old_prog_fd == 0, EINVAL);
  const std::shared_ptr<UserProgram> expected =
      given.flags != 0 ? command.object<UserProgram>(given.old_prog_fd) : nullptr;
  require(link->type != uapi::BPF_LINK_TYPE_NETFILTER, EOPNOTSUPP);
  const bool is_iterator = link->type == uapi::BPF_LINK_TYPE_ITER;
  require(is_chained(link->type) || is_iterator, EINVAL);

  const std::scoped_lock lock(command.tables().links_mutex);
  require(!link->is_detached, ENOLINK);
  require(expected == nullptr || expected == link->program, EPERM);
  const ProgramKind& kind = program->program().kind;
  const ProgramKind& old_kind = link->program->program().kind;
  require(kind.type == old_kind.type, EINVAL);
  require(!is_iterator || kind.target == old_kind.target, EINVAL);
  require(link->type != uapi::BPF_LINK_TYPE_XDP || kind.attach_type == old_kind.attach_type,
          EINVAL);
  if (!is_iterator) prepare_to_replace(command.tables(), *link, *program);
  link->program.swap(program);
  return 0;
}

int commands::link_detach(const Command& command) {
  const std::shared_ptr<UserLink> link =
      command.object<UserLink>(command.attributes<uapi::link_detach_attr>().link_fd);
  require(is_chained(link->type) || link->type == uapi::BPF_LINK_TYPE_NETFILTER, EOPNOTSUPP);
  leave_chain(command.tables(), *link);
  return 0;
}

}  // namespace skep::ukernel
