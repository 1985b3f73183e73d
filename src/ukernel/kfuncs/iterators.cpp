// Open-coded iterators. One that fails to start is empty.

#include <algorithm>
#include <deque>

#include "ukernel/helpers/define.h"
#include "ukernel/helpers/probes.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

// This is the heart of bpf_for, so it lives in the program's own 8 bytes. They hold no pointer.
struct NumberIterator {
  std::int32_t current = 0;
  std::int32_t end = 0;
};

std::int64_t start_numbers(Thread& thread, Address place, std::int32_t start, std::int32_t end) {
  const std::int64_t count = std::int64_t{end} - start;
  const std::int64_t status = count < 0 ? -EINVAL : count > kMaxLoopRounds ? -E2BIG : 0;
  const auto before = static_cast<std::int32_t>(static_cast<std::uint32_t>(start) - 1);
  write_result(thread, place, status == 0 ? NumberIterator{before, end} : NumberIterator{});
  return status;
}

Address next_number(Thread& thread, Address place) {
  const Address own{place.value, thread.checked() ? place.provenance : vm::kNoProvenance};
  if (thread.checked() && !thread.check_at_site(own, sizeof(NumberIterator), Access::kWrite))
    return {};
  auto state = read_unaligned<NumberIterator>(pointer_to(place.value));
  state.current = static_cast<std::int32_t>(static_cast<std::uint32_t>(state.current) + 1);
  const bool is_over = state.current >= state.end;
  write_unaligned(pointer_to(place.value), is_over ? NumberIterator{} : state);
  return is_over ? Address{} : own;
}

std::int64_t end_numbers(Thread& thread, Address place) {
  return start_numbers(thread, place, 0, 0);
}

// All the others list their items when they start.
using Items = std::deque<std::uint64_t>;

std::int64_t start_items(Thread& thread, Address place, Items items, std::int64_t status = 0) {
  thread.charge(std::ssize(items));
  if (thread.reach(place, sizeof(std::uint64_t), Access::kWrite) != nullptr)
    thread.keep(place, std::move(items));
  return status;
}

std::optional<std::uint64_t> take_item(Thread& thread, Address place) {
  Items* items = thread.find_kept<Items>(place);
  if (items == nullptr || items->empty()) return std::nullopt;
  const std::uint64_t item = items->front();
  items->pop_front();
  return item;
}

KernelPointer next_object(Thread& thread, Address place) {
  return {take_item(thread, place).value_or(0)};
}
std::int64_t end_items(Thread& thread, Address place) { return start_items(thread, place, {}); }

std::int64_t start_bits(Thread& thread, Address place, Address words, std::uint32_t count) {
  constexpr std::uint32_t kMostWords = 511;
  if (words.value == 0 || count == 0) return start_items(thread, place, {}, -EINVAL);
  if (count > kMostWords) return start_items(thread, place, {}, -E2BIG);
  Bytes bytes(std::size_t{count} * 8);
  const bool was_read = probe_bytes(thread, Space::kKernel, words, bytes) == 0;
  Items bits;
  for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    if ((bytes[bit / 8] >> (bit % 8) & 1) != 0) bits.push_back(bit);
  }
  return start_items(thread, place, std::move(bits), was_read ? 0 : count == 1 ? -EFAULT : -ERANGE);
}

Address next_bit(Thread& thread, Address place) {
  const std::optional<std::uint64_t> bit = take_item(thread, place);
  return bit && write_result(thread, place, *bit) ? place : Address{};
}

template <typename Test>
Items list_tasks(Thread& thread, Test is_wanted) {
  auto& tasks = thread.world().part<Tasks>();
  tasks.current();
  Items found;
  for (auto& [pid, task] : tasks.all()) {
    if (is_wanted(task)) found.push_back(tasks.object_of(task).address());
  }
  return found;
}

std::int64_t start_tasks(Thread& thread, Address place, KernelPointer address,
                         std::uint32_t which) {
  enum : std::uint8_t { kAllProcesses, kAllThreads, kThreadsOfOne };
  const Task* one = thread.world().part<Tasks>().find_at(address.address);
  if (which > kThreadsOfOne || (which == kThreadsOfOne && address.address == 0))
    return start_items(thread, place, {}, -EINVAL);
  return start_items(thread, place, list_tasks(thread, [&](const Task& task) {
                       if (which == kThreadsOfOne) return one != nullptr && task.tgid == one->tgid;
                       return which == kAllThreads || task.pid == task.tgid;
                     }));
}

