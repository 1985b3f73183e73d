#include "loader/attach_object.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "link/entry_points.h"
#include "link/struct_ops.h"
#include "sys/attach.h"

namespace skep {
namespace {

const Variable* find_struct_ops(const Object& object, std::string_view name) {
  const auto found = std::ranges::find_if(object.variables, [&](const Variable& variable) {
    return variable.name == name && is_struct_ops(object, variable);
  });
  return found == object.variables.end() ? nullptr : &*found;
}

std::set<std::uint32_t> find_tail_called(const Object& object) {
  std::set<std::uint32_t> functions;
  for (const MapDefinition& map : object.maps) {
    for (const Reference& slot : map.slots) {
      if (slot.to.table == Table::kFunctions) functions.insert(slot.to.index);
    }
  }
  return functions;
}

template <typename Step>
decltype(auto) at_variable(const Object& object, const Variable& variable, Step step) {
  return with_context(fmt::format("{}: struct_ops {}", object.path, variable.name), step);
}

StructOpsPlan plan_variable(LoadedObject& loaded, const Variable& variable) {
  const Object& object = loaded.object();
  const Bytes& contents = loaded.plans()[plan_of_section(object, variable.section)].contents;
  return at_variable(object, variable,
                     [&] { return plan_struct_ops(object, variable, contents, loaded.target()); });
}

std::vector<LoadedProgram*> load_operations(LoadedObject& loaded, const StructOpsPlan& plan) {
  std::vector<LoadedProgram*> programs;
  programs.reserve(plan.operations.size());
  for (const StructOpsPlan::Operation& operation : plan.operations)
    programs.push_back(&loaded.program(operation.function));
  return programs;
}

LoadedProgram& load_for(LoadedObject& loaded, std::string_view name, const std::string& target) {
  const Object& object = loaded.object();
  std::vector<std::string> tables;
  for (const Variable& variable : object.variables) {
    if (is_struct_ops(object, variable)) tables.push_back(variable.name);
  }
  if (!tables.empty() && !name.empty() && !loaded.find_program(name)) {
    fail("{}: no program or struct_ops is named \"{}\"; the struct_ops are: {}", object.path, name,
         list_some(tables));
  }
  const std::uint32_t function = loaded.choose_program(name);
  const ProgramKind kind =
      classify_program(object, object.functions[function]).value_or(ProgramKind{});
  return loaded.program(function, sys::is_loaded_for_target(kind) ? target : "");
}

bool takes_map(const ProgramKind& kind, MapType type) {
  using enum MapType;
  if (kind.hook == Hook::kSocketMap || (kind.hook == Hook::kIterator && kind.target == "sockmap"))
    return type == kSockmap || type == kSockhash;
  if (kind.hook == Hook::kIterator)
    return kind.target == "bpf_sk_storage_map" && type == kSkStorage;
  if (kind.hook != Hook::kMapEntry) return false;
  return kind.attach_type == AttachType::kXdpCpumap ? type == kCpumap
                                                    : type == kDevmap || type == kDevmapHash;
}

int choose_map(LoadedObject& loaded, const ProgramKind& kind) {
  const std::vector<MapDefinition>& maps = loaded.object().maps;
  const auto fits = [&](const MapDefinition& map) { return takes_map(kind, map.spec.type); };
  if (std::ranges::count_if(maps, fits) != 1) return -1;
  return static_cast<int>(loaded.map(std::ranges::find_if(maps, fits) - maps.begin()).handle());
}

}  // namespace

std::vector<std::string> list_attachable(const Object& object) {
  const bool has_one = object.program_names().size() == 1;
  const std::set<std::uint32_t> tail_called = find_tail_called(object);
  std::vector<std::string> names;
  for (std::uint32_t index = 0; index < object.functions.size(); ++index) {
    const Function& function = object.functions[index];
    if (!function.is_program() ||
        classify_section(function.section).value_or(ProgramKind{}).hook == Hook::kStructOps)
      continue;
    if (has_one || (!function.section.starts_with('?') && !tail_called.contains(index)))
      names.push_back(function.name);
  }
  for (const Variable& variable : object.variables) {
    if (is_struct_ops(object, variable) && !object.sections[variable.section].name.starts_with('?'))
      names.push_back(variable.name);
  }
  return names;
}

bool needs_no_options(const Object& object, std::string_view name) {
  if (find_struct_ops(object, name) != nullptr) return true;
  const ProgramKind kind = classify_program(object, object.functions[find_program(object, name)])
                               .value_or(ProgramKind{});
  if (kind.hook == Hook::kIterator) return !sys::iterates_over_map(kind);
  using enum ProgramType;
  const bool traces = kind.type == kKprobe || kind.type == kTracepoint || kind.type == kTracing ||
                      kind.hook == Hook::kRawTracepoint || kind.attach_type == AttachType::kLsmMac;
  return traces && !kind.target.empty();
}

std::vector<LoadedProgram*> load_by_name(LoadedObject& loaded, std::string_view name,
                                         const std::string& target) {
  if (const Variable* variable = find_struct_ops(loaded.object(), name))
    return load_operations(loaded, plan_variable(loaded, *variable));
  return {&load_for(loaded, name, target)};
}

std::unique_ptr<Link> attach_by_name(LoadedObject& loaded, std::string_view name,
                                     AttachPoint point) {
  const Object& object = loaded.object();
  if (const Variable* variable = find_struct_ops(object, name)) {
    const StructOpsPlan plan = plan_variable(loaded, *variable);
    const std::vector<LoadedProgram*> programs = load_operations(loaded, plan);
    return at_variable(object, *variable, [&] {
      return sys::attach_struct_ops(loaded.engine().kernel(), plan, programs, point);
    });
  }
  LoadedProgram& program = load_for(loaded, name, point.target);
  if (point.map < 0) point.map = choose_map(loaded, program.program().kind);
  return with_context(fmt::format("{}: program {}", object.path, program.program().name),
                      [&] { return program.attach(point); });
}

}  // namespace skep
