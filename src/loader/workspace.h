#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "loader/asked_kernel.h"
#include "loader/engines.h"
#include "loader/inner_maps.h"
#include "loader/loaded_object.h"
#include "loader/target_files.h"

namespace skep {

// An object's fentry, fexit or freplace programs, to be attached to the programs that run.
struct Attachment {
  std::string path;
  std::string program;   // If empty, every program whose section names one of our functions.
  std::string function;  // If empty, the one that the program's section names.
};

// Which objects to load, on what, and what to change in them first.
struct WorkspaceOptions {
  std::vector<std::string> objects;
  std::vector<std::string> libraries;
  EngineKind engine = EngineKind::kJit;
  EngineOptions engine_options;
  KernelOptions kernel_options;
  KernelFile btf;
  KernelFile kconfig;
  std::optional<AskedKernel>
      kernel;  // Whose types and rules apply, if not the running one's types.
  std::shared_ptr<const Target> target;  // As make_target() gives it, so that it is read only once.
  std::optional<ProgramKind> default_kind;  // For programs whose section names none.
  std::vector<Setting> settings;
  std::vector<MapSize> map_sizes;
  std::vector<InnerMaps> inner_maps;
  std::vector<Attachment> attachments;
  decltype(LoadOptions::prepare) prepare;
  decltype(LoadOptions::find_traced) find_traced;  // For the main object's tracers.
};

// The options' objects, linked, with the inner maps that the options describe.
Object open_described(const WorkspaceOptions& options);

std::unique_ptr<Target> make_target(const WorkspaceOptions& options);

// An engine, the user's object on it, and the objects that trace or extend that one.
class Workspace : Pinned {
 public:
  explicit Workspace(const WorkspaceOptions& options);

  EngineKind engine_kind() const { return engine_kind_; }
  void notify(const Message& notice) const { notify_(notice); }
  ukernel::World* world() { return engine_->world(); }
  Target& target() { return *target_; }
  const KernelDescription& rules() const { return rules_; }

  // The options' sizes, and those that were chosen for maps that have none.
  const std::vector<MapSize>& map_sizes() const { return map_sizes_; }

  LoadedObject& main() { return objects_.front(); }
  std::deque<LoadedObject>& objects() { return objects_; }

  // Loads one of the main object's programs. Without a name, it must have only one.
  LoadedProgram& load_entry(std::string_view name);

  // Attaches the options' attachments to the programs that are loaded.
  void attach_tracers();

  struct NamedPlan {
    std::string name;  // With "#2", "#3" and so on, if an earlier map has the same one.
    LoadedObject* object;
    std::uint32_t plan;
  };

  // Every map that the objects define, once.
  const std::vector<NamedPlan>& name_maps() const { return named_maps_; }
  const NamedPlan* find_named_map(std::string_view name) const;

  // Gives every map its first contents again, with other values for writable globals, and keeps the
  // loaded programs. Returns false if it cannot, and is then of no more use.
  bool restart(const std::vector<Setting>& settings);

  // Maps that no object defines, for a map of maps to hold.
  Map& create_inner_map(const MapSpec& spec);
  const std::vector<Map*>& inner_maps() const { return inner_maps_; }

 private:
  struct OpenAttachment : Attachment {
    std::size_t object = 0;
  };

  std::vector<Object> read_objects(const WorkspaceOptions& options);
  void choose_sizes(const Object& object);
  void index_maps();
  std::optional<TracedFunction> find_function(std::string_view name);
  TracedFunction find_traced(std::size_t object, const std::string& target);
  std::string list_functions() const;
  [[noreturn]] void report_missing(const std::string& function) const;
  void attach(const OpenAttachment& attachment);

  EngineKind engine_kind_;
  Notify notify_;
  std::unique_ptr<Target> target_;
  KernelDescription rules_;
  std::vector<MapSize> map_sizes_;
  std::unique_ptr<Engine> engine_;
  std::vector<OpenAttachment> attachments_;
  std::deque<LoadedObject> objects_;
  std::vector<NamedPlan> named_maps_;
  std::map<std::string, std::size_t, std::less<>> map_indices_;
  std::vector<Map*> inner_maps_;
  std::vector<Map*> spare_maps_;  // Inner maps from before a restart.
  LoadedProgram* entry_ = nullptr;
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace skep
