#include "ukernel/syscalls/struct_ops.h"

#include <algorithm>

namespace skep::ukernel {
namespace {

// The kernel's own words come first in a value, and the table of functions last.
btf::Member table_in(btf::Type value) { return value.member(value.count() - 1); }

}  // namespace

std::unique_ptr<UserMap> make_struct_ops_map(const Command& command,
                                             const uapi::map_create_attr& given, MapSpec spec) {
  require(spec.key_bytes == 4 && spec.max_entries == 1 && spec.extra == 0 &&
              (spec.flags & ~uapi::BPF_F_LINK) == 0 && given.btf_vmlinux_value_type_id != 0 &&
              given.btf_key_type_id == 0 && given.btf_value_type_id == 0,
          EINVAL);
  const std::unique_ptr<Target> target = command.target();
  require(target->has_types(), kNotSupported);
  const btf::Type value = target->types_of("").type(given.btf_vmlinux_value_type_id);
  require(value.is(btf::Kind::kStruct) && value.name().starts_with("bpf_struct_ops_") &&
              value.count() > 1 && table_in(value).name == "data",
          kNotSupported);
  require(value.size_bytes() == spec.value_bytes && spec.value_bytes >= 8, EINVAL);
  spec.name = checked_name(given.map_name);
  command.object<const btf::Btf>(given.btf_fd);
  return std::make_unique<StructOpsMap>(std::move(spec), value.id());
}

int update_struct_ops(const Command& command, StructOpsMap& map, ByteView key, ByteView value,
                      std::uint64_t flags) {
  require(flags == 0, EINVAL);
  require(index_in(key.data()) == 0, E2BIG);
  const std::unique_ptr<Target> target = command.target();
  const btf::Btf& types = target->types_of("");
  const btf::Member data = table_in(types.type(map.kernel_type()));
  const btf::Type table = types.type(data.type);
  require(std::ranges::count(slice(value, 0, data.offset_bits / 8), 0) == data.offset_bits / 8,
          EINVAL);
  Bytes kept = to_bytes(value);
  std::vector<std::shared_ptr<UserProgram>> programs;
  for (std::uint32_t index = 0; index < table.count(); ++index) {
    const btf::Member member = table.member(index);
    const btf::Type type = types.type(member.type).resolved();
    if (!type.is(btf::Kind::kPointer) || !type.target().resolved().is(btf::Kind::kPrototype))
      continue;
    const std::size_t offset = (std::size_t{data.offset_bits} + member.offset_bits) / 8;
    const auto fd = read_unaligned<std::uint32_t>(slice(value, offset, 8).data());
    if (fd == 0) continue;
    const UserProgram& program = *programs.emplace_back(command.object<UserProgram>(fd));
    const ProgramKind& kind = program.program().kind;
    require(kind.type == ProgramType::kStructOps &&
                kind.target == fmt::format("{}.{}", table.name(), member.name),
            EINVAL);
    write_unaligned(&kept[offset], std::uint64_t{program.id()});
  }
  return map.implement(std::move(kept), std::move(programs));
}

}  // namespace skep::ukernel
