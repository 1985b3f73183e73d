#include <bitset>
#include <functional>

#include "ukernel/helpers/define.h"
#include "ukernel/world/allocations.h"

namespace skep::ukernel {
namespace {

// As many as any kernel is built for. Only those below possible_cpus() count.
constexpr std::size_t kMaskBits = 8192;
using Cpus = std::bitset<kMaskBits>;

std::uint32_t mask_bytes() { return round_up(possible_cpus(), 64) / 8; }
Cpus all_cpus() { return ~Cpus() >> (kMaskBits - possible_cpus()); }

Cpus read_mask(Thread& thread, Address mask) {
  Cpus cpus;
  const std::uint8_t* bytes = thread.reach(mask, mask_bytes(), Access::kRead);
  for (std::uint32_t cpu = 0; bytes != nullptr && cpu < possible_cpus(); ++cpu)
    cpus[cpu] = (bytes[cpu / 8] >> (cpu % 8) & 1) != 0;
  return cpus;
}

std::uint64_t write_mask(Thread& thread, Address mask, const Cpus& cpus) {
  std::uint8_t* bytes = thread.reach(mask, mask_bytes(), Access::kWrite);
  if (bytes == nullptr) return 0;
  std::fill_n(bytes, mask_bytes(), 0);
  for (std::uint32_t cpu = 0; cpu < possible_cpus(); ++cpu)
    bytes[cpu / 8] |= cpus[cpu] << (cpu % 8);
  return cpus.any() ? 1 : 0;
}

std::uint64_t first_of(const Cpus& cpus) {
  std::uint32_t cpu = 0;
  while (cpu < possible_cpus() && !cpus[cpu]) ++cpu;
  return cpu;
}

KernelPointer create_mask(Thread& thread) {
  return {thread.world().part<Allocations>().make({.bytes = (kMaskBits / 8) + 8})};
}

std::uint64_t first_cpu(Thread& thread, Address mask) { return first_of(read_mask(thread, mask)); }
std::uint64_t first_absent(Thread& thread, Address mask) {
  return first_of(~read_mask(thread, mask));
}

std::uint64_t first_in_both(Thread& thread, Address a, Address b) {
  return first_of(read_mask(thread, a) & read_mask(thread, b));
}

std::uint64_t has_cpu(Thread& thread, std::uint32_t cpu, Address mask) {
  return cpu < possible_cpus() && read_mask(thread, mask)[cpu] ? 1 : 0;
}

// Returns whether it was set before.
template <bool kValue>
std::uint64_t change_cpu(Thread& thread, std::uint32_t cpu, Address mask) {
  const std::uint64_t before = has_cpu(thread, cpu, mask);
  if (cpu < possible_cpus()) write_mask(thread, mask, read_mask(thread, mask).set(cpu, kValue));
  return before;
}

template <bool kValue>
std::uint64_t change_all(Thread& thread, Address mask) {
  return write_mask(thread, mask, kValue ? all_cpus() : Cpus());
}

template <typename Operation>
std::uint64_t combine(Thread& thread, Address target, Address a, Address b) {
  return write_mask(thread, target, Operation()(read_mask(thread, a), read_mask(thread, b)));
}

std::uint64_t copy_mask(Thread& thread, Address target, Address source) {
  return write_mask(thread, target, read_mask(thread, source));
}

std::int64_t populate(Thread& thread, Address target, Address source, std::uint64_t bytes) {
  if (bytes < mask_bytes()) return -EACCES;
  copy_mask(thread, target, source);
  return 0;
}

std::uint64_t weight(Thread& thread, Address mask) { return read_mask(thread, mask).count(); }
std::uint64_t is_empty(Thread& thread, Address mask) { return weight(thread, mask) == 0; }
std::uint64_t is_full(Thread& thread, Address mask) {
  return weight(thread, mask) == possible_cpus();
}

std::uint64_t are_equal(Thread& thread, Address a, Address b) {
  return read_mask(thread, a) == read_mask(thread, b);
}

std::uint64_t intersect(Thread& thread, Address a, Address b) {
  return first_in_both(thread, a, b) < possible_cpus();
}

std::uint64_t is_subset(Thread& thread, Address a, Address b) {
  return (read_mask(thread, a) & ~read_mask(thread, b)).none();
}

}  // namespace

// The world's mutex is what makes each change atomic.
std::vector<Helper> cpumask_kfuncs() {
  return {
      kfunc<create_mask, kInWorld>("bpf_cpumask_create"),
      kfunc<first_cpu, kInWorld>("bpf_cpumask_first"),
      kfunc<first_cpu, kInWorld>("bpf_cpumask_any_distribute"),
      kfunc<first_absent, kInWorld>("bpf_cpumask_first_zero"),
      kfunc<first_in_both, kInWorld>("bpf_cpumask_first_and"),
      kfunc<first_in_both, kInWorld>("bpf_cpumask_any_and_distribute"),
      kfunc<has_cpu, kInWorld>("bpf_cpumask_test_cpu"),
      kfunc<change_cpu<true>, kInWorld>("bpf_cpumask_set_cpu"),
      kfunc<change_cpu<true>, kInWorld>("bpf_cpumask_test_and_set_cpu"),
      kfunc<change_cpu<false>, kInWorld>("bpf_cpumask_clear_cpu"),
      kfunc<change_cpu<false>, kInWorld>("bpf_cpumask_test_and_clear_cpu"),
      kfunc<change_all<true>, kInWorld>("bpf_cpumask_setall"),
      kfunc<change_all<false>, kInWorld>("bpf_cpumask_clear"),
      kfunc<combine<std::bit_and<>>, kInWorld>("bpf_cpumask_and"),
      kfunc<combine<std::bit_or<>>, kInWorld>("bpf_cpumask_or"),
      kfunc<combine<std::bit_xor<>>, kInWorld>("bpf_cpumask_xor"),
      kfunc<copy_mask, kInWorld>("bpf_cpumask_copy"),
      kfunc<populate, kInWorld>("bpf_cpumask_populate"),
      kfunc<weight, kInWorld>("bpf_cpumask_weight"),
      kfunc<is_empty, kInWorld>("bpf_cpumask_empty"),
      kfunc<is_full, kInWorld>("bpf_cpumask_full"),
      kfunc<are_equal, kInWorld>("bpf_cpumask_equal"),
      kfunc<intersect, kInWorld>("bpf_cpumask_intersects"),
      kfunc<is_subset, kInWorld>("bpf_cpumask_subset"),
  };
}

}  // namespace skep::ukernel
