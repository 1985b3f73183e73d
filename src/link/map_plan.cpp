#include "link/map_plan.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/host.h"
#include "base/json.h"
#include "base/mapping.h"
#include "base/text.h"
#include "btf/decode.h"
#include "btf/encode.h"
#include "link/kconfig.h"
#include "link/loadability.h"
#include "link/struct_ops.h"

namespace skep {
namespace {

// A definition may leave out, as cilium/ebpf allows, the sizes that its type fixes.
void fill_in_sizes(MapSpec& spec) {
  constexpr std::uint32_t kDescriptorBytes = 4;
  const MapContents contents = info(spec.type).contents;
  if (contents == MapContents::kEvents) {
    spec.key_type = spec.value_type = std::nullopt;
    spec.value_bytes = 0;
  }
  if (spec.type == MapType::kPerfEventArray && spec.key_bytes == 0)
    spec.key_bytes = kDescriptorBytes;
  if ((spec.type == MapType::kPerfEventArray || contents == MapContents::kMaps) &&
      spec.value_bytes == 0)
    spec.value_bytes = kDescriptorBytes;
}

MapPlan plan_defined_map(MapSpec spec) {
  fill_in_sizes(spec);
  // A size of zero is left for the loader to choose.
  if (spec.max_entries == 0 && spec.type == MapType::kPerfEventArray) {
    spec.max_entries = possible_cpus();
  }
  // Programs cannot know the page size, so a ring buffer's size is only a lower bound.
  if (spec.is_ring_buffer() && spec.max_entries != 0 && spec.max_entries <= 1U << 31) {
    spec.max_entries = std::bit_ceil(std::max<std::size_t>(spec.max_entries, page_bytes()));
  }
  if (spec.inner != nullptr)
    spec.inner = std::make_shared<const MapSpec>(plan_defined_map(*spec.inner).spec);
  return {.spec = std::move(spec)};
}

MapPlan plan_section(const Object& object, const DataSection& section) {
  return {.spec = {.name = section.name,
                   .type = MapType::kArray,
                   .key_bytes = sizeof(std::uint32_t),
                   .value_bytes = section.size_bytes,
                   .max_entries = 1,
                   .flags = section.is_read_only() ? map_flag::kProgramReadOnly : 0,
                   .btf = object.btf,
                   .value_type = section.type},
          .contents = section.bytes,
          .frozen = section.is_read_only()};
}

const Variable& find_setting(const Object& object, std::string_view name) {
  std::vector<std::string> names;
  const Variable* best = nullptr;
  for (const Variable& variable : object.variables) {
    if (!object.sections[variable.section].holds_globals() && !is_struct_ops(object, variable))
      continue;
    // Linked objects may each have a static variable of the name, besides the global one.
    if (variable.name == name && (best == nullptr || variable.linkage != Linkage::kStatic)) {
      best = &variable;
    }
    if (variable.name.find('.') == std::string::npos) names.push_back(variable.name);
  }
  if (best == nullptr) fail("no such variable; the object has: {}", list_some(names));
  return *best;
}

// A shell has already taken the quotes off a string, so only brackets and quotes start JSON.
Json parse_setting(const std::string& text, std::optional<btf::Type> type) {
  const bool is_text =
      type && type->resolved().is(btf::Kind::kArray) && btf::is_text(type->resolved());
  if (text.starts_with('"') || (!is_text && (text.starts_with('[') || text.starts_with('{')))) {
    return parse_json(text);
  }
  if (!type && parse_integer(text)) return {.kind = Json::Kind::kNumber, .text = text};
  return Json::string(text);
}

void apply_setting(const Object& object, const Setting& setting, std::vector<MapPlan>& plans) {
  const Variable& variable = find_setting(object, setting.name);
  MapPlan& plan = plans[plan_of_section(object, variable.section)];
  plan.contents.resize(plan.spec.value_bytes);
  const std::optional<btf::Type> type = object.type_of(variable);
  btf::encode_value(parse_setting(setting.value, type), type,
                    std::span(plan.contents).subspan(variable.offset, variable.size_bytes));
}

}  // namespace

std::optional<std::uint32_t> plan_of_arena(const Object& object) {
  const auto found = std::ranges::find(object.maps, MapType::kArena,
                                       [](const MapDefinition& map) { return map.spec.type; });
  return found == object.maps.end() ? std::nullopt
                                    : std::optional<std::uint32_t>(found - object.maps.begin());
}

void resize_map(std::vector<MapPlan>& plans, const MapSize& size) {
  const auto plan =
      std::ranges::find(plans, size.name, [](const MapPlan& each) { return each.spec.name; });
  if (plan == plans.end() || size.name.starts_with('.'))
    fail(Message(Remedy::kMapSize, size.name) + ": there is no such map");
  plan->spec.max_entries = size.entries;
  plan->spec = plan_defined_map(plan->spec).spec;
}

std::vector<MapPlan> plan_maps(const Object& object, Target& target,
                               std::span<const Setting> settings) {
  expect_host_order(object);
  std::vector<MapPlan> plans;
  plans.reserve(object.maps.size() + object.sections.size() + 1);
  for (const MapDefinition& map : object.maps) plans.push_back(plan_defined_map(map.spec));
  for (const DataSection& section : object.sections) {
    plans.push_back(plan_section(object, section));
    if (const auto arena = section.lies_in_arena() ? plan_of_arena(object) : std::nullopt) {
      plans[*arena].contents = section.bytes;
      plans[*arena].contents.resize(section.size_bytes);
    }
  }
  DataSection kconfig{.name = ".kconfig", .bytes = fill_kconfig(object, target)};
  kconfig.size_bytes = kconfig.bytes.size();
  plans.push_back(plan_section(object, kconfig));
  for (const Setting& setting : settings) {
    with_context(Message(Remedy::kSetting, setting.name),
                 [&] { apply_setting(object, setting, plans); });
  }
  return plans;
}

}  // namespace skep
