#include "ukernel/maps/code_maps.h"

#include <algorithm>

namespace skep::ukernel {
namespace {

// struct bpf_insn_array_value
struct LabelPlaces {
  std::uint32_t as_loaded;
  std::uint32_t as_verified;
  std::uint32_t in_machine_code;
  std::uint32_t padding;
};

}  // namespace

int InstructionArray::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                            std::uint32_t /*cpu*/) noexcept {
  if (index_in(key) >= spec().max_entries) return -E2BIG;
  if ((flags & update_flag::kNoExist) != 0) return -EEXIST;
  const auto given = read_unaligned<LabelPlaces>(value);
  if (given.as_verified != 0 || given.in_machine_code != 0) return -EINVAL;
  const std::scoped_lock lock(mutex_);
  slots_[index_in(key)] = given.as_loaded;
  return 0;
}

int InstructionArray::read(Key key, std::uint8_t* value) noexcept {
  if (index_in(key) >= spec().max_entries) return -ENOENT;
  const std::uint32_t slot = slot_at(index_in(key));
  write_unaligned(value, LabelPlaces{.as_loaded = slot, .as_verified = is_claimed ? slot : 0});
  return 0;
}

std::uint32_t InstructionArray::slot_at(std::uint32_t index) const {
  const std::scoped_lock lock(mutex_);
  const auto found = slots_.find(index);
  return found == slots_.end() ? 0 : found->second;
}

bool StructOpsMap::awaits_link() const {
  const std::scoped_lock lock(mutex_);
  return state_ == State::kAwaitsLink;
}

int StructOpsMap::implement(Bytes value, std::vector<std::shared_ptr<UserProgram>> programs) {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::kNew) return -EBUSY;
  state_ = (spec().flags & uapi::BPF_F_LINK) != 0 ? State::kAwaitsLink : State::kRegistered;
  value_ = std::move(value);
  programs_ = std::move(programs);
  return 0;
}

int StructOpsMap::remove(Key /*key*/) noexcept {
  if ((spec().flags & uapi::BPF_F_LINK) != 0) return -EOPNOTSUPP;
  const std::scoped_lock lock(mutex_);
  if (state_ != State::kRegistered) return state_ == State::kNew ? -ENOENT : -EINPROGRESS;
  state_ = State::kRetired;
  return 0;
}

// A value starts with a count of the kernel's references, and then the state.
int StructOpsMap::read(Key key, std::uint8_t* value) noexcept {
  if (index_in(key) != 0) return -ENOENT;
  const std::scoped_lock lock(mutex_);
  std::fill_n(value, spec().value_bytes, 0);
  std::ranges::copy(value_, value);
  write_unaligned(value, std::array<std::uint32_t, 2>{state_ == State::kRegistered ? 1U : 0U,
                                                      static_cast<std::uint32_t>(state_)});
  return 0;
}

}  // namespace skep::ukernel
