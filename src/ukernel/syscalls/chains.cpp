// BPF_PROG_ATTACH, BPF_PROG_DETACH and BPF_PROG_QUERY, and the places of links beside what those
// attach. Linux has a list, and rules for joining it, in each subsystem. Here all are one kind of
// list, and only the rules differ.

#include "ukernel/syscalls/chains.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "linux/syscall_history.h"
#include "ukernel/network/socket_maps.h"
#include "ukernel/syscalls/attachments.h"

namespace skep::ukernel {
namespace {

using Entries = std::vector<Chain::Entry>;

constexpr std::size_t kLongestChain = 64;
constexpr std::uint32_t kOrderFlags =
    attach_flag::kBefore | attach_flag::kAfter | attach_flag::kId | attach_flag::kLink;

std::span<const HookRule> hook_rules() {
  using enum ProgramType;
  using namespace uapi;
  constexpr bpf_link_type kCgroup = BPF_LINK_TYPE_CGROUP;
  // clang-format off
  static const HookRule kRules[] = {  // NOLINT(*-avoid-c-arrays)
      {kCgroupSkb, kCgroup, {BPF_CGROUP_INET_INGRESS, BPF_CGROUP_INET_EGRESS}},
      {kCgroupSock, kCgroup,
       {BPF_CGROUP_INET_SOCK_CREATE, BPF_CGROUP_INET4_POST_BIND, BPF_CGROUP_INET6_POST_BIND}},
      {kCgroupSock, kCgroup, {BPF_CGROUP_INET_SOCK_RELEASE}},
      {kSockOps, kCgroup, {BPF_CGROUP_SOCK_OPS}},
      {kCgroupDevice, kCgroup, {BPF_CGROUP_DEVICE}},
      {kCgroupSockAddr, kCgroup,
       {BPF_CGROUP_INET4_BIND, BPF_CGROUP_INET6_BIND, BPF_CGROUP_INET4_CONNECT,
        BPF_CGROUP_INET6_CONNECT, BPF_CGROUP_UDP4_SENDMSG, BPF_CGROUP_UDP6_SENDMSG,
        BPF_CGROUP_UDP4_RECVMSG, BPF_CGROUP_UDP6_RECVMSG}},
      {kCgroupSockAddr, kCgroup,
       {BPF_CGROUP_INET4_GETPEERNAME, BPF_CGROUP_INET6_GETPEERNAME, BPF_CGROUP_INET4_GETSOCKNAME,
        BPF_CGROUP_INET6_GETSOCKNAME}},
      {kCgroupSockAddr, kCgroup,
       {BPF_CGROUP_UNIX_CONNECT, BPF_CGROUP_UNIX_SENDMSG, BPF_CGROUP_UNIX_RECVMSG,
        BPF_CGROUP_UNIX_GETPEERNAME, BPF_CGROUP_UNIX_GETSOCKNAME}},
      {kCgroupSysctl, kCgroup, {BPF_CGROUP_SYSCTL}},
      {kCgroupSockopt, kCgroup, {BPF_CGROUP_GETSOCKOPT, BPF_CGROUP_SETSOCKOPT}},
      {kLsm, kCgroup, {BPF_LSM_CGROUP}},
      {kSkSkb, BPF_LINK_TYPE_SOCKMAP,
       {BPF_SK_SKB_STREAM_PARSER, BPF_SK_SKB_STREAM_VERDICT}},
      {kSkSkb, BPF_LINK_TYPE_SOCKMAP, {BPF_SK_SKB_VERDICT}},
      {kSkMsg, BPF_LINK_TYPE_SOCKMAP, {BPF_SK_MSG_VERDICT}},
      {kFlowDissector, BPF_LINK_TYPE_NETNS, {BPF_FLOW_DISSECTOR}},
      {kSkLookup, BPF_LINK_TYPE_NETNS, {BPF_SK_LOOKUP}},
      {kXdp, BPF_LINK_TYPE_XDP, {BPF_XDP}},
      {kSchedCls, BPF_LINK_TYPE_TCX, {BPF_TCX_INGRESS, BPF_TCX_EGRESS}},
      {kSchedCls, BPF_LINK_TYPE_NETKIT, {BPF_NETKIT_PRIMARY, BPF_NETKIT_PEER}},
      {kNetfilter, BPF_LINK_TYPE_NETFILTER, {BPF_NETFILTER}},
      {kPerfEvent, BPF_LINK_TYPE_PERF_EVENT, {BPF_PERF_EVENT}},
      {kKprobe, BPF_LINK_TYPE_KPROBE_MULTI, {BPF_TRACE_KPROBE_MULTI}},
      {kKprobe, BPF_LINK_TYPE_KPROBE_MULTI, {BPF_TRACE_KPROBE_SESSION}},
      {kKprobe, BPF_LINK_TYPE_UPROBE_MULTI, {BPF_TRACE_UPROBE_MULTI}},
      {kKprobe, BPF_LINK_TYPE_UPROBE_MULTI, {BPF_TRACE_UPROBE_SESSION}}};
  // clang-format on
  return kRules;
}

// These keep the order that they are asked for, and have each program once.
bool is_device_chain(uapi::bpf_link_type type) {
  return type == uapi::BPF_LINK_TYPE_TCX || type == uapi::BPF_LINK_TYPE_NETKIT;
}

// There is one network namespace, whatever descriptor names it.
std::pair<std::uint32_t, std::uint64_t> place_of(const UserLink& link) {
  return {link.attach_type, link.type == uapi::BPF_LINK_TYPE_NETNS ? 0 : link.target};
}

Chain::Entry take_entry(Chain& chain, Entries::iterator position) {
  Chain::Entry taken = std::move(*position);
  chain.entries.erase(position);
  ++chain.revision;
  return taken;
}

// Rules and searches over one chain, under links_mutex.
class ChainEdit {
 public:
  ChainEdit(const Command& command, const UserLink& link, const Placement& placement)
      : command_(command),
        link_(link),
        placement_(placement),
        chain_(command.tables().chains[place_of(link)]),
        entries_(chain_.entries) {}

