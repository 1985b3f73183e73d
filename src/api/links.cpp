// Attaching.

#include <algorithm>
#include <utility>

#include "api/handles.h"
#include "loader/attach_object.h"
#include "sys/foreign_program.h"
#include "sys/links.h"

using namespace skep;
using namespace skep::api;

namespace {

AttachPoint read_attach_point(const skep_attach_options& given) {
  using enum CgroupOrder;
  AttachPoint point{
      .target = text_of(given.target),
      .interface = text_of(given.interface),
      .egress = given.egress,
      .cgroup = text_of(given.cgroup),
      .cookie = given.cookie,
      .before = given.before,
      .anchor = given.anchor,
      .xdp_mode = choose(given.xdp_mode, "XDP mode",
                         std::array{XdpMode::kBest, XdpMode::kGeneric, XdpMode::kNative}),
      .cgroup_order = choose(given.cgroup_order, "order of cgroups",
                             std::array{kPreorder, kPostorder, kSelf, kAncestors, kChildren}),
      .legacy = given.legacy};
  if (given.socket != nullptr) point.socket = *given.socket;
  if (given.pid != 0) point.pid = given.pid;
  if (given.frequency != 0) point.samples_per_second = given.frequency;
  if (given.perf_event != nullptr) point.perf_event = *given.perf_event;
  if (given.map != nullptr) point.map = *given.map;
  for (const char* function : list_of(given.functions, given.function_count, "functions"))
    point.functions.push_back(require_text(function, "functions"));
  if (given.cookies != nullptr)
    point.cookies.assign(given.cookies, given.cookies + given.function_count);
  return point;
}

}  // namespace

skep_status skep_attach(skep_program* program, const skep_attach_options* options,
                        skep_link** link) {
  return guard([&] {
    skep_link*& result = clear(link, "link");
    const skep_attach_options given = read_sized(options);
    if (given.program != nullptr) fail("only skep_instance_attach takes a `program`");
    const AttachPoint point = read_attach_point(given);
    const std::scoped_lock lock(require(program, "program").host->mutex);
    result = new skep_link{Loaded{program->host, program->object}, program->program.attach(point)};
  });
}

skep_status skep_instance_attach(skep_instance* instance, const char* name,
                                 const skep_attach_options* options, skep_link** link) {
  return guard([&] {
    skep_link*& result = clear(link, "link");
    const skep_attach_options given = read_sized(options);
    const std::scoped_lock lock(require(instance, "instance").host->mutex);
    if (!instance->host->is_kernel)
      refuse("attaching to Linux needs " + Message(Remedy::kKernelEngine));
    instance->traced = {};
    const std::shared_ptr<LoadedProgram> foreign =
        given.program == nullptr ? nullptr : sys::open_program(given.program);
    instance->foreign = foreign;
    result =
        new skep_link{Loaded{instance->host, instance->object},
                      attach_by_name(*instance->object, text_of(name), read_attach_point(given))};
  });
}

skep_status skep_attach_to_function(skep_instance* instance, const char* program,
                                    skep_program* target, const char* function, skep_link** link) {
  return guard([&] {
    skep_link*& result = clear(link, "link");
    if (require(instance, "instance").host != require(target, "target").host)
      fail("the target is on another engine");
    const std::vector<Subprogram>& functions = target->program.program().functions;
    const auto found =
        std::ranges::find(functions, require_text(function, "function"), &Subprogram::name);
    if (found == functions.end())
      fail("{} has no function \"{}\"; was it inlined?", functions.front().name, function);
    const TracedFunction traced{&target->program,
                                static_cast<std::size_t>(found - functions.begin())};

    const std::scoped_lock lock(instance->host->mutex);
    const skep_program& tracer = instance->load(program, traced);
    if (tracer.program.program().kind.hook != Hook::kTrampoline)
      fail("only fentry, fexit and freplace programs attach to a function");
    if (tracer.traced != std::pair(traced.program->id(), traced.function))
      refuse("{} was loaded for something else; use another instance",
             tracer.program.program().name);
    result = new skep_link{Loaded{instance->host, instance->object}, tracer.program.attach({})};
  });
}

skep_status skep_link_read(skep_link* link,
                           void (*receive)(const void* bytes, size_t size, void* data),
                           void* data) {
  return guard([&] {
    require(receive, "receive");
    sys::read_iterator(*require(link, "link").link,
                       [&](ByteView bytes) { receive(bytes.data(), bytes.size(), data); });
  });
}

skep_status skep_link_replace(skep_link* link, const skep_program* program) {
  return guard([&] {
    if (!require(link, "link").loaded.host->is_kernel ||
        !require(program, "program").host->is_kernel)
      refuse("replacing a link's program needs " + Message(Remedy::kKernelEngine));
    sys::replace_program(*link->link, program->program);
    // An assignment would let go of an engine before its object.
    const Loaded previous = std::exchange(link->replacement, *program);
  });
}

void skep_link_close(skep_link* link) { delete link; }
