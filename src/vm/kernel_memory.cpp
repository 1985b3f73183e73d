#include "vm/kernel_memory.h"

#include <algorithm>
#include <cstring>

namespace skep::vm {
namespace {

// Programs often read a fixed length from a shorter object.
constexpr std::uint64_t kSlackBytes = 8192;

}  // namespace

std::uint64_t KernelArea::extend(std::uint64_t bytes) {
  if (bytes > most_bytes_ - used_bytes_) return 0;
  if (memory_.size() == 0) memory_ = Mapping::zeroed(most_bytes_ + kSlackBytes);
  // An unverified program may have written to the slack.
  std::memset(memory_.data() + used_bytes_, 0, std::min(bytes, kSlackBytes));
  used_bytes_ += bytes;
  readable_bytes_.store(used_bytes_ + kSlackBytes, std::memory_order_release);
  return base_ + used_bytes_ - bytes;
}

void KernelArea::clear(bool keeps_addresses) {
  std::fill_n(memory_.data(), readable_bytes_.load(), 0);
  if (!keeps_addresses) readable_bytes_ = used_bytes_ = 0;
}

}  // namespace skep::vm
