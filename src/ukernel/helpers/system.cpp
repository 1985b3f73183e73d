// Helpers that ask about the machine: its clocks, CPUs, counters, symbols and types.

#include <sched.h>

#include <algorithm>

#include "ukernel/helpers/define.h"
#include "ukernel/world/allocations.h"
#include "ukernel/world/scene.h"

namespace skep::ukernel {
namespace {

template <clockid_t kClock>
std::uint64_t read_clock(Thread& thread) {
  return thread.world().is_simulated ? thread.world().now_ns() : thread.host.now_ns(kClock);
}

// As for a kernel that ticks 1,000 times a second.
std::uint64_t jiffies(Thread& thread) { return read_clock<CLOCK_MONOTONIC>(thread) / 1'000'000; }

std::uint64_t random_number(Thread& thread) { return thread.random(); }
std::uint64_t processor(Thread& thread) { return thread.cpu; }

std::uint64_t memory_node(Thread& thread) {
  unsigned node = 0;
  if (!thread.world().is_simulated) getcpu(nullptr, &node);
  return node;
}

KernelPointer copy_on_cpu(Thread& thread, KernelPointer first, std::uint32_t cpu) {
  if (cpu >= possible_cpus()) return {};
  const Symbols::Variable* variable = thread.world().symbols.variable_at(first.address);
  const Allocation* object = thread.world().part<Allocations>().find(first.address);
  const std::uint64_t stride = variable != nullptr ? variable->cpu_stride
                               : object != nullptr ? object->cpu_stride
                                                   : 0;
  return {first.address + (cpu * stride)};
}

KernelPointer copy_on_this_cpu(Thread& thread, KernelPointer first) {
  return copy_on_cpu(thread, first, thread.cpu);
}

// The low half of the flags is an index, or all ones for this CPU's.
std::int64_t read_counter(Thread& thread, AnyMap events, std::uint64_t flags) {
  if (flags > UINT32_MAX) return -EINVAL;
  const std::uint64_t index = flags == UINT32_MAX ? thread.cpu : flags;
  if (index >= events->spec().max_entries) return -E2BIG;
  const auto& counters = thread.world().part<Scene>().counters;
  const auto found = counters.find(index);
  return found == counters.end() ? -ENOENT : static_cast<std::int64_t>(found->second);
}

// A struct bpf_perf_event_value, of an event that has been counting all the time.
std::int64_t report_counter(Thread& thread, std::int64_t count, Output target,
                            std::uint32_t bytes) {
  const std::uint64_t now_ns = thread.world().now_ns();
  const std::array value{static_cast<std::uint64_t>(count), now_ns, now_ns};
  std::fill_n(target.bytes, bytes, 0);
  if (bytes != sizeof value) return -EINVAL;
  if (count >= 0) write_unaligned(target.bytes, value);
  return std::min<std::int64_t>(count, 0);
}

std::int64_t read_counter_value(Thread& thread, AnyMap events, std::uint64_t flags, Output target,
                                std::uint32_t bytes) {
  return report_counter(thread, read_counter(thread, events, flags), target, bytes);
}

std::int64_t read_own_counter(Thread& thread, Context /*context*/, Output target,
                              std::uint32_t bytes) {
  const auto& counters = thread.world().part<Scene>().counters;
  const auto found = counters.find(thread.cpu);
  return report_counter(thread,
                        found == counters.end() ? 0 : static_cast<std::int64_t>(found->second),
                        target, bytes);
}

std::optional<std::string_view> name_in(Input name, std::uint32_t bytes, std::uint64_t flags) {
  if (flags != 0 || bytes <= 1 || name.bytes[bytes - 1] != 0) return std::nullopt;
  return as_c_string({name.bytes, bytes});
}

std::int64_t look_up_symbol(Thread& thread, Input text, std::uint32_t bytes, std::uint32_t flags,
                            Address result) {
  const std::optional<std::string_view> name = name_in(text, bytes, flags);
  if (!write_result(thread, result, std::uint64_t{0}) || !name) return -EINVAL;
  World& world = thread.world();
  const bool is_function = world.objects.find_in_kernel(btf::Kind::kFunction, *name).has_value();
  if (!is_function && !world.objects.find_in_kernel(btf::Kind::kVariable, *name)) return -ENOENT;
  write_result(thread, result,
               world.symbols.place({}, {.name = std::string(*name), .is_function = is_function}));
  return 0;
}

std::int64_t look_up_type(Thread& thread, Input text, std::uint32_t bytes, std::uint32_t kind,
                          std::uint32_t flags) {
  const std::optional<std::string_view> name = name_in(text, bytes, flags);
  if (!name) return -EINVAL;
  if (kind > static_cast<std::uint32_t>(btf::Kind::kEnum64)) return -ENOENT;
  const auto found = thread.world().objects.find_in_kernel(static_cast<btf::Kind>(kind), *name);
  return found ? std::int64_t{index_of(found->id())} : -ENOENT;
}

}  // namespace

std::vector<Helper> system_helpers() {
  return {
      implement<helper_id("ktime_get_ns"), read_clock<CLOCK_MONOTONIC>>({.steps = 50}),
      implement<helper_id("ktime_get_boot_ns"), read_clock<CLOCK_BOOTTIME>>({.steps = 50}),
      implement<helper_id("ktime_get_coarse_ns"), read_clock<CLOCK_MONOTONIC_COARSE>>(),
      implement<helper_id("ktime_get_tai_ns"), read_clock<CLOCK_TAI>>({.steps = 50}),
      implement<helper_id("jiffies64"), jiffies>({.steps = 50}),
      implement<helper_id("get_prandom_u32"), random_number>(),
      implement<helper_id("get_smp_processor_id"), processor>(),
      implement<helper_id("get_numa_node_id"), memory_node>(),
      implement<helper_id("per_cpu_ptr"), copy_on_cpu, kInWorld>(),
      implement<helper_id("this_cpu_ptr"), copy_on_this_cpu, kInWorld>(),
      implement<helper_id("perf_event_read"), read_counter, kInWorld>(),
      implement<helper_id("perf_event_read_value"), read_counter_value, kInWorld>(),
      implement<helper_id("perf_prog_read_value"), read_own_counter, kInWorld>(),
      implement<helper_id("kallsyms_lookup_name"), look_up_symbol, kInWorld>(),
      implement<helper_id("btf_find_by_name_kind"), look_up_type, kInWorld>(),
  };
}

}  // namespace skep::ukernel