  Chain::Entry add(Chain::Entry entry) {
    const Spot spot = find_spot(entry.held == nullptr);
    ++chain_.revision;
    if (spot.replaces) return std::exchange(*spot.position, std::move(entry));
    entries_.insert(spot.position, std::move(entry));
    return {};
  }

  // The link says which program, if it has one.
  Chain::Entry remove() {
    auto position = find_program(link_.program.get());
    if (is_device_chain(link_.type)) {
      require((placement_.flags & ~kOrderFlags) == 0, EINVAL);
      require(!entries_.empty(), ENOENT);
      check_revision();
      if (placement_.flags != 0 || placement_.relative != 0 || link_.program == nullptr) {
        auto beside = find_ordered_position();
        const bool is_before = (placement_.flags & attach_flag::kBefore) != 0;
        if (is_before ? placement_.relative != 0
                      : beside == entries_.end() && placement_.relative == 0) {
          require(beside != entries_.begin(), ENOENT);
          --beside;
        }
        require(link_.program == nullptr || beside == position, ENOENT);
        position = beside;
      }
      require(position == entries_.end() || position->held != nullptr, EBUSY);
    } else if (link_.type == uapi::BPF_LINK_TYPE_CGROUP) {
      check_revision();
      if (chain_.flags != attach_flag::kAllowMulti) position = entries_.begin();
      require(chain_.flags != attach_flag::kAllowMulti || link_.program != nullptr, EINVAL);
    } else {
      const bool is_linked = !entries_.empty() && entries_.front().held == nullptr;
      require(!is_linked, link_.type == uapi::BPF_LINK_TYPE_NETNS ? EINVAL : EBUSY);
    }
    require(position != entries_.end() && position->held != nullptr, ENOENT);
    return take_entry(chain_, position);
  }

