#include "ukernel/hooks/trampoline.h"

#include <utility>

#include "ukernel/hooks/tracer.h"
#include "ukernel/thread.h"

namespace skep::ukernel {

Hooks Trampoline::hooks() const {
  const Hooks* hooks = current_.load(std::memory_order_acquire);
  return hooks == nullptr ? Hooks{} : *hooks;
}

// A running thread may still read the old ones.
void Trampoline::set(const Hooks& hooks, vm::Rcu& rcu) {
  auto old = std::exchange(owned_, hooks == Hooks{} ? nullptr : std::make_shared<Hooks>(hooks));
  current_.store(owned_.get(), std::memory_order_release);
  rcu.defer([unused = std::move(old)] {});
}

// The body runs on the caller's thread, so its tail calls count against the caller's limit.
std::uint64_t Trampoline::call(Thread& thread, const vm::Routine& body,
                               const vm::Arguments& arguments,
                               const vm::Provenances& provenances) const noexcept {
  const Hooks* hooks = current_.load(std::memory_order_acquire);
  if (hooks == nullptr) return thread.call(body, arguments, provenances);
  if (hooks->replacement != nullptr)
    return hooks->around_replacement->call(thread, *hooks->replacement, arguments, provenances);
  const std::span<const std::uint64_t> visible = std::span(arguments).first(argument_count_);
  for (const vm::Routine* program : hooks->on_entry)
    thread.tracer().run(*program, visible, std::nullopt);
  const std::uint64_t result = thread.faulted ? 0 : thread.call(body, arguments, provenances);
  for (const vm::Routine* program : hooks->on_exit) thread.tracer().run(*program, visible, result);
  return result;
}

}  // namespace skep::ukernel
