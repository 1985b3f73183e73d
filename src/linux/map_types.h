#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "linux/version.h"
#include "uapi/numbers.h"

namespace skep {

enum class MapType : std::uint32_t {
  kUnspec = uapi::BPF_MAP_TYPE_UNSPEC,
  kHash = uapi::BPF_MAP_TYPE_HASH,
  kArray = uapi::BPF_MAP_TYPE_ARRAY,
  kProgArray = uapi::BPF_MAP_TYPE_PROG_ARRAY,
  kPerfEventArray = uapi::BPF_MAP_TYPE_PERF_EVENT_ARRAY,
  kPercpuHash = uapi::BPF_MAP_TYPE_PERCPU_HASH,
  kPercpuArray = uapi::BPF_MAP_TYPE_PERCPU_ARRAY,
  kStackTrace = uapi::BPF_MAP_TYPE_STACK_TRACE,
  kCgroupArray = uapi::BPF_MAP_TYPE_CGROUP_ARRAY,
  kLruHash = uapi::BPF_MAP_TYPE_LRU_HASH,
  kLruPercpuHash = uapi::BPF_MAP_TYPE_LRU_PERCPU_HASH,
  kLpmTrie = uapi::BPF_MAP_TYPE_LPM_TRIE,
  kArrayOfMaps = uapi::BPF_MAP_TYPE_ARRAY_OF_MAPS,
  kHashOfMaps = uapi::BPF_MAP_TYPE_HASH_OF_MAPS,
  kDevmap = uapi::BPF_MAP_TYPE_DEVMAP,
  kSockmap = uapi::BPF_MAP_TYPE_SOCKMAP,
  kCpumap = uapi::BPF_MAP_TYPE_CPUMAP,
  kXskmap = uapi::BPF_MAP_TYPE_XSKMAP,
  kSockhash = uapi::BPF_MAP_TYPE_SOCKHASH,
  kCgroupStorage = uapi::BPF_MAP_TYPE_CGROUP_STORAGE,
  kReuseportSockarray = uapi::BPF_MAP_TYPE_REUSEPORT_SOCKARRAY,
  kPercpuCgroupStorage = uapi::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE,
  kQueue = uapi::BPF_MAP_TYPE_QUEUE,
  kStack = uapi::BPF_MAP_TYPE_STACK,
  kSkStorage = uapi::BPF_MAP_TYPE_SK_STORAGE,
  kDevmapHash = uapi::BPF_MAP_TYPE_DEVMAP_HASH,
  kStructOps = uapi::BPF_MAP_TYPE_STRUCT_OPS,
  kRingbuf = uapi::BPF_MAP_TYPE_RINGBUF,
  kInodeStorage = uapi::BPF_MAP_TYPE_INODE_STORAGE,
  kTaskStorage = uapi::BPF_MAP_TYPE_TASK_STORAGE,
  kBloomFilter = uapi::BPF_MAP_TYPE_BLOOM_FILTER,
  kUserRingbuf = uapi::BPF_MAP_TYPE_USER_RINGBUF,
  kCgrpStorage = uapi::BPF_MAP_TYPE_CGRP_STORAGE,
  kArena = uapi::BPF_MAP_TYPE_ARENA,
  kInsnArray = uapi::BPF_MAP_TYPE_INSN_ARRAY,
  kRhash = uapi::BPF_MAP_TYPE_RHASH,
};

inline constexpr MapType kLastMapType = MapType::kRhash;

// A type that we do not know counts as kUnspec.
class MapTypeSet {
 public:
  constexpr MapTypeSet() = default;
  constexpr MapTypeSet(std::initializer_list<MapType> types) {
    for (const MapType type : types) bits_ |= bit_of(type);
  }

  static constexpr MapTypeSet all() {
    MapTypeSet set;
    set.bits_ = ~std::uint64_t{0};
    return set;
  }

  constexpr bool contains(MapType type) const { return (bits_ & bit_of(type)) != 0; }
  constexpr bool includes(MapTypeSet other) const { return (other.bits_ & ~bits_) == 0; }
  constexpr void insert(MapType type) { bits_ |= bit_of(type); }
  constexpr void erase(MapType type) { bits_ &= ~bit_of(type); }

