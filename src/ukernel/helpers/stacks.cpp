// Helpers that say where the hook was reached from. A test gives the stacks and the branches.

#include <algorithm>

#include "ukernel/helpers/define.h"
#include "ukernel/hooks/signature.h"
#include "ukernel/maps/object_maps.h"
#include "ukernel/world/scene.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kSkipMask = 0xff;
constexpr std::uint64_t kUserStack = 1 << 8;
constexpr std::uint64_t kFastCompare = 1 << 9;
constexpr std::uint64_t kReuseId = 1 << 10;
constexpr std::uint64_t kBuildIds = 1 << 11;

// A struct bpf_stack_build_id, for a frame whose file is not known.
struct FrameWithoutBuildId {
  std::uint32_t status = 2;
  std::array<std::uint8_t, 20> build_id{};
  std::uint64_t ip = 0;
};

std::vector<std::uint64_t> find_frames(Thread& thread, std::uint64_t flags) {
  constexpr std::uint64_t kStartOfProgram = 0x40'1000;
  World& world = thread.world();
  const Scene& scene = world.part<Scene>();
  if ((flags & kUserStack) != 0) return scene.user_stack.value_or(std::vector{kStartOfProgram});
  if (scene.kernel_stack) return *scene.kernel_stack;
  const std::string hooked =
      thread.program == nullptr ? "" : find_signature(world, thread.program->kind).function;
  return {world.symbols.function(hooked.empty() ? "do_syscall_64" : hooked) + 1};
}

// Fills all of `target`, and returns how much of it holds frames.
std::size_t write_frames(std::span<const std::uint64_t> frames, bool has_build_ids,
                         MutableByteView target) {
  Bytes bytes;
  for (const std::uint64_t ip : frames)
    has_build_ids ? append(bytes, bytes_of(FrameWithoutBuildId{.ip = ip}))
                  : append(bytes, bytes_of(ip));
  bytes.resize(std::min(bytes.size(), target.size()));
  std::fill(std::ranges::copy(bytes, target.begin()).out, target.end(), 0);
  return bytes.size();
}

std::int64_t get_stack_id(Thread& thread, Context /*context*/, MapArg<StackMap> map,
                          std::uint64_t flags) {
  if ((flags & ~(kSkipMask | kUserStack | kFastCompare | kReuseId)) != 0) return -EINVAL;
  const std::vector<std::uint64_t> frames = find_frames(thread, flags);
  if (frames.size() <= (flags & kSkipMask)) return -EFAULT;
  Bytes value(map->spec().value_bytes);
  write_frames(std::span(frames).subspan(flags & kSkipMask),
               (map->spec().flags & map_flag::kStackBuildIds) != 0, value);
  return map->add(value, (flags & kReuseId) != 0);
}

template <typename Owner>
std::int64_t get_stack(Thread& thread, Owner /*owner*/, Output target, std::uint32_t bytes,
                       std::uint64_t flags) {
  const bool has_build_ids = (flags & kBuildIds) != 0;
  std::fill_n(target.bytes, bytes, 0);
  if ((flags & ~(kSkipMask | kUserStack | kBuildIds)) != 0 ||
      (has_build_ids && (flags & kUserStack) == 0) ||
      bytes % (has_build_ids ? sizeof(FrameWithoutBuildId) : 8) != 0)
    return -EINVAL;
  const std::vector<std::uint64_t> frames = find_frames(thread, flags);
  if (frames.empty() || frames.size() < (flags & kSkipMask)) return -EFAULT;
  return static_cast<std::int64_t>(write_frames(std::span(frames).subspan(flags & kSkipMask),
                                                has_build_ids, {target.bytes, bytes}));
}

// A struct perf_branch_entry: from, to and flags.
using BranchEntry = std::array<std::uint64_t, 3>;

std::int64_t snapshot_branches(Thread& thread, Output target, std::uint32_t bytes,
                               std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  std::int64_t done = 0;
  for (const auto& [from, to] : thread.world().part<Scene>().branches) {
    if (done + sizeof(BranchEntry) > bytes) break;
    write_unaligned(target.bytes + done, BranchEntry{from, to, 0});
    done += sizeof(BranchEntry);
  }
  return done == 0 ? -ENOENT : done;
}

std::int64_t read_branches(Thread& thread, Context /*context*/, Output target, std::uint32_t bytes,
                           std::uint64_t flags) {
  constexpr std::uint64_t kAskSize = 1;
  const std::size_t count = thread.world().part<Scene>().branches.size();
  if (flags > kAskSize) return -EINVAL;
  if (count == 0) return -ENOENT;
  if (flags == kAskSize) return static_cast<std::int64_t>(count * sizeof(BranchEntry));
  if (target.bytes == nullptr || bytes % sizeof(BranchEntry) != 0) return -EINVAL;
  return bytes == 0 ? 0 : snapshot_branches(thread, target, bytes, 0);
}

}  // namespace

std::vector<Helper> stack_helpers() {
  return {
      implement<helper_id("get_stackid"), get_stack_id, kInWorld>(),
      implement<helper_id("get_stack"), get_stack<Context>, kInWorld>(),
      implement<helper_id("get_task_stack"), get_stack<KernelPointer>, kInWorld>(),
      implement<helper_id("get_branch_snapshot"), snapshot_branches, kInWorld>(),
      implement<helper_id("read_branch_records"), read_branches, kInWorld>(),
  };
}

}  // namespace skep::ukernel
