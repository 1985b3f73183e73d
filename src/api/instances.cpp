#include "api/handles.h"
#include "base/host.h"
#include "link/entry_points.h"
#include "load/globals.h"
#include "load/verification.h"

using namespace skep;
using namespace skep::api;

namespace {

std::vector<Setting> list_settings(const std::map<std::string, std::string>& values) {
  std::vector<Setting> settings;
  settings.reserve(values.size());
  for (const auto& [name, value] : values) settings.push_back({name, value});
  return settings;
}

const HostType* find_host_type(const skep_instance& instance, const Program& program) {
  const Object& object = instance.object->object();
  const std::string& section = object.functions[find_program(object, program.name)].section;
  const std::vector<HostType>& types = instance.host->types;
  const auto found = std::ranges::find_if(
      types, [&](const HostType& type) { return section.starts_with(type.section); });
  return found == types.end() ? nullptr : &*found;
}

// Refuses a program that this host must not run.
void admit(const skep_instance& instance, const Program& program) {
  Host& host = *instance.host;
  const HostType* type = find_host_type(instance, program);
  bool can_verify = type == nullptr && instance.traced.program == nullptr;
  for (std::size_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots()) {
    const bool is_indirect = program.code[slot].opcode == kCallRegisterOpcode;
    if (!is_indirect && !program.code[slot].is_call(CallKind::kHelper)) continue;
    const auto helper = static_cast<HelperId>(program.code[slot].imm);
    can_verify &= !host.helpers.contains(helper);
    if (type != nullptr && type->helpers && (is_indirect || !type->helpers->contains(helper)))
      refuse("{}", program.annotate(
                       slot, fmt::format("programs of type {} may not call {}", type->section,
                                         is_indirect ? "through a register" : name_of(helper))));
  }
  if (!host.verifies) return;
  const verify::Options newest{.kernel = verify::all_profiles().back().build,
                               .cpus = possible_cpus()};
  const bool is_verified =
      can_verify &&
      !insist_on(verify::verify_program(program, instance.object->plans(), host.target, newest),
                 "verifier", "skip_verification");
  if (!is_verified && !host.checked)
    refuse("it cannot be verified, and so needs an engine that is not `unchecked`");
}

}  // namespace

skep_program& skep_instance::load(const char* name, TracedFunction function) {
  const Object& source = object->object();
  const std::uint32_t index =
      with_context(source.path, [&] { return find_program(source, text_of(name)); });
  traced = function;
  const std::string target = function.program == nullptr
                                 ? ""
                                 : function.program->program().functions[function.function].name;
  return programs.try_emplace(index, skep_program{host, object->program(index, target), function})
      .first->second;
}

skep_status skep_load(skep_engine* engine, const skep_object* object, skep_instance** instance) {
  return guard([&] {
    skep_instance*& result = clear(instance, "instance");
    const skep_object& source = require(object, "object");
    auto made = std::make_unique<skep_instance>(skep_instance{require(engine, "engine").host});
    Host& host = *made->host;
    LoadOptions options{
        .link = {.runs_in_kernel = host.is_kernel},
        .settings = list_settings(source.settings),
        .map_sizes = list_settings(source.map_sizes),
        .find_traced = [self = made.get()](const std::string&) { return self->traced; },
        .prepare = [self = made.get()](Engine&, Program& program,
                                       std::vector<Map*>&) { admit(*self, program); }};
    for (const HostType& type : host.types) options.link.bare_sections.push_back(type.section);
    const std::scoped_lock lock(host.mutex);
    made->object = std::make_unique<LoadedObject>(*host.engine, host.target, source.object,
                                                  std::move(options));
    result = made.release();
  });
}

skep_status skep_instance_program(skep_instance* instance, const char* name,
                                  skep_program** program) {
  return guard([&] {
    skep_program*& result = clear(program, "program");
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    result = &instance->load(name);
  });
}

skep_status skep_instance_map(skep_instance* instance, const char* name, skep_map** map) {
  return guard([&] {
    skep_map*& result = clear(map, "map");
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    LoadedObject& object = *instance->object;
    const std::optional<std::uint32_t> plan = object.find_plan(require_text(name, "name"));
    if (!plan) fail("{} has no map \"{}\"", object.object().path, name);
    instance->traced = {};
    result = &instance->maps.try_emplace(*plan, skep_map{*instance->host, object.map(*plan)})
                  .first->second;
  });
}

skep_status skep_global_read(skep_instance* instance, const char* name, void* value, size_t size) {
  return guard([&] {
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    const Bytes bytes = Global(*instance->object, require_text(name, "name")).read();
    if (bytes.size() != size) fail("{} has {} bytes, not {}", name, bytes.size(), size);
    std::ranges::copy(bytes, list_of(static_cast<std::uint8_t*>(value), size, "value").begin());
  });
}

skep_status skep_global_write(skep_instance* instance, const char* name, const void* value,
                              size_t size) {
  return guard([&] {
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    Global(*instance->object, require_text(name, "name")).write(view_of(value, size, "value"));
  });
}

void skep_instance_close(skep_instance* instance) { delete instance; }
