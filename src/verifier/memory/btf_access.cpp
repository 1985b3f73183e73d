// Access through PTR_TO_BTF_ID: a pointer to a struct of the kernel's, or to one that the program
// allocated.
//
// The offset is followed down through nested structs, unions and arrays to the innermost member.
// Loading a member that points to a struct gives another PTR_TO_BTF_ID, and anything else gives a
// scalar, or in newer kernels untyped memory. The kernel catches faults in such loads, so they need
// no test for null.
//
// Trust decides where a pointer may be passed. Arguments and acquired references are trusted, but
// what is loaded through them is not, except for members that the kernel keeps valid always or
// during an RCU section. Its BTF lists those, in structs such as task_struct__safe_rcu.

#include <algorithm>

#include "base/text.h"
#include "btf/c_syntax.h"
#include "linux/name_lists.h"
#include "linux/writable_fields.h"
#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

Flags pass_trust(const Path& path, const Register& holder, const MemberAccess& member) {
  if (holder.has(flag::kUntrusted)) return flag::kUntrusted;
  const Flags tags = flags_of_tags(*member.pointee);
  if (!path.has(Feature::kTrustedPointers)) return tags;
  const Flags ordinary = tags | (member.is_in_union ? flag::kUntrusted : 0);
  if (holder.ref_obj_id == 0 && !holder.has(flag::kTrusted | flag::kRcu)) return ordinary;
  const auto is_promised = [&](std::string_view ending) {
    const std::optional<btf::Type> promises = path.subject.find_promises(holder.type(), ending);
    const std::optional<btf::Member> promised =
        promises ? find_named_member(*promises, member.name) : std::nullopt;
    if (!promised) return false;
    const btf::Type type = promises->btf().type(promised->type);
    return type.is(btf::Kind::kPointer) &&
           type.target().resolved().id() == member.pointee->resolved().id();
  };
  if (is_promised("__safe_trusted")) return ordinary | flag::kTrusted;
  if (is_promised("__safe_trusted_or_null")) return ordinary | flag::kTrusted | flag::kMaybeNull;
  if (!is_in_rcu_section(path)) return flag::kUntrusted;
  if (is_promised("__safe_rcu")) return ordinary | flag::kRcu;
  if (is_promised("__safe_rcu_or_null")) return tags | flag::kRcu | flag::kMaybeNull;
  return has_type_tag(*member.pointee, "rcu") ? ordinary | flag::kRcu | flag::kMaybeNull : ordinary;
}

// Where a WritableField's path leads in this kernel, as an offset and an end.
std::optional<Interval<std::int64_t>> locate(const Subject& subject, std::string_view path) {
  std::int64_t offset = 0;
  std::optional<btf::Type> type;
  for (const std::string_view leg : split(path, '+')) {
    const std::vector<std::string_view> names = split(leg, '.');
    type = subject.find_kernel_type(btf::Kind::kStruct, names.front());
    for (const std::string_view name : std::span(names).subspan(1)) {
      const std::optional<btf::Member> member =
          type ? find_named_member(*type, name) : std::nullopt;
      if (!member) return std::nullopt;
      offset += member->offset_bits / 8;
      type = type->btf().type(member->type).resolved();
    }
  }
  if (!type) return std::nullopt;
  return Interval<std::int64_t>{offset, offset + type->size_bytes()};
}

bool may_write(const Subject& subject, const Register& pointer, const Access& access) {
  if (subject.has(Feature::kWritesNeedTrust) && subject.has(Feature::kTrustedPointers) &&
      pointer.flags == 0)
    return false;
  const std::string_view writer =
      subject.type() == ProgramType::kStructOps ? subject.struct_ops() : info(subject.type()).name;
  return std::ranges::any_of(writable_fields(), [&](const WritableField& field) {
    if (field.holder != pointer.type().name() || !is_one_of(writer, field.writers) ||
        (field.since && !subject.has(*field.since)))
      return false;
    const std::optional<Interval<std::int64_t>> place = locate(subject, field.path);
    return place && access.offset + access.bytes <= place->max &&
           (field.is_written_from_start ? access.offset == place->min
                                        : access.offset >= place->min);
  });
}

