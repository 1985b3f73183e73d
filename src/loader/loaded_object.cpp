// The loader. Nothing is created until it is needed: asking for a program links it, creates the
// maps that it uses, and gives it to the engine. So a program or a map that the engine would refuse
// does not keep the object's others from running.
//
// The order matters twice. A data section is filled and frozen as soon as its map exists, because a
// verifier treats frozen data as constants. And a program array's initialiser names programs that
// may use that very array, so its slots wait in a queue until the program that was asked for is
// loaded. Filling a slot may load more programs and create more maps, which join the queue.
//
// A map that an earlier object defines under the same name is borrowed from it, which is how a
// tracing program shares the maps of its target.

#include "loader/loaded_object.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "link/entry_points.h"

namespace skep {
namespace {

void check(int status, std::string_view action) {
  if (status != 0) refuse("cannot {}: {}", action, describe_errno(-status));
}

bool only_traces(const Object& object) {
  return std::ranges::all_of(object.functions, [&](const Function& function) {
    return !function.is_program() ||
           classify_section(function.section).value_or(ProgramKind{}).type == ProgramType::kTracing;
  });
}

}  // namespace

LoadedObject::LoadedObject(Engine& engine, Target& target, Object object, LoadOptions options)
    : engine_(engine), target_(target), object_(std::move(object)), options_(std::move(options)) {
  with_context(object_.path, [&] {
    plans_ = plan_maps(object_, target_, options_.settings);
    for (const MapSize& size : options_.map_sizes) resize_map(plans_, size);
  });
  maps_.resize(plans_.size());
  for (std::uint32_t plan = 0; plan < object_.maps.size(); ++plan)
    plans_by_name_.try_emplace(object_.maps[plan].name, plan);
  for (std::uint32_t index = 0; index < object_.functions.size(); ++index) {
    const Function& function = object_.functions[index];
    if (function.is_program()) functions_by_name_.try_emplace(function.name, index);
  }
}

LoadedObject::~LoadedObject() {
  for (const auto& [function, program] : programs_) engine_.close(*program);
}

std::optional<std::uint32_t> LoadedObject::find_program(std::string_view name) const {
  const auto found = functions_by_name_.find(name);
  return found == functions_by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::uint32_t LoadedObject::choose_program(std::string_view name) const {
  if (const std::optional<std::uint32_t> found = find_program(name)) return *found;
  return with_context(object_.path, [&] { return skep::find_program(object_, name); });
}

LoadedProgram& LoadedObject::program(std::uint32_t function, const std::string& traced_name) {
  return with_context(object_.path, [&]() -> LoadedProgram& {
    LoadedProgram& loaded = load(function, traced_name);
    fill_slots();
    return loaded;
  });
}

Map& LoadedObject::map(std::uint32_t plan) {
  return with_context(object_.path, [&]() -> Map& {
    Map& created = create(plan);
    fill_slots();
    return created;
  });
}

std::optional<std::uint32_t> LoadedObject::find_plan(std::string_view name) const {
  const auto found = plans_by_name_.find(name);
  return found == plans_by_name_.end() ? std::nullopt : std::optional(found->second);
}

LoadedObject::Prepared LoadedObject::prepare(std::uint32_t function,
                                             const std::string& traced_name) {
  TracedFunction traced;
  const std::optional<ProgramKind> kind = classify_program(object_, object_.functions[function]);
  if (options_.find_traced && kind && kind->hook == Hook::kTrampoline)
    traced = options_.find_traced(traced_name.empty() ? kind->target : traced_name);
  LinkOptions link = options_.link;
  link.traced_name = traced_name;
  link.traces_program = traced.program != nullptr;
  Program linked = link_program(object_, function, target_, link);
  std::vector<Map*> maps;
  maps.reserve(linked.maps.size());
  for (const std::uint32_t plan : linked.maps) maps.push_back(&create(plan));
  if (options_.prepare) options_.prepare(engine_, linked, maps);
  return {std::move(linked), std::move(maps), traced};
}

LoadedProgram& LoadedObject::load(std::uint32_t function, const std::string& traced_name) {
  if (const auto known = programs_.find(function); known != programs_.end()) return *known->second;
  return with_context("program", object_.functions[function].name, [&]() -> LoadedProgram& {
    Prepared prepared = prepare(function, traced_name);
    LoadedProgram& loaded =
        engine_.load(std::move(prepared.program), prepared.maps, prepared.traced);
    programs_[function] = &loaded;
    return loaded;
  });
}

LoadedObject* LoadedObject::find_lender(std::uint32_t plan) const {
  if (plan >= object_.maps.size()) return nullptr;
  const auto found =
      std::ranges::find_if(options_.shares_maps_with, [&](const LoadedObject* other) {
        // A program array serves one type of program, so a tracer cannot use its target's.
        const bool holds_programs = info(plans_[plan].spec.type).contents == MapContents::kPrograms;
        return other->find_plan(object_.maps[plan].name) &&
               (!holds_programs || only_traces(other->object()) == only_traces(object_));
      });
  return found == options_.shares_maps_with.end() ? nullptr : *found;
}

Map& LoadedObject::create(std::uint32_t plan) {
  if (maps_[plan] != nullptr) return *maps_[plan];
  const MapSpec& spec = plans_[plan].spec;
  with_context("map", spec.name, [&] {
    LoadedObject* lender = find_lender(plan);
    Map& map = lender == nullptr ? create_own(plan)
                                 : lender->map(lender->find_plan(spec.name).value_or(0));
    if (lender != nullptr && !map.spec().has_same_shape(spec)) {
      fail("it ({}) cannot be shared with the one in {} ({})", spec.describe_shape(),
           lender->object().path, map.spec().describe_shape());
    }
    adopt(plan, map);
  });
  return *maps_[plan];
}

void LoadedObject::adopt(std::uint32_t plan, Map& map) {
  maps_[plan] = &map;
  if (plan < object_.maps.size() && !object_.maps[plan].slots.empty()) unfilled_.push_back(plan);
}

void LoadedObject::use_map(std::uint32_t plan, std::shared_ptr<Map> map) {
  MapSpec& spec = plans_[plan].spec;
  const MapSpec& given = map->spec();
  if (plans_[plan].frozen) refuse("its constants are the object's own, and cannot be shared");
  if (given.type != spec.type || given.key_bytes != spec.key_bytes ||
      given.value_bytes != spec.value_bytes) {
    refuse("the map that is to be used ({}) is not the one that the object defines ({})",
           given.describe_shape(), spec.describe_shape());
  }
  // Programs are verified against the map that they will meet.
  spec.name = std::exchange(spec, given).name;
  adopt(plan, *map);
  open_maps_[plan] = std::move(map);
}

// The verifier treats frozen data as constants, so this comes before any program is loaded.
Map& LoadedObject::create_own(std::uint32_t plan) {
  Map& map = engine_.create_map(plans_[plan].spec);
  open_maps_[plan] = {&map, [&engine = engine_](Map* last) { engine.close(*last); }};
  give_first_contents(map, plan);
  return map;
}

void LoadedObject::give_first_contents(Map& map, std::uint32_t plan) {
  const MapPlan& planned = plans_[plan];
  if (!planned.contents.empty())
    check(map.update(bytes_of(std::uint32_t{0}), planned.contents, update_flag::kAny), "fill it");
  if (planned.frozen) check(map.freeze(), "freeze it");
}

bool LoadedObject::restart(std::vector<Setting> settings) {
  options_.settings = std::move(settings);
  return with_context(object_.path, [&] {
    std::vector<MapPlan> fresh = plan_maps(object_, target_, options_.settings);
    for (std::uint32_t plan = 0; plan < plans_.size(); ++plan) {
      Map* map = borrows(plan) ? nullptr : maps_[plan];
      if (map != nullptr && plans_[plan].frozen) {
        if (fresh[plan].contents != plans_[plan].contents) return false;
        continue;
      }
      plans_[plan].contents = std::move(fresh[plan].contents);
      if (map == nullptr) continue;
      if (!map->reset()) return false;
      give_first_contents(*map, plan);
      if (plan < object_.maps.size() && !object_.maps[plan].slots.empty())
        unfilled_.push_back(plan);
    }
    fill_slots();
    return true;
  });
}

void LoadedObject::fill_slots() {
  while (!unfilled_.empty()) {
    const std::uint32_t plan = unfilled_.front();
    unfilled_.pop_front();
    const MapDefinition& definition = object_.maps[plan];
    with_context("map", definition.name, [&] {
      const Table wanted = info(definition.spec.type).contents == MapContents::kPrograms
                               ? Table::kFunctions
                               : Table::kMaps;
      for (const Reference& slot : definition.slots) {
        const std::string& name = object_.name_of(slot.to);
        if (slot.to.table == Table::kExterns)
          fail("slot {} holds {}, which is not defined", slot.position, name);
        if (slot.to.table != wanted) fail("slot {} cannot hold {}", slot.position, name);
        const std::uint32_t handle = wanted == Table::kMaps ? create(slot.to.index).handle()
                                                            : load(slot.to.index, "").handle();
        check(maps_[plan]->update(bytes_of(slot.position), bytes_of(handle), update_flag::kAny),
              fmt::format("put {} in slot {}", name, slot.position));
      }
    });
  }
}

}  // namespace skep
