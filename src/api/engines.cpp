#include <algorithm>

#include "api/handles.h"
#include "api/wording.h"
#include "loader/target_files.h"
#include "ukernel/world/world.h"

using namespace skep;
using namespace skep::api;

struct skep_call {
  HelperCall& call;
};

namespace {

constexpr std::uint64_t kUntrustedMemoryBytes = std::uint64_t{256} << 20;

HostHelper adapt(const skep_helper& helper) {
  if (helper.function == nullptr) fail("helper {} has no function", helper.number);
  return {HelperId{helper.number}, [helper](HelperCall& call) {
            skep_call handle{call};
            return helper.function(&handle, call.arguments().data(), helper.data);
          }};
}

HostType adapt(const skep_program_type& given) {
  HostType type{text_of(given.section)};
  if (type.section.empty()) fail("a program type needs a section's name");
  if (given.helpers == nullptr) return type;
  std::set<HelperId>& helpers = type.helpers.emplace();
  for (const std::uint32_t number : std::span(given.helpers, given.helper_count))
    helpers.insert(HelperId{number});
  return type;
}

}  // namespace

EngineKind api::find_engine_kind(const skep_engine_kind& kind) {
  return choose(kind, "kind of engine",
                std::array{EngineKind::kJit, EngineKind::kInterpreter, EngineKind::kKernel});
}

void* skep_call_memory(skep_call* call, uint64_t address, size_t size, bool writes) {
  return call->call.memory(address, std::min<std::size_t>(size, UINT32_MAX), writes);
}

void skep_call_fault(skep_call* call, const char* cause) {
  call->call.fault(cause == nullptr ? "a helper failed" : cause);
}

skep_status skep_engine_open(const skep_engine_options* options, skep_engine** engine) {
  return guard([&] {
    skep_engine*& result = clear(engine, "engine");
    const skep_engine_options given = read_sized(options);
    const EngineKind kind = find_engine_kind(given.kind);
    const bool is_kernel = given.kind == SKEP_KERNEL;
    if (is_kernel && given.helper_count + given.program_type_count != 0)
      refuse("the kernel takes no helpers or program types of yours");
    if (is_kernel && given.max_memory != 0 && given.max_memory != UINT64_MAX)
      refuse("the kernel keeps no `max_memory`; limit the process's cgroup instead");
    if (is_kernel && given.simulated) refuse("the kernel cannot be `simulated`");
    if (given.max_steps < 0) fail("`max_steps` is negative");

    auto host = std::make_shared<Host>(find_target_files(
        KernelFile::parse(text_of(given.btf)), KernelFile::parse(text_of(given.kconfig))));
    host->is_kernel = is_kernel;
    host->verifies = !is_kernel && !given.skip_verification;
    host->checked = !given.unchecked;
    EngineOptions chosen{.checked = host->checked, .is_simulated = given.simulated};
    if (given.notice != nullptr)
      chosen.notify = [given](const Message& notice) {
        given.notice(notice.text(word_for_c).c_str(), given.notice_data);
      };
    host->notify = chosen.notify;
    if (given.max_steps != 0) chosen.max_steps = given.max_steps;
    for (const skep_helper& helper : list_of(given.helpers, given.helper_count, "helpers"))
      host->helpers.insert(chosen.helpers.emplace_back(adapt(helper)).id);
    for (const skep_program_type& type :
         list_of(given.program_types, given.program_type_count, "program_types"))
      host->types.push_back(adapt(type));
    const bool is_for_untrusted_code = std::ranges::any_of(
        host->types, [](const HostType& type) { return type.helpers.has_value(); });
    host->takes_other_sections = !is_for_untrusted_code || given.allow_other_sections;
    if (is_for_untrusted_code) chosen.max_memory_bytes = kUntrustedMemoryBytes;
    if (given.max_memory != 0) chosen.max_memory_bytes = given.max_memory;
    host->engine = make_engine(kind, std::move(chosen),
                               {.pin_folder = text_of(given.pin_folder),
                                .token_folder = text_of(given.token_folder),
                                .on_rejection = note_log});
    if (ukernel::World* world = host->engine->world())
      world->objects.use_kernel(host->target.share());
    result = new skep_engine{std::move(host)};
  });
}

void skep_engine_close(skep_engine* engine) { delete engine; }
