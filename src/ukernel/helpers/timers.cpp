// Timers, work queues and tasks' work. A value's field holds only the number of a Timer.

#include "ukernel/world/timers.h"

#include "ukernel/helpers/define.h"
#include "ukernel/world/allocations.h"

namespace skep::ukernel {
namespace {

Timers& timers_of(Thread& thread) { return thread.world().part<Timers>(); }

// 0 unless the field has been initialised.
std::uint64_t timer_in(Thread& thread, Address field) {
  const std::uint8_t* place = thread.reach(field, sizeof(std::uint64_t), Access::kWrite);
  const std::uint64_t id = place == nullptr ? 0 : read_unaligned<std::uint64_t>(place);
  return timers_of(thread).find(id) == nullptr ? 0 : id;
}

std::int64_t add_timer(Thread& thread, Address field, AnyMap map, clockid_t clock) {
  if (timer_in(thread, field) != 0) return -EBUSY;
  const vm::Region* values = map->values();
  if (values == nullptr || !values->spans(field.value))
    refuse("this is not in a value of {}", map->spec().name);
  const std::uint64_t id = timers_of(thread).add(
      {.map = map->reference(), .value = values->piece_at(field.value).begin, .clock = clock});
  if (id == 0) return -ENOMEM;
  write_result(thread, field, id);
  return 0;
}

std::int64_t init_timer(Thread& thread, Address field, AnyMap map, std::uint64_t clock) {
  const bool is_known =
      clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME;
  return is_known ? add_timer(thread, field, map, static_cast<clockid_t>(clock)) : -EINVAL;
}

std::int64_t set_callback(Thread& thread, Address field, Callback callback) {
  const std::uint64_t id = timer_in(thread, field);
  if (id == 0) return -EINVAL;
  timers_of(thread).set_callback(id, callback.routine);
  return 0;
}

std::int64_t start_timer(Thread& thread, Address field, std::uint64_t ns, std::uint64_t flags) {
  constexpr std::uint64_t kAbsolute = 1;
  constexpr std::uint64_t kPinned = 2;
  const std::uint64_t id = timer_in(thread, field);
  Timer* timer = timers_of(thread).find(id);
  if (flags > (kAbsolute | kPinned) || timer == nullptr || timer->callback == 0) return -EINVAL;
  if ((flags & kAbsolute) != 0) ns -= std::min(ns, thread.world().now_ns(timer->clock));
  timer->cpu = thread.cpu;
  timers_of(thread).start(id, thread.world().now_ns() + std::min<std::uint64_t>(ns, INT64_MAX));
  return 0;
}

std::int64_t cancel_timer(Thread& thread, Address field) {
  const std::uint64_t id = timer_in(thread, field);
  if (id == 0) return -EINVAL;
  const bool is_own = timers_of(thread).is_firing(id);
  if (!is_own) timers_of(thread).set_callback(id, nullptr);
  return is_own ? -EDEADLK : static_cast<int>(timers_of(thread).cancel(id));
}

std::int64_t cancel_timer_async(Thread& thread, Address field) {
  const std::uint64_t id = timer_in(thread, field);
  return id == 0 ? -EINVAL : static_cast<int>(timers_of(thread).cancel(id));
}

std::int64_t init_work(Thread& thread, Address field, AnyMap map, std::uint32_t flags) {
  return flags != 0 ? -EINVAL : add_timer(thread, field, map, CLOCK_MONOTONIC);
}

std::int64_t set_work(Thread& thread, Address field, Callback callback, std::uint32_t flags) {
  return flags != 0 ? -EINVAL : set_callback(thread, field, callback);
}

std::int64_t start_work(Thread& thread, Address field, std::uint32_t flags) {
  return flags != 0 ? -EINVAL : start_timer(thread, field, 0, 0);
}

std::int64_t schedule_task_work(Thread& thread, KernelPointer /*task*/, Address field, AnyMap map,
                                Callback callback) {
  const std::int64_t status = add_timer(thread, field, map, CLOCK_MONOTONIC);
  const Timer* timer = timers_of(thread).find(timer_in(thread, field));
  if (timer == nullptr) return status;
  if (timer->due) return -EBUSY;
  set_callback(thread, field, callback);
  return start_work(thread, field, 0);
}

}  // namespace

std::vector<Helper> timer_helpers() {
  return {
      implement<helper_id("timer_init"), init_timer, kInWorld>(),
      implement<helper_id("timer_set_callback"), set_callback, kInWorld>(),
      implement<helper_id("timer_start"), start_timer, kInWorld>(),
      implement<helper_id("timer_cancel"), cancel_timer, kInWorld>(),
      kfunc<cancel_timer_async, kInWorld>("bpf_timer_cancel_async"),
      kfunc<init_work, kInWorld>("bpf_wq_init"),
      kfunc<set_work, kInWorld>("bpf_wq_set_callback"),
      kfunc<start_work, kInWorld>("bpf_wq_start"),
      kfunc<schedule_task_work, kInWorld>("bpf_task_work_schedule_resume"),
      kfunc<schedule_task_work, kInWorld>("bpf_task_work_schedule_signal"),
  };
}

}  // namespace skep::ukernel
