// Kfuncs that change how a program runs: exceptions, casts, locks and critical sections.

#include <atomic>
#include <thread>

#include "ukernel/helpers/define.h"
#include "vm/bound_program.h"

namespace skep::ukernel {
namespace {

std::uint64_t throw_cookie(Thread& thread, std::uint64_t cookie) {
  const vm::BoundProgram& bound = *thread.calling->bound;
  const std::optional<std::size_t> callback = bound.program().exception_callback;
  thread.throw_exception(cookie, callback ? &bound.routine(*callback) : nullptr);
  return 0;
}

std::uint64_t trap(Thread& thread) {
  thread.fault("the program reached code that its compiler took for unreachable");
  return 0;
}

// Loads through the result are probes, which is all that the cast asks for.
KernelPointer cast_read_only(Thread& /*thread*/, KernelPointer object) { return object; }

// Nothing of ours is preempted or interrupted, and nothing is freed while a program runs.
std::uint64_t mark_section(Thread& /*thread*/) { return 0; }

std::atomic_ref<std::uint32_t> lock_word(Thread& thread, Address lock) {
  const std::uint64_t place = address_of(thread.reach(lock, sizeof(std::uint32_t), Access::kWrite));
  if (place % sizeof(std::uint32_t) != 0) thread.fault_misaligned(sizeof(std::uint32_t));
  return std::atomic_ref(
      *pointer_to<std::uint32_t>(thread.faulted ? address_of(&thread.scratch) : place));
}

// A resilient lock fails where a plain one would wait for ever.
std::int64_t lock_resiliently(Thread& thread, Address lock) {
  constexpr std::uint64_t kPatienceNs = 250'000'000;
  const std::atomic_ref<std::uint32_t> word = lock_word(thread, lock);
  const auto own = static_cast<std::uint32_t>(address_of(&thread) / 8) | 1;
  for (const std::uint64_t start_ns = clock_ns(); !thread.faulted; std::this_thread::yield()) {
    std::uint32_t holder = 0;
    if (word.compare_exchange_strong(holder, own)) break;
    if (holder == own) return -EDEADLK;
    if (clock_ns() - start_ns <= kPatienceNs) continue;
    thread.charge(kPatienceNs);
    return -ETIMEDOUT;
  }
  return 0;
}

std::uint64_t unlock_resiliently(Thread& thread, Address lock) {
  lock_word(thread, lock) = 0;
  return 0;
}

}  // namespace

std::vector<Helper> control_kfuncs() {
  return {
      kfunc<throw_cookie>("bpf_throw"),
      kfunc<trap>("__bpf_trap"),
      kfunc<cast_read_only>("bpf_rdonly_cast"),
      kfunc<mark_section>("bpf_rcu_read_lock"),
      kfunc<mark_section>("bpf_rcu_read_unlock"),
      kfunc<mark_section>("bpf_preempt_disable"),
      kfunc<mark_section>("bpf_preempt_enable"),
      kfunc<mark_section>("bpf_local_irq_save"),
      kfunc<mark_section>("bpf_local_irq_restore"),
      kfunc<lock_resiliently>("bpf_res_spin_lock"),
      kfunc<lock_resiliently>("bpf_res_spin_lock_irqsave"),
      kfunc<unlock_resiliently>("bpf_res_spin_unlock"),
      kfunc<unlock_resiliently>("bpf_res_spin_unlock_irqrestore"),
  };
}

}  // namespace skep::ukernel
