#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/json.h"
#include "ukernel/world/kernel_objects.h"

namespace skep::ukernel {

struct Cgroup {
  std::string path;
  std::uint64_t id = 0;
  Cgroup* parent = nullptr;
  std::int32_t level = 0;
  std::uint64_t address = 0;  // Once it is in the kernel's memory.

  // Null if it is not that deep.
  Cgroup* ancestor(std::int32_t at_level);
  bool is_under(const Cgroup& other) { return ancestor(other.level) == &other; }
};

struct Task {
  std::uint32_t pid = 0;
  std::uint32_t tgid = 0;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::string comm;
  Task* parent = nullptr;
  Cgroup* cgroup = nullptr;
  std::uint64_t address = 0;    // Likewise.
  std::uint64_t registers = 0;  // Of its struct pt_regs, once it has one.
};

// The device and inode of the first pid namespace, as stat(2) gives them.
inline constexpr std::uint64_t kNamespaceDevice = 4;
inline constexpr std::uint64_t kPidNamespace = 0xefff'fffc;

// Tasks and cgroups. The common helpers need only the plain structs above, so each is laid out by
// the kernel's types only when a program or a test looks inside it.
class Tasks {
 public:
  explicit Tasks(World& world);

  Task& current();
  void make_current(Task& task);

  // Changes `base`, or else a new task; but a value with another pid or tgid names that task.
  Task& describe(const Json& value, Task* base);

  Task* find(std::uint32_t pid);
  Task* find_at(std::uint64_t address);
  std::map<std::uint32_t, Task>& all() { return tasks_; }
  KernelObject object_of(Task& task);
  KernelObject registers_of(Task& task);

  // Makes it, and its parents, if it must.
  Cgroup& cgroup(std::string_view path);
  void set_id(Cgroup& group, std::uint64_t id);
  Cgroup* find_cgroup(std::uint64_t id);
  Cgroup* find_cgroup_at(std::uint64_t address);
  std::map<std::string, Cgroup, std::less<>>& cgroups() { return cgroups_; }
  KernelObject object_of(Cgroup& group);

 private:
  Task& add(std::uint32_t pid, std::string_view comm, Task* parent);
  void write_identity(Task& task);

  World& world_;
  std::map<std::string, Cgroup, std::less<>> cgroups_;
  std::map<std::uint32_t, Task> tasks_;
  std::map<std::uint64_t, Task*> by_address_;
  Task* current_ = nullptr;  // Null for whichever thread of ours is asking.
};

}  // namespace skep::ukernel
