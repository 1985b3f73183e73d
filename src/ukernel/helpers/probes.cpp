#include "ukernel/helpers/probes.h"

#include <algorithm>
#include <cstring>

#include "ukernel/helpers/define.h"
#include "ukernel/world/user_memory.h"

namespace skep::ukernel {
namespace {

bool is_read_from_user(Thread& thread, Space space, Address source) {
  if (space == Space::kKernel || vm::is_kernel_address(source.value)) return false;
  return thread.read_user || (thread.world().has_user_memory && thread.probe(source).empty());
}

[[gnu::noinline]] bool read_user_bytes(Thread& thread, std::uint64_t address,
                                       MutableByteView target) {
  if (thread.read_user) return thread.read_user(address, target);
  const std::scoped_lock lock(thread.world().mutex);
  return thread.world().part<UserMemory>().read(address, target);
}

ByteView find_readable(Thread& thread, Space space, Address source) {
  if (space == Space::kUser && vm::is_kernel_address(source.value)) return {};
  return thread.probe(source);
}

// On x86-64, an address that cannot be the kernel's is refused before it is tried.
bool is_out_of_range(Thread& thread, Space space, Address source) {
  return space == Space::kKernel && !vm::is_kernel_address(source.value) &&
         thread.probe({source.value}).empty();
}

[[gnu::noinline]] std::int64_t give_up(Thread& thread, Space space, Address source,
                                       MutableByteView target) {
  std::ranges::fill(target, 0);
  return is_out_of_range(thread, space, source) ? -ERANGE : -EFAULT;
}

// Returns the length without the NUL, or -1. A byte at a time, since the string may end just before
// memory that is not there.
[[gnu::noinline]] std::int64_t copy_user_string(Thread& thread, std::uint64_t address,
                                                MutableByteView target) {
  for (std::size_t length = 0;; ++length) {
    if (!read_user_bytes(thread, address + length, target.subspan(length, 1))) return -1;
    if (target[length] == 0 || length + 1 == target.size()) return std::ssize(target.first(length));
  }
}

std::int64_t copy_string(ByteView readable, MutableByteView target) {
  if (readable.empty()) return -1;
  const std::size_t length = strnlen(pointer_to<const char>(address_of(readable.data())),
                                     std::min(readable.size(), target.size() - 1));
  if (length == readable.size() && length < target.size() - 1) return -1;
  std::memmove(target.data(), readable.data(), length);
  return std::ssize(target.first(length));
}

template <Space kSpace>
std::int64_t probe_read(Thread& thread, Output target, std::uint32_t bytes, Address source) {
  return probe_bytes(thread, kSpace, source, {target.bytes, bytes});
}

template <Space kSpace>
std::int64_t probe_read_string(Thread& thread, Output target, std::uint32_t bytes, Address source) {
  return probe_string(thread, kSpace, source, {target.bytes, bytes});
}

// All tasks have the same memory.
std::int64_t copy_from_task(Thread& thread, Output target, std::uint32_t bytes, Address source,
                            KernelPointer /*task*/, std::uint64_t flags) {
  return flags != 0 ? -EINVAL : probe_read<Space::kUser>(thread, target, bytes, source);
}

std::int64_t copy_string_from_user(Thread& thread, Output target, std::uint32_t bytes,
                                   Address source, std::uint64_t flags) {
  constexpr std::uint64_t kPadWithZeroes = 1;
  if ((flags & ~kPadWithZeroes) != 0) return -EINVAL;
  const std::int64_t length = probe_read_string<Space::kUser>(thread, target, bytes, source);
  if (length > 0 && flags != 0) std::fill(target.bytes + length, target.bytes + bytes, 0);
  return length;
}

std::int64_t copy_string_from_task(Thread& thread, Output target, std::uint32_t bytes,
                                   Address source, KernelPointer /*task*/, std::uint64_t flags) {
  return copy_string_from_user(thread, target, bytes, source, flags);
}

std::int64_t write_user(Thread& thread, std::uint64_t address, Input source, std::uint32_t bytes) {
  return thread.world().part<UserMemory>().write(address, {source.bytes, bytes}) ? 0 : -EFAULT;
}

}  // namespace

[[gnu::flatten]] std::int64_t probe_bytes(Thread& thread, Space space, Address source,
                                          MutableByteView target) {
  if (is_read_from_user(thread, space, source))
    return read_user_bytes(thread, source.value, target) ? 0
                                                         : give_up(thread, space, source, target);
  if (target.empty()) return is_out_of_range(thread, space, source) ? -ERANGE : 0;
  const ByteView readable = find_readable(thread, space, source);
  if (readable.size() < target.size()) return give_up(thread, space, source, target);
  std::memmove(target.data(), readable.data(), target.size());
  return 0;
}

[[gnu::flatten]] std::int64_t probe_string(Thread& thread, Space space, Address source,
                                           MutableByteView target) {
  if (target.empty()) return 0;
  const std::int64_t length = is_read_from_user(thread, space, source)
                                  ? copy_user_string(thread, source.value, target)
                                  : copy_string(find_readable(thread, space, source), target);
  if (length < 0) return give_up(thread, space, source, target);
  target[length] = 0;
  // Linux copies the user's strings by the word, and clears the rest of the last.
  const std::uint64_t words_end = round_up<std::uint64_t>(length + 1, 8);
  if (space != Space::kKernel && !vm::is_kernel_address(source.value) && words_end <= target.size())
    std::fill(&target[length], target.data() + words_end, 0);
  return length + 1;
}

std::string read_string(Thread& thread, std::uint64_t address, std::size_t limit) {
  if (const ByteView readable = thread.probe({address}); !readable.empty())
    return std::string(as_c_string(readable.first(std::min(readable.size(), limit))));
  constexpr std::size_t kLongestUserString = 4096;
  Bytes text(std::min(limit, kLongestUserString) + 1);
  probe_string(thread, Space::kUser, {address}, text);
  return std::string(as_c_string(text));
}

std::vector<Helper> probe_helpers() {
  using enum Space;
  return {
      implement<helper_id("probe_read"), probe_read<kEither>>(),
      implement<helper_id("probe_read_user"), probe_read<kUser>>(),
      implement<helper_id("probe_read_kernel"), probe_read<kKernel>>(),
      implement<helper_id("copy_from_user"), probe_read<kUser>>(),
      implement<helper_id("copy_from_user_task"), copy_from_task>(),
      implement<helper_id("probe_read_str"), probe_read_string<kEither>>(),
      implement<helper_id("probe_read_user_str"), probe_read_string<kUser>>(),
      implement<helper_id("probe_read_kernel_str"), probe_read_string<kKernel>>(),
      implement<helper_id("probe_write_user"), write_user, kInWorld>(),
      kfunc<copy_string_from_user>("bpf_copy_from_user_str"),
      kfunc<copy_string_from_task>("bpf_copy_from_user_task_str"),
  };
}

}  // namespace skep::ukernel
