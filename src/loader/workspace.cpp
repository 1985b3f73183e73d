#include "loader/workspace.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "link/entry_points.h"
#include "link/link_objects.h"
#include "link/loadability.h"
#include "loader/inner_maps.h"
#include "loader/target_files.h"
#include "ukernel/world/world.h"

namespace skep {
namespace {

// Each goes to the objects that have its name; if none does, to the first, which then says so.
template <typename Change, typename Item>
std::vector<Change> select(const std::vector<Change>& changes, const std::vector<Object>& objects,
                           std::size_t index, std::vector<Item> Object::* items) {
  std::vector<Change> selected;
  for (const Change& change : changes) {
    const auto has_name = [&](const Object& object) {
      return std::ranges::find(object.*items, change.name, &Item::name) != (object.*items).end();
    };
    if (has_name(objects[index]) || (index == 0 && std::ranges::none_of(objects, has_name)))
      selected.push_back(change);
  }
  return selected;
}

// So that a test can set one before any program is loaded.
void place_ksyms(ukernel::World& world, const Object& object) {
  for (const Extern& symbol : object.externs) {
    const std::optional<btf::Type> type =
        symbol.section == ".ksyms" ? object.type_of(symbol) : std::nullopt;
    if (type && !type->is(btf::Kind::kPrototype))
      world.symbols.place({.btf = object.btf}, {.name = symbol.name, .type = type->id()});
  }
}

}  // namespace

Object open_described(const WorkspaceOptions& options) {
  Object object = open_objects(options.objects, options.libraries);
  describe_inner_maps({&object, 1}, options.inner_maps);
  return object;
}

std::unique_ptr<Target> make_target(const WorkspaceOptions& options) {
  if (options.kernel) return make_target(*options.kernel, options.btf, options.kconfig);
  return std::make_unique<Target>(find_target_files(options.btf, options.kconfig));
}

Workspace::Workspace(const WorkspaceOptions& options)
    : engine_kind_(options.engine),
      notify_(options.engine_options.notify),
      target_(options.target != nullptr ? options.target->share() : make_target(options)),
      rules_(options.kernel ? options.kernel->profile : newest_kernel()),
      map_sizes_(options.map_sizes),
      engine_(make_engine(options.engine, options.engine_options, options.kernel_options)) {
  std::vector<Object> objects = read_objects(options);
  if (ukernel::World* made = world()) {
    made->objects.use_kernel(target_->share());
    made->objects.use_own_types(objects.front().btf);
    for (const Object& object : objects) choose_sizes(object);
    place_ksyms(*made, objects.front());
  }
  std::vector<LoadOptions> choices;
  choices.reserve(objects.size());
  for (std::size_t index = 0; index < objects.size(); ++index) {
    choices.push_back({.link = {.default_kind = options.default_kind,
                                .runs_in_kernel = engine_kind_ == EngineKind::kKernel},
                       .settings = select(options.settings, objects, index, &Object::variables),
                       .map_sizes = select(map_sizes_, objects, index, &Object::maps),
                       .find_traced = options.find_traced,
                       .prepare = options.prepare});
  }
  for (std::size_t index = 0; index < objects.size(); ++index) {
    LoadOptions& load = choices[index];
    for (LoadedObject& earlier : objects_) load.shares_maps_with.push_back(&earlier);
    if (index > 0)
      load.find_traced = [this, index](const std::string& target) {
        return find_traced(index, target);
      };
    objects_.emplace_back(*engine_, *target_, std::move(objects[index]), std::move(load));
  }
  index_maps();
}

// An object that is attached several times is loaded once.
std::vector<Object> Workspace::read_objects(const WorkspaceOptions& options) {
  std::vector<Object> objects;
  objects.push_back(open_objects(options.objects, options.libraries));
  std::map<std::string, std::size_t> indices;
  for (const Attachment& attachment : options.attachments) {
    const auto [entry, is_new] = indices.try_emplace(attachment.path, objects.size());
    if (is_new) objects.push_back(open_objects({&attachment.path, 1}));
    attachments_.push_back({attachment, entry->second});
  }
  describe_inner_maps(objects, options.inner_maps);
  for (const Object& object : objects) notify_of_pointers_in_data(object, notify_);
  return objects;
}

// Many applications size their maps only when they load them.
void Workspace::choose_sizes(const Object& object) {
  constexpr std::uint32_t kEntries = 1024;
  constexpr std::uint32_t kRingBytes = 1 << 20;
  for (const MapDefinition& map : object.maps) {
    if (map.spec.max_entries != 0 || !info(map.spec.type).limits ||
        info(map.spec.type).is_storage() || map.spec.type == MapType::kPerfEventArray ||
        std::ranges::count(map_sizes_, map.name, &MapSize::name) != 0)
      continue;
    const MapSize& size = map_sizes_.emplace_back(
        MapSize{map.name, map.spec.is_ring_buffer() ? kRingBytes : kEntries});
    notify_(fmt::format("{}: map {} has no max_entries, and gets {}", object.path, map.name,
                        size.entries) +
            Message(Remedy::kRaiseMapSize));
  }
}

void Workspace::index_maps() {
  UniqueNames names;
  for (LoadedObject& object : objects_) {
    for (std::uint32_t plan = 0; plan < object.object().maps.size(); ++plan) {
      if (object.borrows(plan)) continue;
      named_maps_.push_back({names.take(object.object().maps[plan].name), &object, plan});
      map_indices_.try_emplace(named_maps_.back().name, named_maps_.size() - 1);
    }
  }
}

const Workspace::NamedPlan* Workspace::find_named_map(std::string_view name) const {
  const auto found = map_indices_.find(name);
  return found == map_indices_.end() ? nullptr : &named_maps_[found->second];
}

Map& Workspace::create_inner_map(const MapSpec& spec) {
  const auto spare = std::ranges::find_if(spare_maps_, [&](const Map* map) {
    const MapSpec& old = map->spec();
    return old.has_same_shape(spec) && old.btf == spec.btf && old.key_type == spec.key_type &&
           old.value_type == spec.value_type;
  });
  if (spare == spare_maps_.end()) return *inner_maps_.emplace_back(&engine_->create_map(spec));
  inner_maps_.push_back(std::exchange(*spare, spare_maps_.back()));
  spare_maps_.pop_back();
  return *inner_maps_.back();
}

bool Workspace::restart(const std::vector<Setting>& settings) {
  if (engine_kind_ == EngineKind::kKernel || objects_.size() != 1) return false;
  if (!std::ranges::all_of(inner_maps_, &Map::reset)) return false;
  std::ranges::copy(std::exchange(inner_maps_, {}), std::back_inserter(spare_maps_));
  if (!main().restart(settings)) return false;
  world()->reset();
  return true;
}

LoadedProgram& Workspace::load_entry(std::string_view name) {
  entry_ = &main().program(main().choose_program(name));
  return *entry_;
}

// In the program that runs, or else in one that it may reach or that extends it.
std::optional<TracedFunction> Workspace::find_function(std::string_view name) {
  std::vector<LoadedProgram*> programs{entry_};
  for (const LoadedObject& object : objects_) {
    for (const auto& [function, program] : object.programs()) programs.push_back(program);
  }
  for (LoadedProgram* program : programs) {
    if (program == nullptr) continue;
    const std::vector<Subprogram>& functions = program->program().functions;
    const auto found = std::ranges::find(functions, name, &Subprogram::name);
    if (found != functions.end())
      return TracedFunction{program, static_cast<std::size_t>(found - functions.begin())};
  }
  return std::nullopt;
}

TracedFunction Workspace::find_traced(std::size_t object, const std::string& target) {
  if (const std::optional<TracedFunction> found = find_function(target)) return *found;
  // A program that is only ever tail-called must be loaded for the same function as its caller.
  for (const OpenAttachment& attachment : attachments_) {
    const std::optional<TracedFunction> found =
        attachment.object == object ? find_function(attachment.function) : std::nullopt;
    if (found) return *found;
  }
  report_missing(target);
}

std::string Workspace::list_functions() const {
  std::vector<std::string> names;
  if (entry_ != nullptr) {
    for (const Subprogram& function : entry_->program().functions) names.push_back(function.name);
  }
  return list_some(names);
}

void Workspace::report_missing(const std::string& function) const {
  fail("there is no function \"{}\" to attach to; was it inlined? The program has: {}", function,
       list_functions());
}

void Workspace::attach(const OpenAttachment& attachment) {
  LoadedObject& loaded = objects_[attachment.object];
  const Object& object = loaded.object();
  const auto attach_program = [&](std::uint32_t function, const std::string& target) {
    const std::string place =
        fmt::format("{}: program {}", object.path, object.functions[function].name);
    const std::optional<ProgramKind> kind = classify_program(object, object.functions[function]);
    if (!kind || kind->hook != Hook::kTrampoline)
      fail("{}: only fentry, fexit and freplace programs attach to a function", place);
    if (!target.empty() && !find_function(target))
      with_context(place, [&] { report_missing(target); });
    LoadedProgram& program = loaded.program(function, target);
    links_.push_back(with_context(place, [&] { return program.attach({}); }));
  };
  if (!attachment.program.empty()) {
    attach_program(loaded.choose_program(attachment.program), attachment.function);
    return;
  }

  std::vector<std::string> elsewhere;
  const std::size_t before = links_.size();
  for (std::uint32_t function = 0; function < object.functions.size(); ++function) {
    const std::optional<ProgramKind> kind =
        object.functions[function].is_program()
            ? classify_program(object, object.functions[function])
            : std::nullopt;
    if (!kind || kind->hook != Hook::kTrampoline) continue;
    if (find_function(kind->target)) {
      attach_program(function, "");
    } else {
      elsewhere.push_back(fmt::format("{} ({})", object.functions[function].name,
                                      object.functions[function].section));
    }
  }
  if (links_.size() == before && elsewhere.empty())
    fail("{}: it has no fentry, fexit or freplace program", object.path);
  if (links_.size() == before) {
    fail(Remedy::kPairWithFunction, "{}: none of its programs names one of the functions {}: {}",
         object.path, list_functions(), list_some(elsewhere));
  }
  if (!elsewhere.empty())
    notify_(fmt::format("{}: not attached, for lack of their functions: {}", object.path,
                        list_some(elsewhere)));
}

void Workspace::attach_tracers() {
  for (const OpenAttachment& attachment : attachments_) attach(attachment);
}

}  // namespace skep
