// Values that belong to a task, an inode or a cgroup.

#include "ukernel/helpers/define.h"
#include "ukernel/maps/object_maps.h"
#include "ukernel/world/tasks.h"

namespace skep::ukernel {
namespace {

// An owner that has no number of its own, such as a zeroed argument, gets one from its address.
std::uint32_t key_of_owner(World& world, MapType type, std::uint64_t owner) {
  std::uint64_t number = 0;
  if (type == MapType::kInodeStorage) {
    number = world.objects.view(owner, "inode").find("i_ino").get();
  } else if (const Task* task = world.part<Tasks>().find_at(owner)) {
    return task->pid;
  } else if (const Cgroup* group = world.part<Tasks>().find_cgroup_at(owner)) {
    number = group->id;
  }
  return number != 0 && number <= INT32_MAX ? number : (1U << 31) | (owner / 8);
}

std::uint64_t get_owned(Thread& thread, MapArg<LocalStorage> map, KernelPointer owner,
                        Address first, std::uint64_t flags) {
  constexpr std::uint64_t kCreate = 1;
  if (flags > kCreate || owner.address == 0) return 0;
  const std::uint32_t key = key_of_owner(thread.world(), map->spec().type, owner.address);
  if (flags != kCreate) return map->find(bytes_of(key).data(), thread.cpu);
  const std::uint8_t* value =
      first.value == 0 ? nullptr : thread.reach(first, map->spec().value_bytes, Access::kRead);
  return thread.faulted ? 0 : map->find_or_add(bytes_of(key).data(), value, thread.cpu);
}

std::int64_t delete_owned(Thread& thread, MapArg<LocalStorage> map, KernelPointer owner) {
  if (owner.address == 0) return -EINVAL;
  return map->remove(
      bytes_of(key_of_owner(thread.world(), map->spec().type, owner.address)).data());
}

// The program counts as attached to the current task's cgroup.
std::uint64_t get_attached(Thread& thread, MapArg<LocalStorage> map) {
  const std::array<std::uint64_t, 2> key{
      thread.world().part<Tasks>().current().cgroup->id,
      thread.program == nullptr ? 0 : static_cast<std::uint32_t>(thread.program->kind.attach_type)};
  const std::uint64_t value = map->find_or_add(bytes_of(key).data(), nullptr, thread.cpu);
  if (value == 0) refuse("{} has no room for another cgroup", map->spec().name);
  return value;
}

}  // namespace

std::vector<Helper> storage_helpers() {
  return {
      implement<helper_id("task_storage_get"), get_owned, kInWorld>(),
      implement<helper_id("task_storage_delete"), delete_owned, kInWorld>(),
      implement<helper_id("inode_storage_get"), get_owned, kInWorld>(),
      implement<helper_id("inode_storage_delete"), delete_owned, kInWorld>(),
      implement<helper_id("cgrp_storage_get"), get_owned, kInWorld>(),
      implement<helper_id("cgrp_storage_delete"), delete_owned, kInWorld>(),
      implement<helper_id("get_local_storage"), get_attached, kInWorld>(),
  };
}

}  // namespace skep::ukernel