 private:
  struct Spot {
    Entries::iterator position;
    bool replaces = false;
  };

  Spot find_spot(bool is_link) {
    switch (link_.type) {
      case uapi::BPF_LINK_TYPE_CGROUP: return in_cgroup(is_link);
      case uapi::BPF_LINK_TYPE_NETNS: return in_namespace(is_link);
      case uapi::BPF_LINK_TYPE_SOCKMAP: return in_socket_map();
      case uapi::BPF_LINK_TYPE_XDP: return at_driver();
      default: return on_device(is_link);
    }
  }

  Entries::iterator find_program(const UserProgram* program, bool skips_links = false) {
    return std::ranges::find_if(entries_, [&](const Chain::Entry& each) {
      return each.link->program.get() == program && (!skips_links || each.held != nullptr);
    });
  }

  void check_revision() const {
    require(placement_.revision == 0 || placement_.revision == chain_.revision, ESTALE);
  }

  // By BPF_F_BEFORE or BPF_F_AFTER: next to the relative, or without one at either end.
  Entries::iterator find_ordered_position() {
    const auto has = [&](std::uint32_t flag) { return (placement_.flags & flag) != 0; };
    const bool is_before = has(attach_flag::kBefore);
    std::uint32_t id = placement_.relative;
    if (id == 0 && !has(attach_flag::kId | attach_flag::kLink)) {
      require(!is_before || !has(attach_flag::kAfter) || entries_.empty(), ERANGE);
      return is_before ? entries_.begin() : entries_.end();
    }
    const bool is_link = has(attach_flag::kLink);
    if (!has(attach_flag::kId))
      id = is_link ? command_.object<UserLink>(id)->id : command_.object<UserProgram>(id)->id();
    require(is_before != has(attach_flag::kAfter), EINVAL);
    const auto relative = std::ranges::find(entries_, id, [&](const Chain::Entry& each) {
      return is_link ? each.link->id : each.link->program->id();
    });
    require(id != 0 && relative != entries_.end(), ENOENT);
    return is_before ? relative : relative + 1;
  }

  Spot on_device(bool is_link) {
    require((placement_.flags & ~(kOrderFlags | attach_flag::kReplace)) == 0, EINVAL);
    check_revision();
    require(find_program(link_.program.get()) == entries_.end(), EEXIST);
    if ((placement_.flags & attach_flag::kReplace) != 0) {
      require(!is_link, EINVAL);
      const auto replaced = find_program(placement_.replaced);
      require(replaced != entries_.end(), ENOENT);
      require(replaced->held != nullptr, EBUSY);
      return {replaced, true};
    }
    require(entries_.size() < kLongestChain - 1, ERANGE);
    return {find_ordered_position()};
  }

  Spot in_cgroup(bool is_link) {
    using namespace attach_flag;
    constexpr std::uint32_t kModes = kAllowOverride | kAllowMulti;
    const std::uint32_t known =
        known_cgroup_flags(command_.kernel()) & ~(is_link ? kModes | kReplace : 0);
    const std::uint32_t mode = is_link ? kAllowMulti : placement_.flags & kModes;
    const bool replaces = (placement_.flags & kReplace) != 0;
    require((placement_.flags & ~known) == 0 && mode != kModes, EINVAL);
    require(!replaces || (mode == kAllowMulti && (placement_.flags & kOrderFlags) == 0), EINVAL);
    check_revision();
    require(entries_.empty() || chain_.flags == mode, EPERM);
    require(entries_.size() < kLongestChain, E2BIG);
    chain_.flags = mode;
    if (mode != kAllowMulti) return {entries_.begin(), !entries_.empty()};
    require(is_link || link_.program.get() == placement_.replaced ||
                find_program(link_.program.get(), true) == entries_.end(),
            EINVAL);
    if (!replaces) return {find_ordered_position()};
    const auto replaced = find_program(placement_.replaced, true);
    require(replaced != entries_.end(), ENOENT);
    return {replaced, true};
  }