  constexpr MapTypeSet operator|(MapTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  constexpr bool operator==(const MapTypeSet&) const = default;

 private:
  static constexpr std::uint64_t bit_of(MapType type) {
    return std::uint64_t{1} << (type <= kLastMapType ? static_cast<unsigned>(type) : 0);
  }

  std::uint64_t bits_ = 0;
};

// What a map holds, which decides how it is filled and shown.
enum class MapContents : std::uint8_t {
  kIndexed,   // A value at every index.
  kKeyed,     // Values under keys that come and go.
  kSequence,  // Values without keys, which are read by removing them.
  kFilter,    // Only the answer to "was this value added?".
  kEvents,    // Records on their way to user space.
  kPrograms,
  kMaps,
  kTargets,  // Places to redirect a packet to.
  kKernelObjects,
};

struct SizeRange {
  std::uint32_t least;
  std::uint32_t most;
  std::uint32_t step = 1;
};

// The most that any kernel's BPF_MAP_CREATE takes for a type.
struct MapLimits {
  SizeRange key_bytes;
  SizeRange value_bytes;
  std::uint32_t flags;  // Those allowed.
  std::uint32_t needed_flags = 0;
  std::uint32_t most_entries = ~0U;  // Zero for storage, which has a value for each of its owners.
};

struct MapTypeInfo {
  std::string_view name;
  KernelVersion since;
  MapContents contents = MapContents::kKernelObjects;
  bool per_cpu = false;
  std::optional<MapLimits> limits;  // Absent for a type that no definition makes.
  std::string_view option;          // Of the configuration, if some kernels are built without it.

  bool is_storage() const { return limits && limits->most_entries == 0; }
};

// A type that we do not know has an empty name.
const MapTypeInfo& info(MapType type);
std::string name_of(MapType type);
std::optional<MapType> find_map_type(std::string_view name);

// Flags for creating a map.
namespace map_flag {
inline constexpr std::uint32_t kNoPrealloc = uapi::BPF_F_NO_PREALLOC;
inline constexpr std::uint32_t kNoCommonLru = uapi::BPF_F_NO_COMMON_LRU;
inline constexpr std::uint32_t kNumaNode = uapi::BPF_F_NUMA_NODE;
inline constexpr std::uint32_t kUserReadOnly = uapi::BPF_F_RDONLY;
inline constexpr std::uint32_t kUserWriteOnly = uapi::BPF_F_WRONLY;
inline constexpr std::uint32_t kStackBuildIds = uapi::BPF_F_STACK_BUILD_ID;
inline constexpr std::uint32_t kZeroSeed = uapi::BPF_F_ZERO_SEED;
inline constexpr std::uint32_t kProgramReadOnly = uapi::BPF_F_RDONLY_PROG;
inline constexpr std::uint32_t kProgramWriteOnly = uapi::BPF_F_WRONLY_PROG;
inline constexpr std::uint32_t kClone = uapi::BPF_F_CLONE;
inline constexpr std::uint32_t kMappable = uapi::BPF_F_MMAPABLE;
inline constexpr std::uint32_t kPreserveElements = uapi::BPF_F_PRESERVE_ELEMS;
inline constexpr std::uint32_t kInnerMap = uapi::BPF_F_INNER_MAP;
inline constexpr std::uint32_t kSignalOnFault = uapi::BPF_F_SEGV_ON_FAULT;
inline constexpr std::uint32_t kNoUserConversion = uapi::BPF_F_NO_USER_CONV;
inline constexpr std::uint32_t kOverwrite = uapi::BPF_F_RB_OVERWRITE;
}  // namespace map_flag

// "BPF_F_NO_PREALLOC | 0x2000"
std::string name_map_flags(std::uint32_t flags);

// Flags for updating an element.
namespace update_flag {
inline constexpr std::uint64_t kAny = uapi::BPF_ANY;
inline constexpr std::uint64_t kNoExist = uapi::BPF_NOEXIST;
inline constexpr std::uint64_t kExist = uapi::BPF_EXIST;
inline constexpr std::uint64_t kLock = uapi::BPF_F_LOCK;
}  // namespace update_flag

}  // namespace skep
