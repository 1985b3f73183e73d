// Links. One to a function of another program makes its program run there. One to a device, or to
// a tracepoint or a function of the kernel's, holds its program and its place as on Linux, but
// nothing passes through those.

#include <utility>

#include "ukernel/maps/code_maps.h"
#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kOnlyDevice = 1;  // The loopback.

// The caller holds links_mutex. A device has one XDP program, and any tcx program once each way.
bool is_place_taken(const Tables& tables, const UserLink& wanted, const UserProgram& program) {
  for (auto id = tables.links.id_after(0); id; id = tables.links.id_after(*id)) {
    const std::shared_ptr<UserLink> other = tables.links.find(*id);
    if (other != nullptr && other.get() != &wanted && other->ifindex == wanted.ifindex &&
        other->attach_type == wanted.attach_type &&
        (wanted.type == uapi::BPF_LINK_TYPE_XDP || other->program.get() == &program)) {
      return true;
    }
  }
  return false;
}

int open_link(const Command& command, UserLink made) {
  Tables& tables = command.tables();
  std::unique_lock lock(tables.links_mutex);
  if (made.ifindex != 0 && is_place_taken(tables, made, *made.program))
    return made.type == uapi::BPF_LINK_TYPE_XDP ? -EBUSY : -EEXIST;
  made.id = tables.links.reserve();
  const std::shared_ptr<UserLink> link(new UserLink(std::move(made)), [&tables](UserLink* last) {
    tables.links.remove(last->id);
    delete last;
  });
  tables.links.publish(link->id, link);
  lock.unlock();
  return command.open({link});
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

}  // namespace

int commands::link_create(const Command& command) {
  const auto given = command.attributes<uapi::link_create_attr>();
  if (given.attach_type == uapi::BPF_STRUCT_OPS)
    return link_struct_ops(command, command.object<UserMap>(given.map_fd));
  const std::shared_ptr<UserProgram> program = command.object<UserProgram>(given.prog_fd);
  const ProgramKind& kind = program->program().kind;
  const auto wanted = static_cast<AttachType>(given.attach_type);
  if (is_tracer(kind.type)) {
    require(kind.type == ProgramType::kExt || wanted == kind.attach_type, EINVAL);
    require((given.target_fd == 0) == (given.target_btf_id == 0), EINVAL);
    if (given.target_fd != 0) {
      require(kind.type == ProgramType::kExt, EINVAL);
      require(command.object<UserProgram>(given.target_fd).get() == program->target(), EINVAL);
    }
    return link_tracer(command, program, given.tracing.cookie);
  }
  UserLink link{
      .attach_type = given.attach_type, .program = program, .ifindex = given.target_ifindex};
  if (kind.type == ProgramType::kXdp) {
    require(wanted == AttachType::kXdp && link.ifindex == kOnlyDevice, EINVAL);
    require(
        kind.attach_type != AttachType::kXdpDevmap && kind.attach_type != AttachType::kXdpCpumap,
        EINVAL);
    link.type = uapi::BPF_LINK_TYPE_XDP;
  } else {
    require(kind.type == ProgramType::kSchedCls &&
                (wanted == AttachType::kTcxIngress || wanted == AttachType::kTcxEgress),
            EINVAL);
    require(link.ifindex == kOnlyDevice, ENODEV);
    link.type = uapi::BPF_LINK_TYPE_TCX;
  }
  return open_link(command, std::move(link));
}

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
  constexpr std::uint32_t kReplace = 4;  // BPF_F_REPLACE
  const auto given = command.attributes<uapi::link_update_attr>();
  require((given.flags & ~kReplace) == 0, EINVAL);
  const std::shared_ptr<UserLink> link = command.object<UserLink>(given.link_fd);
  std::shared_ptr<UserProgram> program = command.object<UserProgram>(given.new_prog_fd);
  require(given.flags == kReplace || given.old_prog_fd == 0, EINVAL);
  const std::shared_ptr<UserProgram> expected =
      given.flags == kReplace ? command.object<UserProgram>(given.old_prog_fd) : nullptr;
  const bool is_xdp = link->type == uapi::BPF_LINK_TYPE_XDP;
  require(is_xdp || link->type == uapi::BPF_LINK_TYPE_TCX, EINVAL);

  const std::scoped_lock lock(command.tables().links_mutex);
  require(link->ifindex != 0, ENOLINK);
  require(expected == nullptr || expected == link->program, EPERM);
  const ProgramKind& kind = program->program().kind;
  const ProgramKind& old_kind = link->program->program().kind;
  require(kind.type == old_kind.type && (!is_xdp || kind.attach_type == old_kind.attach_type),
          EINVAL);
  require(!is_place_taken(command.tables(), *link, *program), EEXIST);
  link->program.swap(program);
  return 0;
}

int commands::link_detach(const Command& command) {
  const std::shared_ptr<UserLink> link =
      command.object<UserLink>(command.attributes<uapi::link_detach_attr>().link_fd);
  require(link->type == uapi::BPF_LINK_TYPE_XDP || link->type == uapi::BPF_LINK_TYPE_TCX,
          EOPNOTSUPP);
  const std::scoped_lock lock(command.tables().links_mutex);
  link->ifindex = 0;
  return 0;
}

}  // namespace skep::ukernel