  Spot in_namespace(bool is_link) {
    const bool is_lookup = link_.attach_type == uapi::BPF_SK_LOOKUP;
    require(placement_.flags == 0 && (is_link || !is_lookup), EINVAL);
    if (entries_.empty()) return {entries_.end()};
    require((entries_.front().held == nullptr) == is_link, EEXIST);
    require(!is_link || (is_lookup && entries_.size() < kLongestChain), E2BIG);
    require(is_link || entries_.front().link->program != link_.program, EINVAL);
    return {is_link ? entries_.end() : entries_.begin(), !is_link};
  }

  // Its two kinds of verdict on buffers exclude each other.
  Spot in_socket_map() {
    require(placement_.flags == 0, EINVAL);
    const auto is_taken = [&](std::uint32_t type) {
      return !command_.tables().chains[{type, link_.target}].entries.empty();
    };
    require(
        link_.attach_type != uapi::BPF_SK_SKB_VERDICT || !is_taken(uapi::BPF_SK_SKB_STREAM_VERDICT),
        EBUSY);
    require(
        link_.attach_type != uapi::BPF_SK_SKB_STREAM_VERDICT || !is_taken(uapi::BPF_SK_SKB_VERDICT),
        EBUSY);
    require(entries_.empty() || entries_.front().held != nullptr, EBUSY);
    return {entries_.begin(), !entries_.empty()};
  }

  Spot at_driver() {
    constexpr std::uint32_t kGeneric = 2;
    constexpr std::uint32_t kNative = 4;
    require(placement_.flags == 0 || placement_.flags == kGeneric || placement_.flags == kNative,
            EINVAL);
    require(entries_.empty(), EBUSY);
    return {entries_.end()};
  }

