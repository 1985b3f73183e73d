#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/pinned.h"
#include "vm/rcu.h"
#include "vm/run_state.h"

namespace skep::ukernel {

class Thread;
class Trampoline;

// What is attached to one function.
struct Hooks {
  std::vector<const vm::Routine*> on_entry;  // The newest first, as Linux runs them.
  std::vector<const vm::Routine*> on_exit;
  const vm::Routine* replacement = nullptr;
  const Trampoline* around_replacement = nullptr;

  bool operator==(const Hooks&) const = default;
};

// Runs a function along with what is attached to it. Any thread may call while one changes it.
class Trampoline : Pinned {
 public:
  explicit Trampoline(std::size_t argument_count) : argument_count_(argument_count) {}

  bool is_idle() const { return current_.load(std::memory_order_relaxed) == nullptr; }
  Hooks hooks() const;
  void set(const Hooks& hooks, vm::Rcu& rcu);

  std::uint64_t call(Thread& thread, const vm::Routine& body, const vm::Arguments& arguments,
                     const vm::Provenances& provenances) const noexcept;

 private:
  std::size_t argument_count_;
  std::atomic<const Hooks*> current_ = nullptr;
  std::shared_ptr<const Hooks> owned_;
};

}  // namespace skep::ukernel
