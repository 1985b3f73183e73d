// Helpers and kfuncs about tasks and cgroups.

#include "ukernel/world/tasks.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "ukernel/effects.h"
#include "ukernel/helpers/define.h"
#include "ukernel/maps/object_maps.h"

namespace skep::ukernel {
namespace {

Tasks& tasks_of(Thread& thread) { return thread.world().part<Tasks>(); }

[[gnu::noinline]] std::uint64_t join_ids(Thread& thread, std::uint32_t Task::* high,
                                         std::uint32_t Task::* low) {
  const std::scoped_lock lock(thread.world().mutex);
  const Task& task = tasks_of(thread).current();
  return std::uint64_t{task.*high} << 32 | task.*low;
}

[[gnu::noinline]] HostAnswers::Name chosen_name(Thread& thread) {
  const std::scoped_lock lock(thread.world().mutex);
  HostAnswers::Name name{};
  std::ranges::copy(tasks_of(thread).current().comm, name.begin());
  return name;
}

// Outside a simulation the task is the thread that runs the program, as in the kernel's test run.
// These three then ask for only what they need, and take no lock.
std::uint64_t task_ids(Thread& thread) {
  return thread.world().has_chosen_task ? join_ids(thread, &Task::tgid, &Task::pid)
                                        : thread.host.task_ids();
}

std::uint64_t user_ids(Thread& thread) {
  return thread.world().has_chosen_task ? join_ids(thread, &Task::gid, &Task::uid)
                                        : thread.host.user_ids();
}

[[gnu::flatten]] std::int64_t task_name(Thread& thread, Output name, std::uint32_t bytes) {
  const HostAnswers::Name own =
      thread.world().has_chosen_task ? chosen_name(thread) : thread.host.name();
  if (bytes == own.size()) {
    write_unaligned(name.bytes, own);
    name.bytes[bytes - 1] = 0;
  } else if (bytes != 0) {
    std::fill_n(name.bytes, bytes, 0);
    std::memcpy(name.bytes, own.data(), std::min<std::size_t>(bytes - 1, own.size()));
  }
  return 0;
}

KernelPointer pointer_to_task(Thread& thread, Task* task) {
  return {task == nullptr ? 0 : tasks_of(thread).object_of(*task).address()};
}

KernelPointer pointer_to_cgroup(Thread& thread, Cgroup* group) {
  return {group == nullptr ? 0 : tasks_of(thread).object_of(*group).address()};
}

KernelPointer current_task(Thread& thread) {
  return pointer_to_task(thread, &tasks_of(thread).current());
}

std::int64_t ids_in_namespace(Thread& thread, std::uint64_t device, std::uint64_t inode,
                              Output target, std::uint32_t bytes) {
  Task& task = tasks_of(thread).current();
  std::array ids{task.pid, task.tgid};
  struct stat own = {.st_dev = kNamespaceDevice, .st_ino = kPidNamespace};
  if (!thread.world().is_simulated) {
    stat("/proc/self/ns/pid", &own);
  } else if (task.address != 0) {
    // A test may have put it in a namespace of its own.
    const KernelObject object = tasks_of(thread).object_of(task);
    const std::string level =
        fmt::format("thread_pid.numbers.{}.", object.find("thread_pid.level").get());
    if (const KernelObject number = object.find(level + "ns.ns.inum")) {
      own.st_ino = number.get();
      ids = {static_cast<std::uint32_t>(object.find(level + "nr").get()),
             static_cast<std::uint32_t>(object.find("group_leader." + level + "nr").get())};
    }
  }
  std::fill_n(target.bytes, bytes, 0);
  if (bytes != sizeof ids || device != own.st_dev || inode != own.st_ino) return -EINVAL;
  write_unaligned(target.bytes, ids);
  return 0;
}

KernelPointer task_registers(Thread& thread, KernelPointer address) {
  Task* task = tasks_of(thread).find_at(address.address);
  return {tasks_of(thread)
              .registers_of(task != nullptr ? *task : tasks_of(thread).current())
              .address()};
}

// Nothing is delivered. Neither init nor a kernel thread can be sent one.
std::int64_t signal_task(Thread& thread, const Task* task, std::uint32_t number) {
  constexpr std::uint32_t kLastSignal = 64;
  if (task != nullptr && task->tgid <= 1) return -EPERM;
  if (number > kLastSignal) return -EINVAL;
  thread.record(effect::kSignal, number);
  return 0;
}

std::int64_t signal_current(Thread& thread, std::uint32_t number) {
  return signal_task(thread, &tasks_of(thread).current(), number);
}

std::int64_t signal_other(Thread& thread, KernelPointer task, std::uint32_t number,
                          std::uint32_t scope) {
  constexpr std::uint32_t kWholeProcess = 1;
  if (scope > kWholeProcess) return -EINVAL;
  return signal_task(thread, tasks_of(thread).find_at(task.address), number);
}

std::uint64_t cgroup_id(Thread& thread) { return tasks_of(thread).current().cgroup->id; }

std::uint64_t ancestor_cgroup_id(Thread& thread, std::int32_t level) {
  const Cgroup* ancestor = tasks_of(thread).current().cgroup->ancestor(level);
  return ancestor == nullptr ? 0 : ancestor->id;
}

std::int64_t is_under_listed_cgroup(Thread& thread, MapArg<CgroupArray> groups,
                                    std::uint32_t index) {
  if (index >= groups->spec().max_entries) return -E2BIG;
  std::uint32_t id = 0;
  if (groups->read(bytes_of(index).data(), mutable_bytes_of(id).data()) != 0) return -EAGAIN;
  const Cgroup* listed = tasks_of(thread).find_cgroup(id);
  return listed != nullptr && tasks_of(thread).current().cgroup->is_under(*listed) ? 1 : 0;
}

KernelPointer task_by_pid(Thread& thread, std::uint32_t pid) {
  tasks_of(thread).current();
  return pointer_to_task(thread, pid == 0 ? nullptr : tasks_of(thread).find(pid));
}

KernelPointer cgroup_by_id(Thread& thread, std::uint64_t id) {
  return pointer_to_cgroup(thread, tasks_of(thread).find_cgroup(id));
}

KernelPointer cgroup_ancestor(Thread& thread, KernelPointer address, std::int32_t level) {
  Cgroup* group = tasks_of(thread).find_cgroup_at(address.address);
  return pointer_to_cgroup(thread, group == nullptr ? nullptr : group->ancestor(level));
}

std::int64_t is_task_under(Thread& thread, KernelPointer task_address, KernelPointer address) {
  const Task* task = tasks_of(thread).find_at(task_address.address);
  const Cgroup* group = tasks_of(thread).find_cgroup_at(address.address);
  return task != nullptr && group != nullptr && task->cgroup->is_under(*group) ? 1 : 0;
}

// The world has no hierarchy of version 1.
KernelPointer legacy_cgroup(Thread& /*thread*/) { return {}; }

KernelPointer executable_of(Thread& thread, KernelPointer task) {
  return {thread.world().objects.view(task.address, "task_struct").find("mm.exe_file").get()};
}

// Tasks, cgroups and files last as long as the world, so their references need no counting.
KernelPointer hold(Thread& /*thread*/, KernelPointer object) { return object; }

}  // namespace

std::vector<Helper> task_helpers() {
  constexpr HelperTraits kSystemCall{.steps = 500};
  return {
      implement<helper_id("get_current_pid_tgid"), task_ids>(kSystemCall),
      implement<helper_id("get_current_uid_gid"), user_ids>(kSystemCall),
      implement<helper_id("get_current_comm"), task_name>(kSystemCall),
      implement<helper_id("get_current_task"), current_task, kInWorld>(kSystemCall),
      implement<helper_id("get_current_task_btf"), current_task, kInWorld>(kSystemCall),
      implement<helper_id("get_ns_current_pid_tgid"), ids_in_namespace, kInWorld>(kSystemCall),
      implement<helper_id("task_pt_regs"), task_registers, kInWorld>(),
      implement<helper_id("send_signal"), signal_current, kInWorld>(),
      implement<helper_id("send_signal_thread"), signal_current, kInWorld>(),
      implement<helper_id("get_current_cgroup_id"), cgroup_id, kInWorld>(),
      implement<helper_id("get_current_ancestor_cgroup_id"), ancestor_cgroup_id, kInWorld>(),
      implement<helper_id("current_task_under_cgroup"), is_under_listed_cgroup, kInWorld>(),
      kfunc<signal_other, kInWorld>("bpf_send_signal_task"),
      kfunc<task_by_pid, kInWorld>("bpf_task_from_pid"),
      kfunc<task_by_pid, kInWorld>("bpf_task_from_vpid"),
      kfunc<is_task_under, kInWorld>("bpf_task_under_cgroup"),
      kfunc<legacy_cgroup>("bpf_task_get_cgroup1"),
      kfunc<cgroup_by_id, kInWorld>("bpf_cgroup_from_id"),
      kfunc<cgroup_ancestor, kInWorld>("bpf_cgroup_ancestor"),
      kfunc<executable_of, kInWorld>("bpf_get_task_exe_file"),
      kfunc<hold>("bpf_task_acquire"),
      kfunc<hold>("bpf_task_release"),
      kfunc<hold>("bpf_cgroup_acquire"),
      kfunc<hold>("bpf_cgroup_release"),
      kfunc<hold>("bpf_put_file"),
  };
}

}  // namespace skep::ukernel
