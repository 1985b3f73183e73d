#include "verifier/loading/create_map.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "btf/c_syntax.h"
#include "linux/features.h"
#include "object/map_rules.h"
#include "verifier/loading/field_rules.h"

namespace skep::verifier {
namespace {

constexpr std::uint32_t kTargetPageBytes = 4096;

constexpr MapTypeSet kNeedsTypes{MapType::kSkStorage, MapType::kInodeStorage, MapType::kTaskStorage,
                                 MapType::kCgrpStorage};
constexpr MapTypeSet kNeverInner{MapType::kProgArray,           MapType::kArrayOfMaps,
                                 MapType::kHashOfMaps,          MapType::kCgroupStorage,
                                 MapType::kPercpuCgroupStorage, MapType::kInsnArray};

bool is_integer_of(btf::Type type, std::uint32_t bytes) {
  return type.resolved().is(btf::Kind::kInt) && type.size_bytes() == bytes;
}

bool has_member(btf::Type type, std::string_view name) {
  for (std::uint32_t i = 0; i < type.count(); ++i) {
    if (type.member(i).name == name) return true;
  }
  return false;
}

class Creation {
 public:
  Creation(const Target& target, std::uint32_t cpus, const std::string& types_refusal)
      : target_(target.share()),
        kernel_(target_->kernel()),
        cpus_(cpus),
        types_refusal_(types_refusal) {}

  MapVerdict verdict;
  std::string why_untyped;

  // Whether it has a spin lock that the kernel knows of.
  bool create(MapSpec& spec, std::string_view subject) {
    if (!info(spec.type).limits) {
      refuse(subject, fmt::format("no definition can make a map of {}{}",
                                  info(spec.type).name.empty() ? "" : "type ", name_of(spec.type)));
      return false;
    }
    const MapSpec settled = settle(spec);
    std::optional<Message> refusal = find_lack(settled, kernel_, cpus_);
    if (kernel_.has(spec.type)) {
      if (auto mistake = find_mistake(settled, kTargetPageBytes)) refusal = std::move(mistake);
    }
    if (!refusal) refusal = check_configuration(settled);
    if (refusal) refuse(subject, *refusal);
    if (spec.inner != nullptr && subject.empty()) create_inner(spec);
    return apply_types(spec, subject);
  }

 private:
  void refuse(std::string_view subject, const Message& cause) {
    if (verdict.refusal.empty()) verdict.refusal = Message(subject) + cause;
  }

  // With the least that a loader could choose for what is left open.
  MapSpec settle(MapSpec spec) {
    std::vector<std::string> open;
    if (spec.max_entries == 0 && !info(spec.type).is_storage()) {
      spec.max_entries = spec.is_ring_buffer() ? kTargetPageBytes : 1;
      open.emplace_back("max_entries");
    }
    if (spec.type == MapType::kStackTrace && spec.value_bytes == 0) {
      spec.value_bytes = 32;
      open.emplace_back("value size");
    }
    if (info(spec.type).contents == MapContents::kMaps && spec.inner == nullptr) {
      spec.inner = std::make_shared<const MapSpec>();
      open.emplace_back("inner map");
    }
    if (!open.empty() && verdict.left_open.empty()) {
      verdict.left_open = fmt::format("has no {}{}, which its loader must give", join(open, " or "),
                                      spec.name == "inner" ? " for its inner map" : "");
    }
    return spec;
  }

  // Another build's configuration says nothing.
  std::optional<std::string_view> find_own_option(std::string_view name) {
    const std::optional<std::string_view> value = target_->find_option(name);
    return target_->has_borrowed_config() ? std::nullopt : value;
  }

  std::optional<Message> check_configuration(const MapSpec& spec) {
    const MapTypeInfo& type = info(spec.type);
    if (!type.option.empty() && find_own_option(type.option) == "")
      return fmt::format("maps of type {} need a kernel with {}", type.name, type.option);
    if (spec.type != MapType::kCpumap || spec.max_entries == 1) return std::nullopt;
    const auto most = parse_unsigned(find_own_option("CONFIG_NR_CPUS").value_or(""));
    if (!most || spec.max_entries <= *most) return std::nullopt;
    return fmt::format("its max_entries is {}, but the kernel has CONFIG_NR_CPUS={}",
                       spec.max_entries, *most);
  }

  void create_inner(MapSpec& outer) {
    constexpr std::string_view kSubject = "its inner map: ";
    MapSpec inner = *outer.inner;
    if (kNeverInner.contains(inner.type))
      refuse("", fmt::format("a map of type {} cannot be an inner map", name_of(inner.type)));
    if (create(inner, kSubject) && !kernel_.has(Feature::kLockedInnerMaps)) {
      refuse("", fmt::format("a spin lock in an inner map came in Linux {}",
                             info(Feature::kLockedInnerMaps).since.text()));
    }
    outer.inner = std::make_shared<const MapSpec>(std::move(inner));
  }

  // Of a kptr, if the kernel takes only its own structs there.
  std::optional<std::string> find_own_pointee(btf::Type value,
                                              const std::vector<SpecialField>& fields) {
    for (const SpecialField& field : fields) {
      if (!field.is_kptr() || kernel_.has(Feature::kLocalKptrs) || !target_->has_types()) continue;
      const btf::Type pointee = value.btf().type(field.target);
      if (!target_->find(pointee.kind(), pointee.name())) return std::string(pointee.name());
    }
    return std::nullopt;
  }

