#pragma once

#include <map>
#include <mutex>
#include <set>

#include "api/boundary.h"
#include "base/unique_fd.h"
#include "engine/bpf_kernel.h"
#include "loader/engines.h"
#include "loader/loaded_object.h"
#include "object/record_sources.h"

namespace skep::api {

// It takes a reference, since C lets an enum hold any number.
EngineKind find_engine_kind(const skep_engine_kind& kind);

struct HostType {
  std::string section;
  std::optional<std::set<HelperId>> helpers;
};

// Whatever came from an engine shares this, so handles can be closed in any order.
struct Host {
  explicit Host(TargetFiles files) : target(std::move(files)) {}

  std::mutex mutex;  // Over the target, and every instance.
  Target target;
  std::unique_ptr<Engine> engine;
  Notify notify;
  bool is_kernel = false;
  bool verifies = true;
  bool checked = true;
  bool takes_other_sections = true;
  std::set<HelperId> helpers;
  std::vector<HostType> types;
};

// An instance's maps and programs. Its runners and links share them, so that its program arrays are
// not emptied under those.
struct Loaded {
  std::shared_ptr<Host> host;
  std::shared_ptr<LoadedObject> object;
};

// What an object is to use in place of a map of its own: another instance's, or a descriptor.
struct LentMap {
  std::shared_ptr<Host> host;
  std::shared_ptr<Map> map;
  Descriptor fd;
};

void borrow_maps(const Loaded& instance, const skep_object& source);

// A data section's name stands for its map.
std::uint32_t find_map_plan(const LoadedObject& object, std::string_view name);
std::optional<std::uint32_t> find_data_section(const Object& object, std::string_view name);

}  // namespace skep::api

struct skep_object {
  skep::Object object;
  std::vector<std::shared_ptr<const skep::Bytes>> images;  // Of its files, for their DWARF.
  std::vector<skep::Setting> settings;
  std::vector<skep::MapSize> map_sizes;
  std::map<std::string, skep::api::LentMap> lent_maps;
  std::string message;
  std::string explanation;
};

struct skep_engine {
  std::shared_ptr<skep::api::Host> host;
};

struct skep_program : skep::api::Loaded {
  skep::LoadedProgram& program;
  std::pair<std::uint32_t, std::size_t> traced;  // A program's id, and one of its functions.
  std::string type_name;
};

struct skep_map {
  std::shared_ptr<skep::api::Host> host;
  std::shared_ptr<skep::Map> shared;
  skep::Map& map;
  skep::UniqueFd epoll;  // Over a perf event array's buffers, once it is asked for.
};

struct skep_link {
  skep::api::Loaded loaded;
  std::unique_ptr<skep::Link> link;
  skep::api::Loaded replacement;  // Of the program that it was made for.
};

struct skep_instance : skep::api::Loaded {
  // The caller holds the host's mutex.
  skep_program& load(const char* name, skep::TracedFunction function = {});

  skep::TracedFunction traced;                 // By the program that is being loaded.
  std::weak_ptr<skep::LoadedProgram> foreign;  // Or else the program in Linux that it is for.
  std::map<std::uint32_t, skep_program> programs;
  std::map<std::uint32_t, skep_map> maps;
  std::optional<std::vector<skep::RecordSource>> record_sources;
  // By map and size.
  std::map<std::pair<std::uint32_t, std::size_t>, std::optional<skep::btf::Type>> record_types;
};
