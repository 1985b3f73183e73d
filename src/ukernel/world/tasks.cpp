#include "ukernel/world/tasks.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "ukernel/world/files.h"
#include "ukernel/world/values.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kDefaultPid = 1234;
constexpr std::uint32_t kDefaultUser = 1000;
constexpr std::size_t kCommBytes = 15;

// The inode numbers that a host's own namespaces usually have.
constexpr auto kNamespaces = std::to_array<std::pair<std::string_view, std::uint64_t>>({
    {"nsproxy.ipc_ns.ns.inum", 0xefff'ffff},
    {"nsproxy.uts_ns.ns.inum", 0xefff'fffe},
    {"cred.user_ns.ns.inum", 0xefff'fffd},
    {"nsproxy.pid_ns_for_children.ns.inum", kPidNamespace},
    {"nsproxy.cgroup_ns.ns.inum", 0xefff'fffb},
    {"nsproxy.time_ns.ns.inum", 0xefff'fffa},
    {"nsproxy.net_ns.ns.inum", 0xf000'0000},
    {"nsproxy.mnt_ns.ns.inum", 0xf000'0001},
});

std::uint32_t id_in(const Json& value) {
  return with_context(value.name, [&] { return parse_32_bits(value.text); });
}

}  // namespace

Cgroup* Cgroup::ancestor(std::int32_t at_level) {
  Cgroup* found = this;
  while (found != nullptr && found->level != at_level) found = found->parent;
  return found;
}

Tasks::Tasks(World& world) : world_(world) {
  cgroups_["/"] = {.path = "/", .id = 1};
  Task& init = add(1, "init", &add(0, "swapper/0", nullptr));
  if (world.is_simulated) current_ = &add(kDefaultPid, "test", &init);
}

Task& Tasks::add(std::uint32_t pid, std::string_view comm, Task* parent) {
  const std::uint32_t user = pid <= 1 ? 0 : kDefaultUser;
  Task& task = tasks_[pid] = {pid, pid, user, user, std::string(comm), parent, &cgroups_.at("/")};
  if (parent == nullptr) task.parent = &task;
  return task;
}

Task& Tasks::current() {
  if (current_ != nullptr) return *current_;
  const auto pid = static_cast<std::uint32_t>(gettid());
  Task& own = tasks_.contains(pid) ? tasks_.at(pid) : add(pid, "", find(1));
  std::array<char, kCommBytes + 1> comm{};
  prctl(PR_GET_NAME, comm.data());
  const auto identity = std::tuple(static_cast<std::uint32_t>(getpid()), getuid(), getgid(),
                                   std::string(comm.data()));
  if (auto known = std::tie(own.tgid, own.uid, own.gid, own.comm); known != identity) {
    known = identity;
    write_identity(own);
  }
  return own;
}

void Tasks::make_current(Task& task) {
  current_ = &task;
  world_.has_chosen_task = true;
}

Task* Tasks::find(std::uint32_t pid) {
  const auto found = tasks_.find(pid);
  return found == tasks_.end() ? nullptr : &found->second;
}

Task* Tasks::find_at(std::uint64_t address) {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : found->second;
}

Task& Tasks::describe(const Json& value, Task* base) {
  if (value.text == "@current") return current();
  if (value.kind != Json::Kind::kObject)
    fail("expected a task, such as {{\"pid\": 7}} or \"@current\", found {}", value.describe());
  const Json* tgid = value.find("tgid");
  const Json* pid = value.find("pid") != nullptr ? value.find("pid") : tgid;
  Task* task = pid == nullptr ? base : find(id_in(*pid));
  // The first two are everyone's ancestors, which a test that names no pid does not mean to change.
  if (task == nullptr || (pid == nullptr && task->pid <= 1 && task != current_)) {
    task = &add(pid == nullptr ? tasks_.rbegin()->first + 1 : id_in(*pid), "test", find(1));
  }
  Json rest{.kind = Json::Kind::kObject};
  for (const Json& item : value.items) {
    if (item.name == "tgid") {
      task->tgid = id_in(item);
    } else if (item.name == "uid" || item.name == "gid") {
      (item.name == "uid" ? task->uid : task->gid) = id_in(item);
    } else if (item.name == "comm") {
      task->comm = item.text.substr(0, kCommBytes);
    } else if (item.name == "cgroup") {
      task->cgroup = &cgroup(item.text);
    } else if (item.name == "real_parent" || item.name == "parent") {
      task->parent =
          &with_context(item.name, [&]() -> Task& { return describe(item, task->parent); });
    } else if (item.name != "pid" && item.name != "@type") {
      rest.items.push_back(item);
    }
  }
  write_identity(*task);
  if (rest.items.empty()) return *task;
  const KernelObject object = object_of(*task);
  if (!object.type()) fail(Remedy::kGiveBtf, "\"{}\" needs a kernel's types", rest.items[0].name);
  fill(world_, object, rest);
  if (object.find("cred.uid")) task->uid = object.find("cred.uid").get();
  if (object.find("cred.gid")) task->gid = object.find("cred.gid").get();
  return *task;
}

void Tasks::write_identity(Task& task) {
  if (find(task.tgid) == nullptr) {
    Task& leader = add(task.tgid, task.comm, task.parent);
    std::tie(leader.uid, leader.gid, leader.cgroup) = std::tie(task.uid, task.gid, task.cgroup);
  }
  if (task.address == 0) return;
  const KernelObject object = object_of(task);
  object["pid"].set(task.pid);
  object["tgid"].set(task.tgid);
  object["comm"].set_text(task.comm);
  object["thread_pid.numbers.0.nr"].set(task.pid);
  // Unless a test has made them differ, all of a task's user ids are one, as are its group ids.
  const KernelObject cred = object["cred"];
  const bool is_new_user = cred["uid"].get() != task.uid;
  const bool is_new_group = cred["gid"].get() != task.gid;
  for (const std::string kind : {"", "e", "s", "fs"}) {
    if (is_new_user) cred[kind + "uid"].set(task.uid);
    if (is_new_group) cred[kind + "gid"].set(task.gid);
  }
  if (is_new_user || task.uid == 0) {
    constexpr std::uint64_t kAllCapabilities = low_bits(41);
    for (const char* set : {"cap_effective", "cap_permitted"})
      cred[set].set(task.uid == 0 ? kAllCapabilities : 0);
  }
  for (const char* member : {"real_parent", "parent"})
    object[member].set(object_of(*task.parent).address());
  object["group_leader"].set(object_of(tasks_.at(task.tgid)).address());
  const std::uint64_t group = object_of(*task.cgroup).address();
  object["cgroups.dfl_cgrp"].set(group);
  for (int i = 0; object["cgroups.subsys"].find(std::to_string(i)).address() != 0 &&
                  i * std::size_t{8} < object["cgroups.subsys"].bytes().size();
       ++i)
    object["cgroups.subsys"][std::to_string(i)].set(group);
}

KernelObject Tasks::object_of(Task& task) {
  if (task.address != 0) return world_.objects.view(task.address, "task_struct");
  constexpr std::uint64_t kNormalPriority = 120;
  constexpr std::uint64_t kKernelThread = 0x20'0000;
  const KernelObject object = world_.objects.make("task_struct");
  by_address_[task.address = object.address()] = &task;
  for (const auto& [path, inode] : kNamespaces) object[path].set(inode);
  object["real_cred"].set(object["cred"].get());
  object["thread_pid.numbers.0.ns"].set(object["nsproxy.pid_ns_for_children"].get());
  for (const char* member : {"prio", "static_prio", "normal_prio"})
    object[member].set(kNormalPriority);
  for (const char* member : {"start_time", "start_boottime"})
    object[member].set(task.pid <= 1 ? 0 : world_.now_ns());
  object["loginuid"].set(kNever);
  object["sessionid"].set(kNever);
  object["nr_cpus_allowed"].set(possible_cpus());
  object["cpus_mask"].set(low_bits(possible_cpus()));
  object["cpus_ptr"].set(object["cpus_mask"].address());
  object["signal.nr_threads"].set(1);
  object["files.fdt"].set(object["files.fdtab"].address());
  object["files.fdtab.fd"].set(object["files.fd_array"].address());
  object["files.fdtab.max_fds"].set(object["files.fd_array"].bytes().size() / 8);
  for (const char* member : {"fs.root", "fs.pwd"}) world_.part<Files>().spell(object[member], "/");
  if (task.pid == 0) {
    object["flags"].set(kKernelThread);
  } else {
    object["active_mm"].set(object["mm"].target(true).address());
  }
  write_identity(task);
  return object;
}

KernelObject Tasks::registers_of(Task& task) {
  if (task.registers == 0) task.registers = world_.objects.make("pt_regs").address();
  return world_.objects.view(task.registers, "pt_regs");
}

Cgroup& Tasks::cgroup(std::string_view path) {
  constexpr std::int32_t kDeepest = 64;
  Cgroup* found = &cgroups_.at("/");
  std::string prefix;
  for (const std::string_view name : split(path, '/')) {
    if (name.empty()) continue;
    if (found->level == kDeepest) fail("cgroups nest at most {} deep", kDeepest);
    (prefix += '/') += name;
    std::uint64_t id = 1000 + cgroups_.size();
    while (!cgroups_.contains(prefix) && find_cgroup(id) != nullptr) ++id;
    found =
        &cgroups_.try_emplace(prefix, Cgroup{prefix, id, found, found->level + 1}).first->second;
  }
  return *found;
}

void Tasks::set_id(Cgroup& group, std::uint64_t id) {
  if (const Cgroup* other = find_cgroup(id); other != nullptr && other != &group)
    fail("cgroup {} has the id {} already", other->path, id);
  group.id = id;
  if (group.address != 0) object_of(group)["kn.id"].set(id);
}

Cgroup* Tasks::find_cgroup(std::uint64_t id) {
  for (auto& [path, group] : cgroups_) {
    if (group.id == id) return &group;
  }
  return nullptr;
}

Cgroup* Tasks::find_cgroup_at(std::uint64_t address) {
  for (auto& [path, group] : cgroups_) {
    if (group.address == address && address != 0) return &group;
  }
  return nullptr;
}

// A cgroup starts with its own cgroup_subsys_state, which here serves for every controller too.
KernelObject Tasks::object_of(Cgroup& group) {
  if (group.address != 0) return world_.objects.view(group.address, "cgroup");
  const KernelObject object = world_.objects.make("cgroup");
  group.address = object.address();
  object["self.cgroup"].set(group.address);
  object["level"].set(group.level);
  object["kn.id"].set(group.id);
  object["kn.name"].set_text(file_name(group.path));
  const KernelObject parent = group.parent == nullptr ? KernelObject() : object_of(*group.parent);
  object["root"].set(parent ? parent["root"].get() : object["root"].target(true).address());
  object["self.parent"].set(parent.address());
  for (const char* member : {"kn.parent", "kn.__parent"}) object[member].set(parent["kn"].get());
  for (Cgroup* above = &group; above != nullptr; above = above->parent) {
    object[fmt::format("ancestors.{}", above->level)].set(above->address);
    object[fmt::format("ancestor_ids.{}", above->level)].set(above->id);
  }
  return object;
}

}  // namespace skep::ukernel