std::int64_t start_tasks_of_cgroup(Thread& thread, Address place, KernelPointer address,
                                   std::uint32_t flags) {
  constexpr std::uint32_t kOnlyProcesses = 1;
  constexpr std::uint32_t kThreaded = 2;
  if (flags > (kOnlyProcesses | kThreaded) || flags == kThreaded)
    return start_items(thread, place, {}, -EINVAL);
  const Cgroup* group = thread.world().part<Tasks>().find_cgroup_at(address.address);
  return start_items(thread, place, list_tasks(thread, [&](const Task& task) {
                       return task.pid != 0 && task.cgroup == group &&
                              (flags == 0 || task.pid == task.tgid);
                     }));
}

enum class CgroupOrder : std::uint8_t { kPre = 2, kPost, kAncestors, kChildren };

void list_cgroups(Tasks& tasks, Cgroup& group, CgroupOrder order, Items& found) {
  using enum CgroupOrder;
  if (order == kPre || order == kAncestors) found.push_back(tasks.object_of(group).address());
  for (auto& [path, other] : tasks.cgroups()) {
    if (order == kAncestors ? &other != group.parent : other.parent != &group) continue;
    order == kChildren ? found.push_back(tasks.object_of(other).address())
                       : list_cgroups(tasks, other, order, found);
  }
  if (order == kPost) found.push_back(tasks.object_of(group).address());
}

std::int64_t start_cgroups(Thread& thread, Address place, KernelPointer address,
                           std::uint32_t order) {
  if (order < static_cast<unsigned>(CgroupOrder::kPre) ||
      order > static_cast<unsigned>(CgroupOrder::kChildren))
    return start_items(thread, place, {}, -EINVAL);
  auto& tasks = thread.world().part<Tasks>();
  Items found;
  if (Cgroup* group = tasks.find_cgroup_at(address.address))
    list_cgroups(tasks, *group, static_cast<CgroupOrder>(order), found);
  return start_items(thread, place, std::move(found));
}

std::int64_t start_mappings(Thread& thread, Address place, KernelPointer /*task*/,
                            std::uint64_t from) {
  const std::vector<std::uint64_t> areas = thread.world().part<UserMemory>().list_areas(from);
  return start_items(thread, place, {areas.begin(), areas.end()});
}

// It is given a map as programs hold it, or as an iterator shows it. Only hash tables keep a count.
std::int64_t count_elements(Thread& thread, KernelPointer given) {
  constexpr MapTypeSet kCounted{MapType::kHash, MapType::kPercpuHash, MapType::kLruHash,
                                MapType::kLruPercpuHash, MapType::kHashOfMaps};
  auto* map = static_cast<UserMap*>(thread.registry().maps.find_by_key(given.address));
  std::shared_ptr<UserMap> shown;
  if (map == nullptr) {
    World& world = thread.world();
    shown = world.shared.maps.find(world.objects.view(given.address, "bpf_map").find("id").get());
    map = shown.get();
  }
  if (map == nullptr || !kCounted.contains(map->spec().type)) return 0;
  std::int64_t count = 0;
  Bytes keys;
  for (std::uint32_t bucket = 0; thread.charge(1) && map->list_bucket(bucket, keys);
       ++bucket, keys.clear())
    count += std::ssize(keys) / map->spec().key_bytes;
  return count;
}

}  // namespace

std::vector<Helper> iterator_kfuncs() {
  return {
      kfunc<count_elements, kInWorld>("bpf_map_sum_elem_count"),
      kfunc<start_numbers>("bpf_iter_num_new"),
      kfunc<next_number>("bpf_iter_num_next", {.steps = 5}),
      kfunc<end_numbers>("bpf_iter_num_destroy"),
      kfunc<start_bits>("bpf_iter_bits_new", {.steps = 2000}),
      kfunc<next_bit>("bpf_iter_bits_next"),
      kfunc<end_items>("bpf_iter_bits_destroy"),
      kfunc<start_tasks, kInWorld>("bpf_iter_task_new"),
      kfunc<next_object>("bpf_iter_task_next"),
      kfunc<end_items>("bpf_iter_task_destroy"),
      kfunc<start_tasks_of_cgroup, kInWorld>("bpf_iter_css_task_new"),
      kfunc<next_object>("bpf_iter_css_task_next"),
      kfunc<end_items>("bpf_iter_css_task_destroy"),
      kfunc<start_cgroups, kInWorld>("bpf_iter_css_new"),
      kfunc<next_object>("bpf_iter_css_next"),
      kfunc<end_items>("bpf_iter_css_destroy"),
      kfunc<start_mappings, kInWorld>("bpf_iter_task_vma_new"),
      kfunc<next_object>("bpf_iter_task_vma_next"),
      kfunc<end_items>("bpf_iter_task_vma_destroy"),
  };
}

}  // namespace skep::ukernel
