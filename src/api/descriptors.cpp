// Sharing maps, programs and links with other code.

#include "api/handles.h"
#include "sys/bpf_syscall.h"
#include "sys/pins.h"

using namespace skep;
using namespace skep::api;

namespace {

std::shared_ptr<Map> open_lent_map(const Host& host, const MapSpec& spec, const LentMap& lent) {
  if (lent.host.get() == &host) return lent.map;
  if (!host.is_kernel && lent.host == nullptr)
    refuse("a descriptor's map needs an engine of kind SKEP_KERNEL");
  if (!host.is_kernel || (lent.host != nullptr && !lent.host->is_kernel))
    refuse("the map that is to be used is on another engine");
  auto& engine = static_cast<KernelEngine&>(*host.engine);
  const int fd = lent.host == nullptr ? lent.fd.get() : static_cast<int>(lent.map->handle());
  return {&engine.open_map(spec, fd), [&engine](Map* map) { engine.close(*map); }};
}

}  // namespace

std::uint32_t api::find_map_plan(const LoadedObject& object, std::string_view name) {
  const std::optional<std::uint32_t> plan = object.find_plan(name);
  if (plan) return *plan;
  if (const auto section = find_data_section(object.object(), name))
    return plan_of_section(object.object(), *section);
  fail("{} has no map \"{}\"", object.object().path, name);
}

void api::borrow_maps(const Loaded& instance, const skep_object& source) {
  LoadedObject& object = *instance.object;
  for (const auto& each : source.lent_maps) {
    const std::uint32_t plan = find_map_plan(object, each.first);
    with_context(fmt::format("{}: map {}", source.object.path, each.first), [&] {
      object.use_map(plan, open_lent_map(*instance.host, object.plans()[plan].spec, each.second));
    });
  }
}

skep_status skep_object_use_map(skep_object* object, const char* name, const skep_map* map) {
  return guard([&] {
    const skep_map& lent = require(map, "map");
    auto& lent_maps = require(object, "object").lent_maps;
    lent_maps.erase(require_text(name, "name"));
    lent_maps.emplace(name, LentMap{lent.host, lent.shared});
  });
}

skep_status skep_object_use_fd(skep_object* object, const char* name, int fd) {
  return guard([&] {
    Descriptor copy(sys::linux_kernel(), sys::linux_kernel().dup(fd));
    if (!copy) fail("descriptor {} cannot be used: {}", fd, describe_errno(errno));
    auto& lent_maps = require(object, "object").lent_maps;
    lent_maps.erase(require_text(name, "name"));
    lent_maps.emplace(name, LentMap{.fd = std::move(copy)});
  });
}

int skep_map_fd(const skep_map* map) {
  return map != nullptr && map->host->is_kernel ? static_cast<int>(map->map.handle()) : -1;
}

int skep_program_fd(const skep_program* program) {
  if (program == nullptr || !program->host->is_kernel) return -1;
  return static_cast<int>(program->program.handle());
}

int skep_link_fd(const skep_link* link) {
  return link != nullptr && link->loaded.host->is_kernel ? link->link->handle() : -1;
}

skep_status skep_pin(int fd, const char* path) {
  return guard([&] {
    if (fd < 0)
      refuse("cannot pin {}: only the kernel's maps, programs and BPF links have descriptors",
             require_text(path, "path"));
    sys::pin(fd, require_text(path, "path"));
  });
}

skep_status skep_pin_open(const char* path, int* fd) {
  return guard([&] {
    require(fd, "fd") = -1;
    const Descriptor pinned = sys::open_pinned(require_text(path, "path"));
    const int copy = pinned.kernel().dup(pinned.get());
    if (copy < 0) fail("cannot open the pin {}: {}", path, describe_errno(-copy));
    *fd = copy;
  });
}
