#include "ukernel/maps/make_map.h"

#include "base/error.h"
#include "object/map_rules.h"
#include "ukernel/maps/array_map.h"
#include "ukernel/maps/bloom_filter.h"
#include "ukernel/maps/code_maps.h"
#include "ukernel/maps/event_maps.h"
#include "ukernel/maps/hash_map.h"
#include "ukernel/maps/lpm_trie.h"
#include "ukernel/maps/object_maps.h"
#include "ukernel/maps/program_array.h"
#include "ukernel/maps/queue_map.h"
#include "ukernel/maps/reference_maps.h"

namespace skep::ukernel {

std::unique_ptr<UserMap> make_map(const MapSpec& spec, const Shared& shared) {
  if (const std::optional<Message> mistake = find_mistake(spec)) refuse(*mistake);
  const bool has_budget = shared.options.max_memory_bytes != EngineOptions().max_memory_bytes;
  const Footprint footprint = has_budget ? Footprint::kSmall : Footprint::kRoomy;
  switch (spec.type) {
    case MapType::kArray:
    case MapType::kPercpuArray: return std::make_unique<ArrayMap>(spec);
    case MapType::kHash:
    case MapType::kRhash:
    case MapType::kPercpuHash:
    case MapType::kLruHash:
    case MapType::kLruPercpuHash: return std::make_unique<HashMap>(spec, footprint);
    case MapType::kLpmTrie: return std::make_unique<LpmTrie>(spec, footprint);
    case MapType::kQueue:
    case MapType::kStack: return std::make_unique<QueueMap>(spec);
    case MapType::kBloomFilter: return std::make_unique<BloomFilter>(spec);
    case MapType::kProgArray: return std::make_unique<ProgramArray>(spec, shared);
    case MapType::kArrayOfMaps:
    case MapType::kHashOfMaps: return std::make_unique<NestedMap>(spec, shared);
    case MapType::kDevmap:
    case MapType::kDevmapHash:
    case MapType::kCpumap:
    case MapType::kXskmap: return std::make_unique<RedirectMap>(spec);
    case MapType::kRingbuf: return std::make_unique<RingBuffer>(spec);
    case MapType::kUserRingbuf: return std::make_unique<UserRingBuffer>(spec);
    case MapType::kPerfEventArray: return std::make_unique<PerfEventArray>(spec);
    case MapType::kInsnArray: return std::make_unique<InstructionArray>(spec);
    default: break;
  }
  if (std::unique_ptr<UserMap> made = make_object_map(spec, *shared.world)) return made;
  refuse(Remedy::kKernelEngine, "maps of type {} need ", name_of(spec.type));
}

}  // namespace skep::ukernel
