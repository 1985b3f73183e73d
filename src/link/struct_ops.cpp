// The kernel wraps each table of operations in a struct of its own, bpf_struct_ops_NAME, whose
// member `data` is the table. An object declares the table as it pleases, so members go across by
// name, and one that is left zero need not exist in the kernel at all.

#include "link/struct_ops.h"

#include <algorithm>

#include "base/error.h"
#include "btf/c_syntax.h"
#include "btf/compare.h"

namespace skep {
namespace {

std::optional<btf::Member> member_named(btf::Type type, std::string_view name) {
  for (std::uint32_t i = 0; i < type.count(); ++i) {
    if (type.member(i).name == name) return type.member(i);
  }
  return std::nullopt;
}

bool is_set(const btf::Member& member, std::uint32_t bytes, ByteView value) {
  if (member.bitfield_bits == 0) return !all_zero(slice(value, member.offset_bits / 8, bytes));
  for (std::uint64_t i = 0, bit = member.offset_bits; i < member.bitfield_bits; ++i, ++bit) {
    if ((slice(value, bit / 8, 1)[0] >> (bit % 8) & 1) != 0) return true;
  }
  return false;
}

void copy_member(btf::Type ours, ByteView from, btf::Type theirs, MutableByteView to,
                 std::string_view name) {
  // The room for a name differs between kernels.
  const bool is_array = ours.is(btf::Kind::kArray) && theirs.is(btf::Kind::kArray);
  if (is_array && from.size() > to.size() && !to.empty() && all_zero(from.subspan(to.size() - 1)))
    from = from.first(to.size());
  if (!btf::are_same_kind(ours, theirs) || ours.is(btf::Kind::kPointer) ||
      (is_array ? from.size() > to.size() : from.size() != to.size()))
    refuse("its {} does not fit the kernel's {}", btf::declare(ours, name),
           btf::declare(theirs, name));
  std::ranges::copy(from, to.begin());
}

}  // namespace

bool is_struct_ops(const Object& object, const Variable& variable) {
  const std::string& section = object.sections[variable.section].name;
  return section.starts_with(".struct_ops") || section.starts_with("?.struct_ops");
}

StructOpsPlan plan_struct_ops(const Object& object, const Variable& variable, ByteView contents,
                              Target& target) {
  const std::optional<btf::Type> declared = object.type_of(variable);
  if (!declared) fail("it has no type; compile it with -g");
  const btf::Type ours = declared->resolved();
  if (!ours.is(btf::Kind::kStruct)) fail("it is not a struct");
  StructOpsPlan plan{.name = variable.name,
                     .table = std::string(btf::without_flavour(ours.name()))};
  const std::optional<Target::Found> wrapper =
      target.find(btf::Kind::kStruct, "bpf_struct_ops_" + plan.table);
  const std::optional<btf::Member> data =
      wrapper ? member_named(wrapper->type, "data") : std::nullopt;
  if (!wrapper && plan.table == "sched_ext_ops")
    refuse("this kernel has no sched_ext, which takes Linux 6.12 and CONFIG_SCHED_CLASS_EXT");
  if (!wrapper || !data) refuse("this kernel lets no program implement struct {}", plan.table);
  const btf::Type theirs = wrapper->type.btf().type(data->type).resolved();
  plan.module = wrapper->module;
  plan.value_type = wrapper->type.id();
  plan.value.resize(wrapper->type.size_bytes());

  const Bytes given = contents.empty()
                          ? Bytes(variable.size_bytes)
                          : to_bytes(slice(contents, variable.offset, variable.size_bytes));
  const std::vector<Reference>& references = object.sections[variable.section].references;
  for (std::uint32_t i = 0; i < ours.count(); ++i) {
    const btf::Member member = ours.member(i);
    const btf::Type type = ours.btf().type(member.type).resolved();
    const auto reference = std::ranges::find(references, variable.offset + (member.offset_bits / 8),
                                             &Reference::position);
    if (reference == references.end() && !is_set(member, type.size_bytes(), given)) continue;

    const std::optional<btf::Member> found = member_named(theirs, member.name);
    if (!found) refuse("it sets {}, which this kernel's struct {} lacks", member.name, plan.table);
    if (member.bitfield_bits != 0 || found->bitfield_bits != 0)
      refuse("it sets {}, which is a bitfield", member.name);
    const btf::Type their_type = theirs.btf().type(found->type).resolved();
    const std::uint32_t offset = (data->offset_bits + found->offset_bits) / 8;
    slice(plan.value, offset, their_type.size_bytes());
    if (reference == references.end()) {
      copy_member(type, slice(given, member.offset_bits / 8, type.size_bytes()), their_type,
                  std::span(plan.value).subspan(offset, their_type.size_bytes()), member.name);
      continue;
    }
    if (reference->to.table != Table::kFunctions || !their_type.is(btf::Kind::kPointer) ||
        !object.functions[reference->to.index].is_program())
      fail("its member {} cannot hold {}", member.name, object.name_of(reference->to));
    plan.operations.push_back({std::string(member.name), offset, reference->to.index});
  }
  return plan;
}

}  // namespace skep
