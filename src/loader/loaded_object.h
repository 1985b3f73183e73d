#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "link/link_program.h"
#include "link/map_plan.h"

namespace skep {

class LoadedObject;

struct LoadOptions {
  LinkOptions link;
  std::vector<Setting> settings;
  std::vector<MapSize> map_sizes;

  // A map that one of these defines under the same name is used in place of a new one.
  std::vector<LoadedObject*> shares_maps_with;

  // The function of a loaded program, if any, that a tracing program of this object is for.
  std::function<TracedFunction(const std::string& target)> find_traced;
  // May change a linked program, and add to its maps, before it is loaded.
  std::function<void(Engine&, Program&, std::vector<Map*>&)> prepare;
};

// An object on an engine. Maps and programs are made when they are first needed, so that one which
// the engine would refuse does not keep the others from running. They are closed with it.
class LoadedObject : Pinned {
 public:
  LoadedObject(Engine& engine, Target& target, Object object, LoadOptions options);
  ~LoadedObject();

  Engine& engine() const { return engine_; }
  Target& target() const { return target_; }
  const Object& object() const { return object_; }
  const std::vector<MapPlan>& plans() const { return plans_; }

  // With all that its maps' initialisers name. `traced_name` replaces its section's target.
  LoadedProgram& program(std::uint32_t function, const std::string& traced_name = "");
  const std::map<std::uint32_t, LoadedProgram*>& programs() const { return programs_; }

  // A program as the engine would be given it, with its maps created.
  struct Prepared {
    Program program;
    std::vector<Map*> maps;
    TracedFunction traced;
  };
  Prepared prepare(std::uint32_t function, const std::string& traced_name = "");

  // The index of a program's function. The second fails, and needs no name for an only program.
  std::optional<std::uint32_t> find_program(std::string_view name) const;
  std::uint32_t choose_program(std::string_view name) const;

  // As Workspace::restart.
  bool restart(std::vector<Setting> settings);

  Map& map(std::uint32_t plan);
  std::optional<std::uint32_t> find_plan(std::string_view name) const;

  // Keeps a map that exists open for as long as the result lasts, for another object to use.
  std::shared_ptr<Map> share_map(std::uint32_t plan) const { return open_maps_.at(plan); }

  // In place of a new map, before anything has needed that. Its size and flags may differ.
  void use_map(std::uint32_t plan, std::shared_ptr<Map> map);

  // Null if nothing has needed it yet.
  Map* existing_map(std::uint32_t plan) const { return maps_[plan]; }
  bool borrows(std::uint32_t plan) const { return find_lender(plan) != nullptr; }

 private:
  LoadedProgram& load(std::uint32_t function, const std::string& traced_name);
  Map& create(std::uint32_t plan);
  void adopt(std::uint32_t plan, Map& map);
  Map& create_own(std::uint32_t plan);
  void give_first_contents(Map& map, std::uint32_t plan);
  LoadedObject* find_lender(std::uint32_t plan) const;
  void fill_slots();

  Engine& engine_;
  Target& target_;
  Object object_;
  LoadOptions options_;
  std::map<std::string_view, std::uint32_t> functions_by_name_;  // Only programs.
  std::map<std::string_view, std::uint32_t> plans_by_name_;
  std::vector<MapPlan> plans_;
  std::vector<Map*> maps_;                                   // By plan.
  std::map<std::uint32_t, std::shared_ptr<Map>> open_maps_;  // Those that have no lender.
  std::map<std::uint32_t, LoadedProgram*> programs_;
  std::deque<std::uint32_t> unfilled_;  // Maps whose initialisers wait for a program to be loaded.
};

}  // namespace skep
