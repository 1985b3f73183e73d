#include "linux/map_types.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace skep {
namespace {

using enum MapContents;
using namespace map_flag;

constexpr SizeRange kNoBytes{0, 0};
constexpr SizeRange kWord{4, 4};
constexpr SizeRange kWordOrTwo{4, 8, 4};
constexpr SizeRange kSmall{1, (4U << 20) - 64};  // What the kernel can allocate in one piece.
constexpr SizeRange kPerCpuBytes{1, 32U << 10};
constexpr SizeRange kStorageBytes{1, 0xffff - 128};
constexpr SizeRange kCgroupKey{8, 16, 8};
constexpr SizeRange kHuge{1, 0x7fff'ffff};

constexpr std::uint32_t kUserRights = kUserReadOnly | kUserWriteOnly;
constexpr std::uint32_t kRights = kUserRights | kProgramReadOnly | kProgramWriteOnly;
constexpr std::uint32_t kReferenceFlags = kUserRights | kNumaNode;
constexpr std::uint32_t kDataFlags = kRights | kNumaNode;
constexpr std::uint32_t kHashFlags = kRights | kZeroSeed | kNoPrealloc;
constexpr std::uint32_t kLruFlags = kRights | kZeroSeed | kNoCommonLru;

// The buckets' count is a power of two, and their size must fit 32 bits.
constexpr std::uint32_t kMostHashed = 1U << 27;

constexpr MapLimits hashed(SizeRange value, std::uint32_t flags) {
  return {kSmall, value, flags, 0, kMostHashed};
}

constexpr MapLimits kArray{kWord, kHuge, kDataFlags | kMappable | kInnerMap};
constexpr MapLimits kDescriptors{kWord, kWord, kReferenceFlags};
constexpr MapLimits kPerfEvents{kWord, kWord, kReferenceFlags | kPreserveElements};
constexpr MapLimits kStacks{
    kWord, {8, kHuge.most, 8}, kReferenceFlags | kStackBuildIds, 0, 1U << 31};
constexpr MapLimits kTrie{{5, 260}, kSmall, kDataFlags | kNoPrealloc, kNoPrealloc};
constexpr MapLimits kDevices{kWord, kWordOrTwo, kReferenceFlags};
constexpr MapLimits kHashedDevices{kWord, kWordOrTwo, kReferenceFlags, 0, 1U << 31};
constexpr MapLimits kSockets{kWord, kWordOrTwo, kReferenceFlags, 0, kHuge.most};
constexpr MapLimits kHashedSockets{{1, 512}, kWordOrTwo, kReferenceFlags, 0, kMostHashed};
constexpr MapLimits kKeyless{kNoBytes, kSmall, kDataFlags};
constexpr MapLimits kLocal{kWord, kStorageBytes, kNoPrealloc | kClone, kNoPrealloc, 0};
constexpr MapLimits kPages{kNoBytes, kNoBytes, kMappable | kSignalOnFault | kNoUserConversion,
                           kMappable};
constexpr MapLimits kResizable{{1, 0xffff}, kSmall, kDataFlags | kNoPrealloc, kNoPrealloc};

// In the order of MapType: name, first kernel, contents, whether per CPU, limits, option.
// clang-format off
constexpr auto kMapTypes = std::to_array<MapTypeInfo>({
    {"unspec", {3, 18}, kKernelObjects},
    {"hash", {3, 19}, kKeyed, false, hashed(kSmall, kHashFlags | kNumaNode)},
    {"array", {3, 19}, kIndexed, false, kArray},
    {"prog_array", {4, 2}, kPrograms, false, kDescriptors},
    {"perf_event_array", {4, 3}, kEvents, false, kPerfEvents},
    {"percpu_hash", {4, 6}, kKeyed, true, hashed(kPerCpuBytes, kHashFlags)},
    {"percpu_array", {4, 6}, kIndexed, true, MapLimits{kWord, kPerCpuBytes, kRights}},
    {"stack_trace", {4, 6}, kKernelObjects, false, kStacks},
    {"cgroup_array", {4, 8}, kKernelObjects, false, kDescriptors},
    {"lru_hash", {4, 10}, kKeyed, false, hashed(kSmall, kLruFlags | kNumaNode)},
    {"lru_percpu_hash", {4, 10}, kKeyed, true, hashed(kPerCpuBytes, kLruFlags)},
    {"lpm_trie", {4, 11}, kKeyed, false, kTrie},
    {"array_of_maps", {4, 12}, kMaps, false, kDescriptors},
    {"hash_of_maps", {4, 12}, kMaps, false, hashed(kWord, kHashFlags | kNumaNode)},
    {"devmap", {4, 14}, kTargets, false, kDevices},
    {"sockmap", {4, 14}, kKernelObjects, false, kSockets},
    {"cpumap", {4, 15}, kTargets, false, MapLimits{kWord, kWordOrTwo, kNumaNode}},
    {"xskmap", {4, 18}, kTargets, false, kDescriptors, "CONFIG_XDP_SOCKETS"},
    {"sockhash", {4, 18}, kKernelObjects, false, kHashedSockets},
    {"cgroup_storage", {4, 19}, kKernelObjects, false,
     MapLimits{kCgroupKey, kStorageBytes, kDataFlags, 0, 0}, "CONFIG_CGROUP_BPF"},
    {"reuseport_sockarray", {4, 19}, kKernelObjects, false,
     MapLimits{kWord, kWordOrTwo, kDataFlags}},
    {"percpu_cgroup_storage", {4, 20}, kKernelObjects, true,
     MapLimits{kCgroupKey, kPerCpuBytes, kDataFlags, 0, 0}, "CONFIG_CGROUP_BPF"},
    {"queue", {4, 20}, kSequence, false, kKeyless},
    {"stack", {4, 20}, kSequence, false, kKeyless},
    {"sk_storage", {5, 2}, kKernelObjects, false, kLocal},
    {"devmap_hash", {5, 4}, kTargets, false, kHashedDevices},
    {"struct_ops", {5, 6}, kKernelObjects},
    {"ringbuf", {5, 8}, kEvents, false, MapLimits{kNoBytes, kNoBytes, kNumaNode | kOverwrite}},
    {"inode_storage", {5, 10}, kKernelObjects, false, kLocal, "CONFIG_BPF_LSM"},
    {"task_storage", {5, 11}, kKernelObjects, false, kLocal},
    {"bloom_filter", {5, 16}, kFilter, false, MapLimits{kNoBytes, kSmall, kDataFlags | kZeroSeed}},
    {"user_ringbuf", {6, 1}, kKernelObjects, false, MapLimits{kNoBytes, kNoBytes, kNumaNode}},
    {"cgrp_storage", {6, 2}, kKernelObjects, false, kLocal},
    {"arena", {6, 9}, kKernelObjects, false, kPages},
    {"insn_array", {6, 19}, kKernelObjects, false, MapLimits{kWord, {16, 16}, 0}},
    {"rhash", {7, 2}, kKeyed, false, kResizable},
});
// clang-format on
static_assert(kMapTypes.size() == static_cast<std::size_t>(kLastMapType) + 1);

}  // namespace

const MapTypeInfo& info(MapType type) {
  static constexpr MapTypeInfo kUnknown{};
  const auto index = static_cast<std::size_t>(type);
  return index < kMapTypes.size() ? kMapTypes[index] : kUnknown;
}

std::string name_of(MapType type) {
  const std::string_view name = info(type).name;
  return name.empty() ? fmt::format("type {}", static_cast<unsigned>(type)) : std::string(name);
}

std::string name_map_flags(std::uint32_t flags) {
  static constexpr auto kNames = std::to_array<std::pair<std::uint32_t, std::string_view>>({
      {kNoPrealloc, "NO_PREALLOC"},
      {kNoCommonLru, "NO_COMMON_LRU"},
      {kNumaNode, "NUMA_NODE"},
      {kUserReadOnly, "RDONLY"},
      {kUserWriteOnly, "WRONLY"},
      {kStackBuildIds, "STACK_BUILD_ID"},
      {kZeroSeed, "ZERO_SEED"},
      {kProgramReadOnly, "RDONLY_PROG"},
      {kProgramWriteOnly, "WRONLY_PROG"},
      {kClone, "CLONE"},
      {kMappable, "MMAPABLE"},
      {kPreserveElements, "PRESERVE_ELEMS"},
      {kInnerMap, "INNER_MAP"},
      {kSignalOnFault, "SEGV_ON_FAULT"},
      {kNoUserConversion, "NO_USER_CONV"},
      {kOverwrite, "RB_OVERWRITE"},
  });
  std::vector<std::string> names;
  for (const auto& [flag, name] : kNames) {
    if ((flags & flag) != 0) names.push_back(fmt::format("BPF_F_{}", name));
    flags &= ~flag;
  }
  if (flags != 0) names.push_back(fmt::format("{:#x}", flags));
  return join(names, " | ");
}

std::optional<MapType> find_map_type(std::string_view name) {
  const auto* found = std::ranges::find(kMapTypes, name, &MapTypeInfo::name);
  if (found == kMapTypes.end()) return std::nullopt;
  return static_cast<MapType>(found - kMapTypes.begin());
}

}  // namespace skep