  bool apply_types(MapSpec& spec, std::string_view subject) {
    const std::optional<btf::Type> value = spec.value();
    if (!value) {
      if (kNeedsTypes.contains(spec.type))
        refuse(subject, fmt::format("type {} needs BTF: declare its key and value with __type(), "
                                    "and compile with -g",
                                    name_of(spec.type)));
      return false;
    }
    std::vector<SpecialField> fields = find_known_fields(*value, kernel_);
    std::erase_if(fields, [](const SpecialField& field) {
      return field.kind == Special::kListNode || field.kind == Special::kRbNode;
    });
    if (const std::optional<std::string> own = find_own_pointee(*value, fields)) {
      why_untyped = fmt::format("{}a kptr to the object's own struct {} came in Linux {}", subject,
                                *own, info(Feature::kLocalKptrs).since.text());
      std::erase_if(fields, [](const SpecialField& field) { return field.is_kptr(); });
    }
    // Fields that clash are no error here. The kernel just sees none.
    const std::optional<std::string> clash = find_field_clash(*value, fields, kernel_);
    std::optional<std::string> refusal;
    if (!clash) refusal = find_misplaced_field(spec, fields, kernel_);
    if (!refusal) refusal = find_unfit_key(spec);
    if (!types_refusal_.empty()) refusal = types_refusal_;
    if (refusal && kNeedsTypes.contains(spec.type))
      refuse(subject, fmt::format("type {} needs BTF, but {}", name_of(spec.type), *refusal));

    if (!fields.empty() && (refusal || clash))
      why_untyped =
          fmt::format("{}{}", subject, refusal ? *refusal : "its value is unusable: " + *clash);
    const bool is_plain =
        fields.empty() && (value->is(btf::Kind::kSection) || !SpecialFields(*value).all().empty());
    if (refusal || clash || is_plain) spec.value_type.reset();
    return spec.value_type &&
           std::ranges::count(fields, Special::kSpinLock, &SpecialField::kind) != 0;
  }

  std::unique_ptr<Target> target_;
  const KernelDescription& kernel_;
  std::uint32_t cpus_;
  const std::string& types_refusal_;
};

}  // namespace

std::optional<std::string> find_unfit_key(const MapSpec& spec) {
  const std::optional<btf::Type> key = spec.key();
  if (!key) {
    if (spec.value()->is(btf::Kind::kSection)) return std::nullopt;
    return "its key has no type; declare that with __type()";
  }
  std::string_view wanted;
  if (spec.type == MapType::kCgroupStorage && spec.key_bytes == 8) {
    if (!is_integer_of(*key, 8)) wanted = "a 64-bit integer";
  } else if (spec.type == MapType::kCgroupStorage) {
    if (!key->resolved().is(btf::Kind::kStruct) || key->resolved().count() != 2)
      wanted = "struct bpf_cgroup_storage_key";
  } else if (kNeedsTypes.contains(spec.type) || info(spec.type).contents == MapContents::kIndexed) {
    if (!is_integer_of(*key, 4)) wanted = "a 32-bit integer";
  }
  if (wanted.empty()) return std::nullopt;
  return fmt::format("its key is {}, and not {}", btf::declare(*key), wanted);
}

MapVerdict predict_creation(MapPlan& plan, const Target& target, std::uint32_t cpus,
                            const std::string& types_refusal) {
  Creation creation(target, cpus, types_refusal);
  creation.create(plan.spec, "");
  plan.why_untyped = std::move(creation.why_untyped);
  return creation.verdict;
}

Message find_struct_ops_refusal(const Object& object, std::uint32_t section, const Target& target) {
  const std::unique_ptr<Target> own = target.share();
  if (!own->has_types()) return {};
  const DataSection& data = object.sections[section];
  if (data.name.ends_with(".link") &&
      !own->find(btf::Kind::kStruct, "bpf_struct_ops_link", "vmlinux"))
    return "this kernel has no links for struct_ops; put its variables in the section .struct_ops";
  for (const Variable& variable : object.variables) {
    const std::optional<btf::Type> declared =
        variable.section == section ? object.type_of(variable) : std::nullopt;
    if (!declared || !declared->resolved().is(btf::Kind::kStruct)) continue;
    const btf::Type local = declared->resolved();
    const auto found = own->find(btf::Kind::kStruct, btf::without_flavour(local.name()));
    if (!found) return fmt::format("the kernel has no struct {}", local.name());
    // A loader skips a member that the kernel lacks only if it is zero.
    for (std::uint32_t i = 0; i < local.count() && !data.bytes.empty(); ++i) {
      const btf::Member member = local.member(i);
      const btf::Type type = object.btf->type(member.type).resolved();
      if (type.is(btf::Kind::kPointer) || member.bitfield_bits != 0 ||
          has_member(found->type, member.name))
        continue;
      if (!all_zero(
              slice(data.bytes, variable.offset + (member.offset_bits / 8), type.size_bytes())))
        return fmt::format("{} sets {}, which the kernel's struct {} lacks", variable.name,
                           member.name, found->type.name());
    }
  }
  return {};
}

Message find_misfit(const MapSpec& outer, const MapSpec& inner) {
  if (outer.inner == nullptr) return {};
  MapSpec wanted = *outer.inner;
  // The verifier builds an array's size into the programs that use it.
  const bool has_fixed_size =
      (wanted.type == MapType::kArray && (wanted.flags & map_flag::kInnerMap) == 0) ||
      wanted.type == MapType::kXskmap;
  if (!has_fixed_size || wanted.max_entries == 0 || inner.max_entries == 0)
    wanted.max_entries = inner.max_entries;
  wanted.extra = inner.extra;
  if (wanted.has_same_shape(inner)) return {};
  return fmt::format("it starts with {} ({}), which is unlike its inner map ({})", inner.name,
                     inner.describe_shape(), outer.inner->describe_shape());
}

}  // namespace skep::verifier
