#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "base/mapping.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/shared.h"

namespace skep::ukernel {

// The targets of tail calls. All of them, and all callers, have one program type.
//
// It holds its programs, which most often hold it. So it is emptied when its last user goes.
class ProgramArray final : public UserMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kProgArray};

  ProgramArray(MapSpec given, const Shared& shared);

  std::uint64_t most_bytes() const override { return slots_.size(); }

  vm::MapLayout layout() const override {
    return vm::ProgramArrayLayout{address_of(slots_.data())};
  }

  // Null for an empty slot, or an index past the end.
  const vm::Routine* at(std::uint32_t index) const {
    return index < spec().max_entries ? slot(index).load(std::memory_order_acquire) : nullptr;
  }

  // The first type to ask becomes the array's.
  bool admits(ProgramType type) {
    std::uint32_t owner = kNoOwner;
    const auto wanted = static_cast<std::uint32_t>(type);
    return owner_.compare_exchange_strong(owner, wanted) || owner == wanted;
  }

  ProgramType owner() const {
    return owner_ == kNoOwner ? ProgramType::kUnspec : static_cast<ProgramType>(owner_.load());
  }

  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key key) noexcept override;
  int read(Key key, std::uint8_t* value) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override {
    return index_after(key, spec().max_entries, next);
  }

  // Its type stays, with the programs that gave it one.
  bool reset() override;

 private:
  static constexpr std::uint32_t kNoOwner = ~0U;

  void on_last_user() override { reset(); }

  std::atomic_ref<const vm::Routine*> slot(std::uint32_t index) const {
    return std::atomic_ref(slots_.data<const vm::Routine*>()[index]);
  }

  // A null `program` empties the slot. Returns whether it held one.
  bool replace(std::uint32_t index, std::shared_ptr<UserProgram> program);

  const Shared& shared_;
  Mapping slots_;
  std::atomic<std::uint32_t> owner_ = kNoOwner;
  std::mutex mutex_;
  std::map<std::uint32_t, std::shared_ptr<UserProgram>> held_;  // By index.
};

}  // namespace skep::ukernel