void check_usable(Path& path, const Access& access, const Register& pointer) {
  const bool is_own = &pointer.type().btf() == path.subject.program.btf.get();
  if (!is_own && !path.subject.is_gpl() && path.has(Feature::kGplForKernelStructs))
    reject(invalid("Cannot access kernel 'struct {}' from non-GPL compatible program",
                   pointer.type().name()),
           "reading the kernel's {} needs a licence that allows the GPL",
           btf::declare(pointer.type()));
  if (access.offset < 0 || !pointer.value.is_zero())
    blame(access.offset < 0
              ? denied("R{} is ptr_{} invalid negative access: off={}", access.base,
                       pointer.type().name(), access.offset)
              : denied("R{} is ptr_{} invalid variable offset: off={}, var_off={}", access.base,
                       pointer.type().name(), access.offset, log_bits(pointer)),
          access.base, advice::kProbeRead,
          "a struct can only be accessed at constant offsets from its start");
  if (pointer.has(flag::kUser))
    blame(denied("R{} is ptr_{} access user memory: off={}", access.base, pointer.type().name(),
                 access.offset),
          access.base, advice::kProbeRead, "this {} user space's memory directly", access.verb());
  if (pointer.has(flag::kPerCpu))
    blame(denied("R{} is ptr_{} access percpu memory: off={}", access.base, pointer.type().name(),
                 access.offset),
          access.base, "call bpf_this_cpu_ptr() or bpf_per_cpu_ptr() first",
          "this accesses a per-CPU pointer directly");
  if (access.writes &&
      (pointer.has(flag::kUntrusted) ||
       (!pointer.has(flag::kAllocated) && !may_write(path.subject, pointer, access))))
    blame(denied("only read is supported"), access.base, advice::kNone,
          "this writes to {} at offset {}, which a program can only read",
          btf::declare(pointer.type()), access.offset);
  if (!pointer.has(flag::kAllocated)) return;
  for (const SpecialField& field : path.subject.fields_of(pointer.type()).all()) {
    if (access.offset < field.offset + field.bytes && access.offset + access.bytes > field.offset)
      blame(denied("direct access to {} is disallowed", name_of(field.kind)), access.base,
            "use its helpers or kernel functions", "this {} the object's {}", access.verb(),
            name_of(field.kind));
  }
}

Register follow(Path& path, const Register& holder, const MemberAccess& member) {
  const btf::Type pointee = member.pointee->resolved();
  if (!pointee.is_composite() && path.has(Feature::kUntrustedMemLoads))
    return Register::pointer(Kind::kPtrToMem, 0, flag::kReadOnly | flag::kUntrusted);
  if (!pointee.is_composite() || holder.has(flag::kAllocated)) return path.make_scalar();
  Register next = Register::btf_id(pointee, pass_trust(path, holder, member));
  if (next.has(flag::kMaybeNull)) next.id = path.make_id();
  if (next.has(flag::kTrusted) && path.has(Feature::kBorrowedPointers))
    next.owner = lifetime_of(holder);
  return next;
}

