#include "api/admission.h"
#include "api/handles.h"
#include "link/entry_points.h"
#include "link/loadability.h"
#include "sys/foreign_program.h"

using namespace skep;
using namespace skep::api;

skep_program& skep_instance::load(const char* name, TracedFunction function) {
  const Object& source = object->object();
  const std::uint32_t index =
      with_context(source.path, [&] { return find_program(source, text_of(name)); });
  traced = function;
  const std::string target = function.program == nullptr
                                 ? ""
                                 : function.program->program().functions[function.function].name;
  LoadedProgram& loaded = object->program(index, target);
  const HostType* type = find_host_type(*this, loaded.program().name);
  const std::string type_name(type == nullptr ? info(loaded.program().kind.type).name
                                              : type->section);
  const std::uint32_t target_id = function.program == nullptr ? 0 : function.program->id();
  const skep_program made{{host, object}, loaded, {target_id, function.function}, type_name};
  return programs.try_emplace(index, made).first->second;
}

skep_status skep_load(skep_engine* engine, const skep_object* object, skep_instance** instance) {
  return guard([&] {
    skep_instance*& result = clear(instance, "instance");
    const skep_object& source = require(object, "object");
    auto made = std::make_unique<skep_instance>(skep_instance{{require(engine, "engine").host}});
    Host& host = *made->host;
    LoadOptions options{
        .link = {.runs_in_kernel = host.is_kernel},
        .settings = source.settings,
        .map_sizes = source.map_sizes,
        .find_traced =
            [self = made.get()](const std::string& name) {
              const auto foreign = self->foreign.lock();
              return foreign == nullptr ? self->traced : sys::find_function(*foreign, name);
            },
        .prepare = [self = made.get()](Engine&, Program& program,
                                       std::vector<Map*>&) { admit(*self, program); }};
    for (const HostType& type : host.types) options.link.bare_sections.push_back(type.section);
    const std::scoped_lock lock(host.mutex);
    made->object = std::make_shared<LoadedObject>(*host.engine, host.target, source.object,
                                                  std::move(options));
    notify_of_pointers_in_data(source.object, host.notify);
    borrow_maps(*made, source);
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

const char* skep_program_type_name(const skep_program* program) {
  return program == nullptr ? "" : program->type_name.c_str();
}

skep_status skep_instance_map(skep_instance* instance, const char* name, skep_map** map) {
  return guard([&] {
    skep_map*& result = clear(map, "map");
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    LoadedObject& object = *instance->object;
    const std::uint32_t plan = find_map_plan(object, require_text(name, "name"));
    instance->traced = {};
    Map& created = object.map(plan);
    result =
        &instance->maps.try_emplace(plan, skep_map{instance->host, object.share_map(plan), created})
             .first->second;
  });
}

void skep_instance_close(skep_instance* instance) { delete instance; }
