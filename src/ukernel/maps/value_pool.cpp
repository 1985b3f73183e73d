#include "ukernel/maps/value_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/host.h"
#include "base/limits.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/spin_lock.h"

namespace skep::ukernel {

std::optional<std::uint32_t> find_spin_lock(const MapSpec& spec) {
  const std::optional<btf::Type> declared = spec.value();
  if (!declared || !declared->resolved().is(btf::Kind::kStruct)) return std::nullopt;
  const btf::Type value = declared->resolved();
  for (std::uint32_t i = 0; i < value.count(); ++i) {
    const btf::Member member = value.member(i);
    const std::uint32_t offset = member.offset_bits / 8;
    if (value.btf().type(member.type).resolved().name() == "bpf_spin_lock" &&
        offset % kSpinLockBytes == 0 && offset + kSpinLockBytes <= spec.value_bytes) {
      return offset;
    }
  }
  return std::nullopt;
}

Mapping allocate_items(std::uint64_t count, std::uint64_t item_bytes) {
  if (item_bytes != 0 && count > limits::kMapBytes / item_bytes) {
    refuse("it needs more than the limit of {} GiB", limits::kMapBytes >> 30);
  }
  // Compiled code can name a low address in the instruction that uses it. There is only 1 GiB of
  // those, and every runner needs a little.
  constexpr std::uint64_t kLargestLowItem = 1U << 20;
  constexpr std::uint64_t kLowBudget = 256U << 20;
  const std::uint64_t bytes = round_up(count * item_bytes, page_bytes());
  if (bytes <= kLargestLowItem && Mapping::low_bytes() + bytes <= kLowBudget) {
    return Mapping::zeroed_low(bytes);
  }
  return Mapping::zeroed(bytes);
}

void clear_items(MutableByteView items) {
  constexpr std::size_t kWorthASystemCall = 64 << 10;
  if (items.size() < kWorthASystemCall || madvise(items.data(), items.size(), MADV_DONTNEED) != 0)
    std::memset(items.data(), 0, items.size());
}

ValuePool::ValuePool(const MapSpec& spec, std::uint64_t count)
    : count_(count),
      cpus_(info(spec.type).per_cpu ? possible_cpus() : 1),
      fields_(find_owned_fields(spec.value(), spec.value_bytes)),
      holds_kptrs_(std::ranges::any_of(fields_, &OwnedField::is_kptr)),
      lock_offset_(find_spin_lock(spec)) {
  const std::uint64_t stride = round_up<std::uint64_t>(spec.value_bytes, 8);
  memory_ = allocate_items(count * cpus_, stride);
  if (info(spec.type).per_cpu) cpu_stride_ = count * stride;
  region_ = {.begin = address_of(memory_.data()),
             .stride = stride,
             .piece_bytes = spec.value_bytes,
             .count = count * cpus_,
             .readable = (spec.flags & map_flag::kProgramWriteOnly) == 0,
             .writable = (spec.flags & map_flag::kProgramReadOnly) == 0,
             .map_name = spec.name};
}

bool ValuePool::accepts(std::uint64_t flags, std::uint32_t cpu) const {
  // Only user space has the flags that choose CPUs.
  if (cpu == kFromUser && cpu_stride_ != 0) flags = static_cast<std::uint32_t>(flags) & ~kCpuFlags;
  return (lock_offset_ ? flags & ~update_flag::kLock : flags) <= update_flag::kExist;
}

void ValuePool::copy(std::uint8_t* target, const std::uint8_t* source) const {
  std::uint64_t done = 0;
  for (const OwnedField& field : fields_) {
    std::memmove(target + done, source + done, field.offset - done);
    done = field.offset + field.bytes;
  }
  std::memmove(target + done, source + done, region_.piece_bytes - done);
}

[[gnu::noinline]] void ValuePool::discard_fields(std::uint32_t index, bool only_timers) const {
  for (const OwnedField& field : fields_) {
    if (only_timers && !field.is_timer) continue;
    for (std::uint32_t cpu = 0; cpu < cpus_ && (field.owns || field.is_kptr); ++cpu) {
      std::uint8_t* place = at(index, cpu) + field.offset;
      const auto owned = read_unaligned<std::uint64_t>(place);
      if (owned == 0) continue;
      write_unaligned(place, std::uint64_t{0});
      if (field.owns && orphans_ != nullptr) orphans_->add(owned);
    }
  }
}

void ValuePool::discard_all() const {
  if (!holds_kptrs_ && std::ranges::none_of(fields_, &OwnedField::owns)) return;
  for (std::uint64_t index = 0; index < count_; ++index) discard(index);
}

[[gnu::noinline]] void ValuePool::write_with_care(std::uint32_t index, const std::uint8_t* value,
                                                  std::uint32_t cpu, std::uint64_t flags) const {
  if ((flags & update_flag::kLock) == 0) discard(index, true);
  if ((flags & update_flag::kLock) != 0 && lock_offset_) {
    auto& lock = *pointer_to<std::uint32_t>(address_of(at(index, 0)) + *lock_offset_);
    const bool is_held = acquire_spin_lock(lock);
    copy(at(index, 0), value);
    if (is_held) release_spin_lock(lock);
  } else if (cpu != kFromUser) {
    copy(at(index, cpu), value);
  } else if (cpu_stride_ == 0) {
    copy(at(index, 0), value);
  } else if ((flags & uapi::BPF_F_CPU) != 0) {
    copy(at(index, cpu_in(flags)), value);
  } else if ((flags & uapi::BPF_F_ALL_CPUS) != 0) {
    for (std::uint32_t each = 0; each < cpus_; ++each) copy(at(index, each), value);
  } else {
    for (std::uint32_t each = 0; each < cpus_; ++each) {
      std::memcpy(at(index, each), value + each * region_.stride, region_.stride);
      for (const OwnedField& field : fields_)
        std::memset(at(index, each) + field.offset, 0, field.bytes);
    }
  }
}

void ValuePool::recycle(std::uint32_t index) const {
  if (cpu_stride_ == 0) return;
  for (std::uint32_t cpu = 0; cpu < cpus_; ++cpu) std::memset(at(index, cpu), 0, region_.stride);
}

void ValuePool::read(std::uint32_t index, std::uint8_t* value) const {
  if (cpu_stride_ == 0) {
    copy(value, at(index, 0));
    for (const OwnedField& field : fields_) std::memset(value + field.offset, 0, field.bytes);
    return;
  }
  for (std::uint32_t cpu = 0; cpu < cpus_; ++cpu) {
    std::memcpy(value + cpu * region_.stride, at(index, cpu), region_.stride);
  }
}

}  // namespace skep::ukernel