  const Command& command_;
  const UserLink& link_;
  const Placement& placement_;
  Chain& chain_;
  Entries& entries_;
};

// Empties the chains that `is_chosen` picks, but for their links.
template <std::predicate<const UserLink&> Choose>
void drop_attached(Tables& tables, Choose is_chosen) {
  std::vector<std::shared_ptr<UserLink>> dropped;
  const std::scoped_lock lock(tables.links_mutex);
  for (auto& [place, chain] : tables.chains) {
    std::erase_if(chain.entries, [&](const Chain::Entry& each) {
      return each.held != nullptr && is_chosen(*dropped.emplace_back(each.held));
    });
  }
}

// The start of the three commands. XDP has only links.
UserLink name_hook(const Command& command, std::uint32_t attach_type) {
  if (attach_type == uapi::BPF_LIRC_MODE2) command.lack("attaching to an infrared receiver");
  const HookRule& rule = find_hook_rule(command, attach_type);
  require(is_chained(rule.link) && rule.link != uapi::BPF_LINK_TYPE_XDP, EINVAL);
  return {.type = rule.link, .attach_type = attach_type};
}

// Without a link, a program goes to the caller's own network namespace.
void find_attach_target(const Command& command, std::uint32_t given, UserLink& link) {
  if (link.type == uapi::BPF_LINK_TYPE_NETNS) return require(given == 0, EINVAL);
  find_target(command, given, link);
}

}  // namespace

bool HookRule::takes(const ProgramKind& kind, AttachType wanted) const {
  using enum ProgramType;
  if (wanted == AttachType::kPerfEvent) {
    const auto loaded_for = static_cast<std::uint32_t>(kind.attach_type);
    return kind.type == kPerfEvent || kind.type == kTracepoint ||
           (kind.type == kKprobe && (loaded_for == 0 || kind.attach_type == wanted));
  }
  if (kind.type != program) return false;
  switch (program) {
    case kXdp:
      return kind.attach_type != AttachType::kXdpDevmap &&
             kind.attach_type != AttachType::kXdpCpumap;
    case kCgroupSock:
      return kind.attach_type == wanted ||
             (kind.attach_type == AttachType{} && wanted == AttachType::kCgroupInetSockCreate);
    case kCgroupSockAddr:
    case kCgroupSockopt:
    case kSkLookup:
    case kLsm:
    case kKprobe: return kind.attach_type == wanted;
    default: return true;
  }
}

const HookRule& find_hook_rule(const Command& command, std::uint32_t attach_type) {
  for (const HookRule& rule : hook_rules()) {
    if (std::ranges::count(rule.attach_types, attach_type) != 0 &&
        attach_type < count_attach_types(command.kernel()))
      return rule;
  }
  throw Errno{EINVAL};
}

bool is_chained(uapi::bpf_link_type type) {
  return is_device_chain(type) || type == uapi::BPF_LINK_TYPE_XDP ||
         type == uapi::BPF_LINK_TYPE_CGROUP || type == uapi::BPF_LINK_TYPE_NETNS ||
         type == uapi::BPF_LINK_TYPE_SOCKMAP;
}

void find_target(const Command& command, std::uint32_t given, UserLink& link) {
  Process& process = command.process();
  if (link.type == uapi::BPF_LINK_TYPE_SOCKMAP) {
    link.map = command.object<UserMap>(given);
    const MapType type = link.map->spec().type;
    require(type == MapType::kSockmap || type == MapType::kSockhash, EOPNOTSUPP);
    link.target = link.map->id();
  } else if (link.type == uapi::BPF_LINK_TYPE_CGROUP || link.type == uapi::BPF_LINK_TYPE_NETNS) {
    struct stat status{};
    require(stat(process.path_of(given).c_str(), &status) == 0 || process.has(given), EBADF);
    link.target = status.st_ino;
  } else {
    // Another process knows of devices that we do not. Our own has only the loopback.
    require(given != 0 && given <= (process.is_ours() ? 1 : INT_MAX),
            link.type == uapi::BPF_LINK_TYPE_XDP ? EINVAL : ENODEV);
    link.target = link.ifindex = given;
  }
}

Chain::Entry join_chain(const Command& command, Chain::Entry entry, const Placement& placement) {
  const UserLink& link = *entry.link;
  return ChainEdit(command, link, placement).add(std::move(entry));
}

void prepare_to_replace(Tables& tables, const UserLink& link, const UserProgram& program) {
  if (link.program.get() == &program) return;
  Chain& chain = tables.chains[place_of(link)];
  for (const Chain::Entry& each : chain.entries)
    require(!is_device_chain(link.type) || each.link->program.get() != &program, EEXIST);
  ++chain.revision;
}

void leave_chain(Tables& tables, UserLink& link) {
  const std::scoped_lock lock(tables.links_mutex);
  link.is_detached = true;
  link.ifindex = 0;
  const auto found = tables.chains.find(place_of(link));
  if (found == tables.chains.end()) return;
  Chain& chain = found->second;
  const auto position = std::ranges::find(chain.entries, &link, &Chain::Entry::link);
  if (position != chain.entries.end()) take_entry(chain, position);
}

std::vector<std::shared_ptr<UserLink>> list_attachments(Tables& tables) {
  std::vector<std::shared_ptr<UserLink>> all;
  const std::scoped_lock lock(tables.links_mutex);
  for (const auto& [place, chain] : tables.chains) {
    for (const Chain::Entry& each : chain.entries)
      all.push_back(each.held != nullptr ? each.held : tables.links.find(each.link->id));
  }
  for (auto id = tables.links.id_after(0); id; id = tables.links.id_after(*id)) {
    std::shared_ptr<UserLink> link = tables.links.find(*id);
    if (link != nullptr && !link->is_detached && !is_chained(link->type))
      all.push_back(std::move(link));
  }
  std::erase(all, nullptr);
  return all;
}

void detach_all(Tables& tables) {
  drop_attached(tables, [](const UserLink& /*link*/) { return true; });
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
int commands::prog_attach(const Command& command) {
  const auto given = command.attributes<uapi::prog_attach_attr>();
  Tables& tables = command.tables();
  const auto link = std::make_shared<UserLink>(name_hook(command, given.attach_type));
  link->program = command.object<UserProgram>(given.attach_bpf_fd);
  require(find_hook_rule(command, given.attach_type)
              .takes(link->program->program().kind, static_cast<AttachType>(given.attach_type)),
          EINVAL);
  find_attach_target(command, given.target_fd, *link);
  const std::shared_ptr<UserProgram> replaced =
      (given.attach_flags & attach_flag::kReplace) != 0
          ? command.object<UserProgram>(given.replace_bpf_fd)
          : nullptr;
  // A map holds what is attached to it, and not the other way round.
  const std::shared_ptr<UserMap> map = std::move(link->map);
  Chain::Entry old{};
  const std::scoped_lock lock(tables.links_mutex);
  old =
      join_chain(command, {link.get(), link},
                 {given.attach_flags, given.relative_fd, given.expected_revision, replaced.get()});
  if (map != nullptr) {
    static_cast<SocketMap&>(*map).detach_programs = [&tables, id = map->id()] {
      drop_attached(tables, [&](const UserLink& each) {
        return each.type == uapi::BPF_LINK_TYPE_SOCKMAP && each.target == id;
      });
    };
  }
  return 0;
}

int commands::prog_detach(const Command& command) {
  const auto given = command.attributes<uapi::prog_attach_attr>();
  UserLink wanted = name_hook(command, given.attach_type);
  const bool is_ordered = is_device_chain(wanted.type);
  require(is_ordered || (given.attach_flags == 0 && given.relative_fd == 0), EINVAL);
  find_attach_target(command, given.target_fd, wanted);
  const bool needs_program =
      is_ordered ? given.attach_bpf_fd != 0 : wanted.type != uapi::BPF_LINK_TYPE_CGROUP;
  wanted.program = needs_program ? command.object<UserProgram>(given.attach_bpf_fd)
                                 : command.find<UserProgram>(given.attach_bpf_fd);
  require(!needs_program || wanted.program->program().kind.type ==
                                find_hook_rule(command, given.attach_type).program,
          EINVAL);
  const Placement placement{given.attach_flags, given.relative_fd, given.expected_revision};
  Chain::Entry old{};
  const std::scoped_lock lock(command.tables().links_mutex);
  old = ChainEdit(command, wanted, placement).remove();
  return 0;
}

int commands::prog_query(const Command& command) {
  using Query = uapi::query_attr;
  const auto given = command.attributes<Query>();
  UserLink wanted = name_hook(command, given.attach_type);
  const bool is_cgroup = wanted.type == uapi::BPF_LINK_TYPE_CGROUP;
  const bool is_ordered = is_device_chain(wanted.type);
  require(given.query_flags <= (is_cgroup ? 1 : 0), EINVAL);  // BPF_F_QUERY_EFFECTIVE
  find_target(command, given.target_fd, wanted);

  const std::scoped_lock lock(command.tables().links_mutex);
  const Chain& chain = command.tables().chains[place_of(wanted)];
  const std::size_t count = chain.entries.size();
  const std::uint32_t flags = count == 0 || given.query_flags != 0 ? 0 : chain.flags;
  command.reply(&Query::attach_flags, flags);
  command.reply(&Query::count, count);
  if (is_ordered || (is_cgroup && (known_cgroup_flags(command.kernel()) & kOrderFlags) != 0))
    command.reply(&Query::revision, chain.revision);
  if (given.count == 0 || given.prog_ids == 0) return 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(count, given.count); ++i) {
    const auto give = [&](std::uint64_t array, std::uint32_t value) {
      if (array != 0) command.write(array + (i * sizeof value), bytes_of(value));
    };
    give(given.prog_ids, chain.entries[i].link->program->id());
    give(given.prog_attach_flags, flags);
    if (!is_ordered) continue;
    give(given.link_ids, chain.entries[i].link->id);
    give(given.link_attach_flags, 0);
  }
  return count > given.count ? -ENOSPC : 0;
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

}  // namespace skep::ukernel