Register read_member(Path& path, const Access& access, const Register& pointer) {
  using enum MemberAccess::Outcome;
  const MemberAccess member =
      find_member(pointer.type(), access.offset, access.bytes,
                  pointer.has(flag::kAllocated) && path.has(Feature::kAllocatedStructsEnd));
  if (member.outcome == kNoMember)
    blame(access.offset + access.bytes > pointer.type().size_bytes()
              ? denied("access beyond struct {} at off {} size {}", pointer.type().name(),
                       access.offset, access.bytes)
              : invalid("struct {} doesn't have field at offset {}", pointer.type().name(),
                        access.offset),
          access.base, advice::kProbeRead, "{} has no member of {} at offset {}",
          btf::declare(pointer.type()), count_of(access.bytes, "byte"), access.offset);
  if (member.outcome == kPartOfPointer)
    blame(denied("cannot access ptr member {} with off {} size {}", member.name, access.offset,
                 access.bytes),
          access.base, advice::kNone, "this {} part of the pointer {}", access.verb(), member.name);
  if (member.outcome == kPastMember && !(member.is_in_union && path.has(Feature::kUnionAccess))) {
    blame(denied("access beyond the end of member {} with off {} size {}", member.name,
                 access.offset, access.bytes),
          access.base, advice::kProbeRead, "this {} {}, past the end of the member {}",
          access.verb(), count_of(access.bytes, "byte"), member.name);
  }
  return member.outcome == kPointer ? follow(path, pointer, member) : path.make_scalar();
}

}  // namespace

Flags flags_of_tags(btf::Type pointee) {
  return (has_type_tag(pointee, "user") ? flag::kUser : 0) |
         (has_type_tag(pointee, "percpu") ? flag::kPerCpu : 0);
}

bool is_freed_by_rcu(btf::Type type) {
  return is_one_of(type.name(),
                   "task_struct cgroup bpf_cpumask bpf_crypto_ctx bpf_ksock prog_test_ref_kfunc");
}

Register access_btf_id(Path& path, const Access& access) {
  const Register pointer = path.at(access.base);
  check_usable(path, access, pointer);
  // What may be written of a kernel struct goes by offsets, and not by its members.
  if (access.writes && !pointer.has(flag::kAllocated)) return {};
  return read_member(path, access, pointer);
}

// A program may read the kernel's own struct for a map.
Register access_map_struct(Path& path, const Access& access) {
  using enum MapType;
  std::string_view name;
  switch (path.map_of(path.at(access.base)).spec.type) {
    case kArray:
    case kPercpuArray:
    case kProgArray:
    case kPerfEventArray:
    case kCgroupArray:
    case kArrayOfMaps: name = "bpf_array"; break;
    case kHash:
    case kPercpuHash:
    case kLruHash:
    case kLruPercpuHash:
    case kHashOfMaps: name = "bpf_htab"; break;
    case kLpmTrie: name = "lpm_trie"; break;
    case kStackTrace: name = "bpf_stack_map"; break;
    case kDevmap:
    case kDevmapHash: name = "bpf_dtab"; break;
    case kSockmap: name = "bpf_stab"; break;
    case kSockhash: name = "bpf_shtab"; break;
    case kCpumap: name = "bpf_cpu_map"; break;
    case kXskmap: name = "xsk_map"; break;
    case kCgroupStorage:
    case kPercpuCgroupStorage: name = "bpf_cgroup_storage_map"; break;
    case kReuseportSockarray: name = "reuseport_array"; break;
    case kQueue:
    case kStack: name = "bpf_queue_stack"; break;
    case kRingbuf:
    case kUserRingbuf: name = "bpf_ringbuf_map"; break;
    case kBloomFilter: name = "bpf_bloom_filter"; break;
    case kArena: name = "bpf_arena"; break;
    default: name = "bpf_local_storage_map"; break;
  }
  if (!path.has(Feature::kMapPtrAccess))
    blame(denied("R{} invalid mem access 'map_ptr'", access.base), access.base, advice::kNone,
          "this kernel lets no program look inside a map");
  if (access.offset < 0 || access.writes)
    blame(access.writes ? denied("only read from bpf_array is supported")
                        : denied("R{} is bpf_array invalid negative access: off={}", access.base,
                                 access.offset),
          access.base, advice::kNone, "a map's own struct can only be read, from its start on");
  return read_member(path, access,
                     Register::btf_id(path.subject.kernel_struct(name),
                                      path.has(Feature::kTrustedPointers) ? flag::kTrusted : 0));
}

}  // namespace skep::verifier
