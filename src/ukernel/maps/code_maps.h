#pragma once

#include <mutex>
#include <vector>

#include "ukernel/maps/user_map.h"

// Maps that describe code. Only bpf(2) uses them, and no program can look into one.
namespace skep::ukernel {

class UserProgram;

// A jump table: the slots of some labels in the one program that is loaded with it.
class InstructionArray final : public UserMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kInsnArray};

  explicit InstructionArray(MapSpec given) : UserMap(std::move(given)) {}

  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key /*key*/) noexcept override { return -EINVAL; }
  int read(Key key, std::uint8_t* value) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override {
    return index_after(key, spec().max_entries, next);
  }
  std::uint64_t most_bytes() const override { return std::uint64_t{spec().max_entries} * 64; }

  std::uint32_t slot_at(std::uint32_t index) const;

  std::atomic<bool> is_claimed = false;

 private:
  mutable std::mutex mutex_;
  std::map<std::uint32_t, std::uint32_t> slots_;  // By index; 0 if absent.
};

// An implementation of one of the kernel's tables of functions. It holds its programs while it is
// registered, but nothing in our kernel calls them.
class StructOpsMap final : public UserMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kStructOps};

  // The numbers are those in its value.
  enum class State : std::uint8_t { kNew, kRegistered, kRetired, kAwaitsLink };

  StructOpsMap(MapSpec given, TypeId kernel_type)
      : UserMap(std::move(given)), kernel_type_(kernel_type) {}

  TypeId kernel_type() const { return kernel_type_; }
  bool awaits_link() const;

  // `value` has the programs' ids in place of descriptors.
  int implement(Bytes value, std::vector<std::shared_ptr<UserProgram>> programs);

  int remove(Key key) noexcept override;
  int read(Key key, std::uint8_t* value) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override {
    return key != nullptr && index_in(key) == 0 ? -ENOENT : index_after(nullptr, 1, next);
  }
  std::uint64_t most_bytes() const override { return spec().value_bytes; }

 private:
  TypeId kernel_type_;
  mutable std::mutex mutex_;
  State state_ = State::kNew;
  Bytes value_;
  std::vector<std::shared_ptr<UserProgram>> programs_;
};

}  // namespace skep::ukernel
