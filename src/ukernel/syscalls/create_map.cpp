// BPF_MAP_CREATE. The rules for a definition are in object/map_rules.h, which gives their reasons
// in words. This adds the error number that Linux has for each.

#include <algorithm>

#include "object/map_rules.h"
#include "ukernel/maps/event_maps.h"
#include "ukernel/objects.h"
#include "ukernel/syscalls/command.h"
#include "ukernel/syscalls/struct_ops.h"
#include "verifier/loading/create_map.h"
#include "verifier/loading/field_rules.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kDescriptorFlags = map_flag::kUserReadOnly | map_flag::kUserWriteOnly;

// Most mistakes are EINVAL. If one thing is changed and none is left, it was that thing.
void check_shape(MapSpec spec) {
  const std::optional<MapLimits>& limits = info(spec.type).limits;
  if (!limits) throw Errno{EINVAL};
  spec.inner = std::make_shared<const MapSpec>();
  if (!find_mistake(spec)) return;

  const bool is_lru = spec.type == MapType::kLruHash || spec.type == MapType::kLruPercpuHash;
  const std::uint32_t stray = spec.flags & ~(limits->flags | map_flag::kNumaNode);
  const bool has_valid_rights =
      (~spec.flags & (map_flag::kProgramReadOnly | map_flag::kProgramWriteOnly)) != 0;
  require(!is_lru || stray != map_flag::kNoPrealloc || spec.extra != 0 || !has_valid_rights,
          kNotSupported);

  if (spec.type == MapType::kLpmTrie) throw Errno{EINVAL};
  const auto shrink = [](std::uint32_t& bytes, SizeRange allowed) {
    constexpr std::uint32_t kLarge = 4096;
    if (allowed.most > kLarge) bytes = std::min(bytes, kLarge);
  };
  shrink(spec.key_bytes, limits->key_bytes);
  shrink(spec.value_bytes, limits->value_bytes);
  if (limits->most_entries != 0)
    spec.max_entries = std::min(spec.max_entries, limits->most_entries);
  throw Errno{find_mistake(spec) ? EINVAL : E2BIG};
}

std::shared_ptr<const MapSpec> find_inner_spec(const Command& command, std::uint32_t fd) {
  MapSpec inner = command.object<UserMap>(fd)->spec();
  require(inner.inner == nullptr, EINVAL);
  require(inner.type != MapType::kProgArray && inner.type != MapType::kCgroupStorage &&
              inner.type != MapType::kPercpuCgroupStorage,
          kNotSupported);
  return std::make_shared<const MapSpec>(std::move(inner));
}

void check_key_type(const MapSpec& spec, btf::Type value) {
  constexpr MapTypeSet kUntyped{MapType::kStackTrace, MapType::kPerfEventArray,
                                MapType::kCgroupArray, MapType::kSockmap, MapType::kSockhash};
  const MapTypeInfo& type = info(spec.type);
  require(!kUntyped.contains(spec.type) && type.contents != MapContents::kMaps &&
              type.contents != MapContents::kTargets,
          kNotSupported);
  const std::optional<btf::Type> key = spec.key();
  if (!key) {
    const bool is_section = type.contents == MapContents::kIndexed && spec.max_entries == 1 &&
                            value.is(btf::Kind::kSection);
    require(is_section || spec.type == MapType::kBloomFilter, EINVAL);
    return;
  }
  require(!verifier::find_unfit_key(spec), EINVAL);
  require(spec.type != MapType::kLpmTrie || key->resolved().is(btf::Kind::kStruct), EINVAL);
}

void add_types(const Command& command, const uapi::map_create_attr& given, MapSpec& spec) {
  spec.btf = command.object<const btf::Btf>(given.btf_fd);
  spec.value_type = TypeId{given.btf_value_type_id};
  if (given.btf_key_type_id != 0) {
    spec.key_type = TypeId{given.btf_key_type_id};
    require(spec.btf->type(given.btf_key_type_id).size_bytes() == spec.key_bytes, EINVAL);
  }
  require(spec.key_type || info(spec.type).contents != MapContents::kSequence, EINVAL);
  const btf::Type value = spec.btf->type(given.btf_value_type_id);
  require(value.size_bytes() == spec.value_bytes, EINVAL);
  const auto fields = verifier::find_known_fields(value, command.kernel());
  if (verifier::find_misplaced_field(spec, fields, command.kernel())) {
    const bool is_limited =
        (spec.flags & (map_flag::kProgramReadOnly | map_flag::kProgramWriteOnly)) != 0;
    throw Errno{is_limited ? EACCES : EOPNOTSUPP};
  }
  check_key_type(spec, value);
}

}  // namespace

int commands::map_create(const Command& command) {
  const auto given = command.attributes_through(&uapi::map_create_attr::map_token_fd);
  const bool is_struct_ops = static_cast<MapType>(given.map_type) == MapType::kStructOps;
  require(given.btf_vmlinux_value_type_id == 0 || is_struct_ops, EINVAL);
  require(given.btf_key_type_id == 0 || given.btf_value_type_id != 0, EINVAL);
  require(command.kernel().has(static_cast<MapType>(given.map_type)), EINVAL);
  OpenFile file = with_rights(given.map_flags);
  require((given.map_flags & map_flag::kNumaNode) == 0 || given.numa_node == 0, EINVAL);
  MapSpec spec{.type = static_cast<MapType>(given.map_type),
               .key_bytes = given.key_size,
               .value_bytes = given.value_size,
               .max_entries = given.max_entries,
               .flags = given.map_flags,
               .extra = given.map_extra};
  if (is_struct_ops) {
    file.object = hold_for_user(
        command.shared(), adopt_map(command.shared(), make_struct_ops_map(command, given, spec)));
    return command.open(file);
  }
  check_shape(spec);
  require(!find_lack(spec, command.kernel(), possible_cpus()), EINVAL);
  require(given.map_ifindex == 0, EINVAL);
  require(!info(spec.type).is_storage() || (spec.flags & map_flag::kNoPrealloc) == 0 ||
              given.btf_key_type_id != 0,
          EINVAL);
  spec.flags &= ~kDescriptorFlags;
  if (info(spec.type).contents == MapContents::kMaps)
    spec.inner = find_inner_spec(command, given.inner_map_fd);
  spec.name = checked_name(given.map_name);
  if (given.btf_value_type_id != 0) add_types(command, given, spec);
  try {
    const std::shared_ptr<UserMap> map = create_map(command.shared(), spec);
    if (auto* events = dynamic_cast<PerfEventArray*>(map.get()))
      events->has_slots = !command.process().is_ours();
    file.object = hold_for_user(command.shared(), map);
  } catch (const Error&) {
    return -ENOMEM;
  }
  return command.open(file);
}

}  // namespace skep::ukernel
