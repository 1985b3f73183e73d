#include "link/loadability.h"

#include <map>

#include "base/error.h"
#include "base/text.h"

namespace skep {
namespace {

// By name: the variables of a section that hold addresses. "" stands for those without a name.
std::map<std::string_view, std::size_t> count_pointers(const Object& object,
                                                       std::uint32_t section) {
  std::map<std::uint32_t, const Variable*, std::greater<>> by_offset;
  for (const Variable& variable : object.variables) {
    if (variable.section == section && variable.size_bytes != 0)
      by_offset[variable.offset] = &variable;
  }
  std::map<std::string_view, std::size_t> counts;
  for (const Reference& pointer : object.sections[section].references) {
    const auto holder = by_offset.lower_bound(pointer.position);
    const bool is_named =
        holder != by_offset.end() && pointer.position - holder->first < holder->second->size_bytes;
    ++counts[is_named ? std::string_view(holder->second->name) : ""];
  }
  return counts;
}

}  // namespace

void expect_host_order(const Object& object) {
  if (object.is_big_endian)
    fail("a big-endian object can only be inspected and linked here; compile with -target bpfel");
}

void notify_of_pointers_in_data(const Object& object, const Notify& notify) {
  for (std::uint32_t index = 0; index < object.sections.size(); ++index) {
    const DataSection& section = object.sections[index];
    if (section.references.empty() || !(section.holds_globals() || section.lies_in_arena()))
      continue;
    for (const auto& [name, count] : count_pointers(object, index)) {
      notify(fmt::format(
          "{}: {} in {} is initialised with {}, which will point at nothing: BPF data cannot hold "
          "an address, so store the value itself, or an index",
          object.path, name.empty() ? "a local variable's or a literal's value" : name,
          section.name, count_of(count, "pointer")));
    }
  }
}

}  // namespace skep
