#pragma once

#include <span>

#include "ukernel/hooks/trampoline.h"
#include "ukernel/thread.h"

namespace skep::ukernel {

// A runner's thread, which runs one program many times with little work in between.
class SeriesThread final : public Thread {
 public:
  SeriesThread(const Shared& shared, const vm::Routine& entry, const Trampoline& trampoline,
               RunnerOptions options);

  struct Rounds {
    std::uint64_t value;  // The last one's.
    std::uint32_t count;
  };

  // Repeats a run that has been set up, until a fault. It must be in an Rcu::Section.
  Rounds repeat(std::uint32_t count);

  // Goes on with a batch, until a fault or an item that needs all of set_up_run().
  void run_plain(std::span<BatchItem> items, ByteView common_context, std::size_t& done);

  void fire_timers() {
    if (has_timers()) [[unlikely]]
      fire_due_timers();
  }

  vm::Rcu::Reader reader{registry().rcu()};

 private:
  using Preparer = decltype(prepare_next);

  std::uint64_t run_some(Preparer preparer);
  bool can_go_on() const { return !faulted && !holds_resources; }
  bool is_plain(const BatchItem& item) const { return item.size - shortest_ < plain_sizes_; }
  bool has_timers() const {
    return world().next_deadline_ns.load(std::memory_order_relaxed) != kNever;
  }
  void fire_due_timers();
  void choose_plain_sizes(ByteView common_context);
  void give_back(BatchItem& item);

  static const void* prepare_round(RunState& state, std::uint64_t result) noexcept;
  template <ContextKind kKind>
  static const void* prepare_item(RunState& state, std::uint64_t result) noexcept;
  template <ContextKind kKind>
  const void* set_up(const BatchItem& item) noexcept;
  template <ContextKind kKind>
  void run_items(std::span<BatchItem> items, std::size_t& done);

  const vm::Routine& entry_;
  const Trampoline& trampoline_;
  std::uint32_t rounds_left_ = 0;  // Before the executor must be left.
  BatchItem* item_ = nullptr;      // The one that is running.
  const BatchItem* last_item_ = nullptr;
  std::size_t shortest_ = 0;
  std::size_t plain_sizes_ = 0;
};

}  // namespace skep::ukernel
