#include "skeleton/outline.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "link/entry_points.h"
#include "link/map_plan.h"
#include "loader/attach_object.h"
#include "object/map_definitions.h"
#include "object/named_type.h"
#include "object/record_type.h"

namespace skep::skeleton {
namespace {

// A compiler may fold or shrink a static variable, so changing one could do nothing.
std::vector<Field> list_variables(const Object& object, std::uint32_t section) {
  std::vector<Field> fields;
  for (const Variable& variable : object.variables) {
    if (variable.section != section || variable.linkage == Linkage::kStatic) continue;
    fields.push_back({variable.name, object.type_of(variable), std::uint64_t{variable.offset} * 8,
                      0, variable.size_bytes});
  }
  std::ranges::stable_sort(
      fields, {}, [](const Field& each) { return std::pair(each.offset_bits, each.size_bytes); });
  // An alias is another name for the same bytes.
  const auto aliases = std::ranges::unique(fields, [](const Field& first, const Field& second) {
    return first.offset_bits == second.offset_bits && first.size_bytes != 0;
  });
  fields.erase(aliases.begin(), aliases.end());
  return fields;
}

std::vector<SectionPart> outline_sections(const Object& object, TypeWriter& types) {
  Scope scope{"attach", "get",    "initial",  "instance", "links",
              "maps",   "object", "programs", "skip"};
  std::vector<SectionPart> parts;
  for (std::uint32_t index = 0; index < object.sections.size(); ++index) {
    const DataSection& section = object.sections[index];
    const bool is_arenas = section.lies_in_arena() && plan_of_arena(object);
    const std::vector<Field> variables = list_variables(object, index);
    if (variables.empty() || !(section.holds_globals() || is_arenas)) continue;
    const std::string member = types.take_member(scope, is_arenas ? "arena" : section.name);
    const HostType type = with_context("section", section.name, [&] {
      const Field& last = variables.back();
      return types.define_section(member, variables, last.offset_bits / 8 + last.size_bytes);
    });
    parts.push_back({section.name, member, type.base, section.size_bytes, section.is_read_only(),
                     !section.bytes.empty()});
  }
  return parts;
}

// Defines the type of every record that is sent to the map. Returns it, if there is just one.
std::optional<HostType> translate_records(const Object& object,
                                          std::span<const RecordSource> sources, std::uint32_t map,
                                          TypeWriter& types) {
  const MapSpec& spec = object.maps[map].spec;
  const std::string hint = spec.name + "_record";
  std::map<std::string, HostType> found;
  bool are_all_known = true;
  for (const RecordSource& source : sources) {
    if (source.map != map) continue;
    // A record of no fixed size is the start of a struct.
    const std::uint64_t bytes =
        source.bytes.value_or(source.types.empty() ? 0 : source.types.front().size_bytes());
    const std::optional<btf::Type> type = infer_record_type(object, sources, map, bytes);
    are_all_known = are_all_known && type;
    if (!type) continue;
    const HostType translated = types.wrap_array(types.translate(*type, hint), hint);
    found.emplace(translated.base, translated);
  }
  if (const std::optional<btf::Type> declared = find_record_type(spec))
    return types.wrap_array(types.translate(*declared, hint), hint);
  return are_all_known && found.size() == 1 ? std::optional(found.begin()->second) : std::nullopt;
}

MapPart::Access choose_access(const MapSpec& spec) {
  using enum MapPart::Access;
  const MapTypeInfo& type = info(spec.type);
  if (spec.value_bytes == 0 || type.contents == MapContents::kPrograms ||
      type.contents == MapContents::kMaps)
    return kUntyped;
  if (type.contents == MapContents::kSequence) return kSequence;
  if (spec.key_bytes == 0) return kUntyped;
  return type.per_cpu ? kPerCpu : kKeyed;
}

void type_entries(MapPart& part, const MapSpec& spec, TypeWriter& types) {
  const auto translate = [&](std::optional<btf::Type> type, std::uint32_t bytes, const char* role) {
    return types.wrap_array(types.translate_sized(type, bytes, spec.name + role), spec.name + role);
  };
  part.access = choose_access(spec);
  if (part.access == MapPart::Access::kUntyped) return;
  if (spec.key_bytes != 0) part.key = translate(spec.key(), spec.key_bytes, "_key");
  part.value = translate(spec.value(), spec.value_bytes, "_value");
}

std::vector<MapPart> outline_maps(const Object& object, const EventTypes& events,
                                  TypeWriter& types) {
  for (const auto& event : events) {
    const auto map = std::ranges::find(object.maps, event.first, &MapDefinition::name);
    if (map == object.maps.end() || info(map->spec.type).contents != MapContents::kEvents)
      fail("it has no ring buffer or perf event array \"{}\"", event.first);
  }
  const std::vector<RecordSource> sources = find_record_sources(object);
  Scope scope;
  std::vector<MapPart> parts;
  for (std::uint32_t index = 0; index < object.maps.size(); ++index) {
    const MapDefinition& map = object.maps[index];
    // Only the first of a name can be asked for.
    if (std::ranges::find(parts, map.name, &MapPart::name) != parts.end()) continue;
    MapPart& part = parts.emplace_back(MapPart{map.name, types.take_member(scope, map.name)});
    with_context("map", map.name, [&] {
      if (info(map.spec.type).contents != MapContents::kEvents)
        return type_entries(part, map.spec, types);
      const auto chosen = events.find(map.name);
      const std::optional<HostType> record =
          chosen == events.end()
              ? translate_records(object, sources, index, types)
              : types.wrap_array(
                    types.translate(find_named_type(object, chosen->second), chosen->second),
                    chosen->second);
      if (!record || map.spec.type == MapType::kUserRingbuf) return;
      part.access = MapPart::Access::kEvents;
      part.value = *record;
    });
  }
  return parts;
}

bool loads_by_itself(const Object& object, const Function& function) {
  const std::optional<ProgramKind> kind = classify_program(object, function);
  if (function.section.starts_with('?')) return false;
  if (!kind) return true;  // It may be of a type of the host's.
  return kind->type != ProgramType::kStructOps && kind->type != ProgramType::kExt &&
         (kind->hook != Hook::kTrampoline || !kind->target.empty());
}

void outline_programs(const Object& object, TypeWriter& types, Outline& outline) {
  Scope scope;
  for (const Function& function : object.functions) {
    if (!function.is_program() || std::ranges::find(outline.programs, function.name,
                                                    &ProgramPart::name) != outline.programs.end())
      continue;
    outline.programs.push_back({function.name, types.take_member(scope, function.name),
                                loads_by_itself(object, function)});
  }
  for (const std::string& name : list_attachable(object)) {
    const auto program = std::ranges::find(outline.programs, name, &ProgramPart::name);
    if (!needs_no_options(object, name)) continue;
    if (program == outline.programs.end()) {
      outline.links.push_back({name, types.take_member(scope, name)});
    } else {
      outline.links.push_back({name, program->member, program->member});
    }
  }
}

}  // namespace

Outline make_outline(const Object& object, const std::string& name, const EventTypes& events,
                     TypeWriter& types) {
  Outline outline{name, std::string(file_name(object.path))};
  outline.maps = outline_maps(object, events, types);
  outline.sections = outline_sections(object, types);
  outline_programs(object, types, outline);
  return outline;
}

std::string quote_bytes(ByteView bytes, std::string_view indent) {
  constexpr std::size_t kLineLetters = 90;
  std::string text = "\"";
  std::size_t line_start = 0;
  bool follows_escape = false;
  for (const std::uint8_t byte : bytes) {
    if (text.size() - line_start >= kLineLetters) {
      text += fmt::format("\"\n{}\"", indent);
      line_start = text.size();
    }
    // A digit would join the escape before it, and "?" could start a trigraph.
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' &&
                          byte != '?' && (!follows_escape || byte < '0' || byte > '9');
    follows_escape = !is_plain;
    if (!is_plain) text += '\\';
    if (!is_plain && byte >= 0100) text += static_cast<char>('0' + (byte >> 6));
    if (!is_plain && byte >= 010) text += static_cast<char>('0' + ((byte >> 3) & 7));
    text += static_cast<char>(is_plain ? byte : '0' + (byte & 7));
  }
  return text + '"';
}

}  // namespace skep::skeleton
