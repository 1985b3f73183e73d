// What programs allocate: objects of their own types, and pages of an arena.

#include <atomic>

#include "ukernel/helpers/define.h"
#include "ukernel/maps/arena.h"
#include "ukernel/world/allocations.h"
#include "vm/bound_program.h"

namespace skep::ukernel {
namespace {

template <bool kPerCpu>
KernelPointer new_object(Thread& thread, std::uint32_t type_id) {
  const std::shared_ptr<const btf::Btf>& types = thread.calling->bound->program().btf;
  if (types == nullptr) refuse("the program has no types to make an object of");
  const btf::Type type = types->type(type_id);
  const std::uint64_t stride = round_up<std::uint64_t>(type.size_bytes(), 8);
  thread.charge(static_cast<std::int64_t>(stride / 8));
  return {thread.world().part<Allocations>().make(
      {.bytes = std::max<std::uint64_t>(stride * (kPerCpu ? possible_cpus() : 1), 1),
       .cpu_stride = kPerCpu ? stride : 0,
       .fields = find_owned_fields(type, stride)})};
}

std::uint64_t drop_object(Thread& thread, KernelPointer object) {
  auto& allocations = thread.world().part<Allocations>();
  if (allocations.find(object.address) == nullptr) refuse("this object has been freed already");
  allocations.release(object.address);
  return 0;
}

KernelPointer acquire_object(Thread& thread, KernelPointer object) {
  Allocation* found = thread.world().part<Allocations>().find(object.address);
  if (found == nullptr) return {};
  ++found->references;
  return object;
}

KernelPointer exchange_kptr(Thread& thread, Address field, KernelPointer value) {
  const std::uint64_t place = address_of(thread.reach(field, sizeof value, Access::kWrite));
  if (place % sizeof value != 0) thread.fault_misaligned(sizeof value);
  if (thread.faulted) return {};
  return {std::atomic_ref(*pointer_to<std::uint64_t>(place)).exchange(value.address)};
}

// A page's worth, since freeing clears each.
constexpr std::int64_t kStepsPerPage = 512;

std::uint64_t allocate_pages(Thread& thread, MapArg<Arena> arena, std::uint64_t address,
                             std::uint32_t pages, std::int32_t /*node*/, std::uint64_t flags) {
  const bool is_paid = thread.charge(arena->spec().max_entries);
  return is_paid && flags == 0 ? arena->allocate(address, pages) : 0;
}

std::int64_t reserve_pages(Thread& thread, MapArg<Arena> arena, std::uint64_t address,
                           std::uint32_t pages) {
  return thread.charge(arena->spec().max_entries) ? arena->reserve(address, pages) : 0;
}

std::uint64_t free_pages(Thread& thread, MapArg<Arena> arena, std::uint64_t address,
                         std::uint32_t pages) {
  if (address != 0 && thread.charge(kStepsPerPage * std::min(pages, arena->spec().max_entries)))
    arena->free(address, pages);
  return 0;
}

}  // namespace

std::vector<Helper> object_kfuncs() {
  return {
      implement<helper_id("kptr_xchg"), exchange_kptr>({.may_fault = true}),
      kfunc<new_object<false>, kInWorld>("bpf_obj_new"),
      kfunc<new_object<true>, kInWorld>("bpf_percpu_obj_new"),
      kfunc<drop_object, kInWorld>("bpf_obj_drop"),
      kfunc<drop_object, kInWorld>("bpf_percpu_obj_drop"),
      kfunc<drop_object, kInWorld>("bpf_cpumask_release"),
      kfunc<acquire_object, kInWorld>("bpf_refcount_acquire"),
      kfunc<acquire_object, kInWorld>("bpf_cpumask_acquire"),
      kfunc<allocate_pages>("bpf_arena_alloc_pages"),
      kfunc<reserve_pages>("bpf_arena_reserve_pages"),
      kfunc<free_pages>("bpf_arena_free_pages"),
  };
}

}  // namespace skep::ukernel
