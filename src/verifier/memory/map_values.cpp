#include "btf/c_syntax.h"
#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

Register read_frozen(Path& path, const MapPlan& plan, std::int64_t offset, std::uint32_t bytes) {
  std::uint64_t value = 0;
  if (!plan.contents.empty()) std::memcpy(&value, &plan.contents[offset], bytes);
  return path.make_constant(value);
}

Diagnostic diagnose_field_access(const Register& pointer, const Access& access,
                                 const SpecialField& field) {
  if (!field.is_kptr())
    return denied("{} cannot be accessed directly by load/store", name_of(field.kind));
  if (access.is_by_helper) return denied("kptr cannot be accessed indirectly by helper");
  if (!pointer.has_fixed_offset()) return denied("kptr access cannot have variable offset");
  const std::int64_t offset = access.offset + pointer.value.least();
  if (offset == field.offset) return denied("kptr access size must be BPF_DW");
  return denied("kptr access misaligned expected={} off={}", field.offset, offset);
}

Register access_kptr(Path& path, const Access& access, const btf::Btf& types,
                     const SpecialField& field) {
  const Instruction instruction = path.instruction();
  if (instruction.mode() != MemoryMode::kMemory)
    reject(denied("kptr in map can only be accessed using BPF_MEM instruction mode"),
           "a kptr can only be loaded or stored plainly");
  if (field.kind == Special::kUptr) {
    if (access.writes)
      blame(denied("store to uptr disallowed"), access.base, advice::kNone,
            "only user space can store to a uptr");
    Register shared =
        Register::pointer(Kind::kPtrToMem, types.type(field.target).size_bytes(), flag::kMaybeNull);
    shared.id = path.make_id();
    return shared;
  }
  if (access.writes) {
    if (field.kind != Special::kUntrustedKptr)
      blame(denied("store to referenced kptr disallowed"), access.base, "use bpf_kptr_xchg()",
            "a kptr that holds a reference cannot be stored to");
    if (!access.value && instruction.imm != 0)
      reject(denied("BPF_ST imm must be 0 when storing to kptr at off={}", field.offset),
             "the only constant that a kptr can hold is null");
    if (access.value && !path.at(*access.value).is_null())
      check_kptr_value(path, *access.value, types, field);
    return {};
  }
  Register loaded = point_from_kptr(path, types, field, flag::kMaybeNull);
  const bool is_protected = field.kind == Special::kPerCpuKptr ||
                            (field.kind == Special::kKptr &&
                             (loaded.has(flag::kAllocated) || is_freed_by_rcu(loaded.type())));
  if (is_protected && is_in_rcu_section(path) && path.has(Feature::kRcuKptrs)) {
    loaded.flags |= flag::kRcu;
    if (field.kind == Special::kPerCpuKptr) loaded.flags &= ~flag::kAllocated;
    const SpecialFields& fields = path.subject.fields_of(types.type(field.target));
    if (loaded.has(flag::kAllocated) &&
        (fields.find(Special::kListNode) != nullptr || fields.find(Special::kRbNode) != nullptr))
      loaded.flags |= flag::kNonOwning;
  } else {
    loaded.flags = flag::kMaybeNull | flag::kUntrusted;
  }
  loaded.id = path.make_id();
  return loaded;
}

}  // namespace

// A kptr's type is the kernel's if it has one of that name.
Register point_from_kptr(const Path& path, const btf::Btf& types, const SpecialField& field,
                         Flags flags) {
  const btf::Type own = types.type(field.target);
  if (field.kind == Special::kPerCpuKptr) flags |= flag::kPerCpu;
  const std::optional<btf::Type> kernels =
      path.subject.find_kernel_type(btf::Kind::kStruct, own.name());
  return kernels ? Register::btf_id(*kernels, flags)
                 : Register::btf_id(own, flags | flag::kAllocated);
}

void check_kptr_value(Path& path, std::uint8_t r, const btf::Btf& types,
                      const SpecialField& field) {
  const Register& value = path.at(r);
  const Register wanted =
      point_from_kptr(path, types, field,
                      flag::kMaybeNull | flag::kTrusted | flag::kRcu |
                          (field.kind == Special::kUntrustedKptr ? flag::kUntrusted : 0));
  const bool has_fitting_flags =
      (value.flags & ~wanted.flags) == 0 && value.has(flag::kPerCpu) == wanted.has(flag::kPerCpu);
  if (value.is(Kind::kPtrToBtfId)) check_unmoved(path, r, true);
  if (!value.is(Kind::kPtrToBtfId) || !has_fitting_flags ||
      !starts_with_type(value.type(), value.offset, wanted.type(),
                        field.kind != Special::kUntrustedKptr)) {
    blame(invalid("invalid kptr access, R{} type={} expected=ptr_{}", r, log_full_type(value),
                  wanted.type().name()),
          r, advice::kNone, "this kptr holds a pointer to {}", btf::declare(wanted.type()));
  }
}

void check_map_access(Path& path, const Access& access) {
  const Register& pointer = path.at(access.base);
  const KnownMap& map = path.map_of(pointer);
  const bool is_device_map =
      map.spec.type == MapType::kDevmap || map.spec.type == MapType::kDevmapHash;
  if (access.writes ? (map.spec.flags & map_flag::kProgramReadOnly) != 0 || is_device_map
                    : (map.spec.flags & map_flag::kProgramWriteOnly) != 0) {
    blame(denied("{} map forbidden, value_size={} off={} size={}",
                 access.writes ? "write into" : "read from", map.spec.value_bytes, access.offset,
                 access.bytes),
          access.base, advice::kNone, "this {} {}, which is {} to programs", access.verb(),
          map.spec.name, access.writes ? "read-only" : "write-only");
  }
  check_inside(path, access, map.spec.value_bytes, "a value");
  const std::int64_t first = access.offset + pointer.value.least();
  const std::int64_t end = access.offset + pointer.value.greatest() + access.bytes;
  for (const SpecialField& field : map.fields.all()) {
    if (first >= field.offset + field.bytes || end <= field.offset) continue;
    const bool is_exact = field.is_kptr() && !access.is_by_helper && first == field.offset &&
                          end == first + field.bytes;
    if (!is_exact)
      blame(diagnose_field_access(pointer, access, field), access.base,
            "use its helpers or kernel functions", "this {} the {} at offset {} of the value",
            access.verb(), name_of(field.kind), field.offset);
  }
}

Register access_map_value(Path& path, const Access& access) {
  check_map_access(path, access);
  const Register& pointer = path.at(access.base);
  const KnownMap& map = path.map_of(pointer);
  if (!pointer.has_fixed_offset()) return path.make_scalar();
  const std::int64_t offset = access.offset + pointer.value.least();
  if (const SpecialField* field = map.fields.at(offset))
    return access_kptr(path, access, *map.spec.btf, *field);
  const bool is_known =
      !access.writes && map.frozen != nullptr && path.has(Feature::kReadOnlyMapScalars);
  return is_known ? read_frozen(path, *map.frozen, offset, access.bytes) : path.make_scalar();
}

}  // namespace skep::verifier
