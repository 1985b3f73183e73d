#include "walks/judges.h"

#include <cstdlib>

#include "base/error.h"
#include "link/entry_points.h"

namespace skep::walks {

Model::Model(const WorkspaceOptions& options, const AskedKernel& kernel)
    : object_(open_described(options)),
      kernel_(kernel.profile),
      link_{.default_kind = options.default_kind},
      target_(make_target(kernel, options.btf, options.kconfig)),
      plans_(plan_maps(object_, *target_, options.settings)) {}

std::optional<Program> Model::link(const std::string& name) {
  const std::uint32_t entry = find_program(object_, name);
  try {
    return link_program(object_, entry, *target_, link_);
  } catch (const Error&) {
    return std::nullopt;
  }
}

verifier::Verdict Model::verify(const Program& program, verifier::Options options) {
  options.kernel = kernel_;
  return verifier::verify_program(program, plans_, *target_, options);
}

Ruling Model::judge(const Program& program) {
  const verifier::Verdict verdict = verify(program, {});
  return {std::string(name_of(verdict.answer)), verdict.statistics.processed, verdict.cause.text()};
}

Oracle::Oracle(const WorkspaceOptions& options)
    : object_(open_described(options)),
      target_(find_target_files({}, options.kconfig)),
      load_{.link = {.default_kind = options.default_kind}, .settings = options.settings} {
  if (secure_getenv("SKEP_IN_GUEST") == nullptr)
    fail("a kernel is asked only in a guest; run tools/compare_walks.py");
  // The verifier looks at the size of arrays alone, and large maps are slow to make.
  for (MapDefinition& map : object_.maps) {
    const MapContents contents = info(map.spec.type).contents;
    const bool is_sized = !info(map.spec.type).name.ends_with("storage");
    if (is_sized && (map.spec.max_entries == 0 || contents == MapContents::kKeyed ||
                     contents == MapContents::kMaps || map.spec.type == MapType::kStackTrace))
      map.spec.max_entries = 1;
    if (info(map.spec.type).name.ends_with("ringbuf")) map.spec.max_entries = 1 << 16;
    map.slots.clear();
  }
}

// The first program to use an array of programs, or a cgroup's storage, decides who else may.
Program Oracle::prepare(const std::string& name) {
  const auto has_owner = [](const Map* map) {
    const MapTypeInfo& type = info(map->spec().type);
    return type.contents == MapContents::kPrograms || type.name.ends_with("cgroup_storage");
  };
  if (!loaded_ || std::ranges::any_of(maps_, has_owner)) {
    maps_.clear();
    loaded_.reset();
    engine_ = make_kernel_engine({}, {.reads_events = false});
    loaded_.emplace(*engine_, target_, object_, load_);
  }
  LoadedObject::Prepared prepared = loaded_->prepare(loaded_->choose_program(name));
  maps_ = prepared.maps;
  return std::move(prepared.program);
}

Ruling Oracle::judge(const Program& program) {
  constexpr sys::LogRequest kStatistics{.level = 4, .bytes = 1 << 20};
  const sys::LoadAttempt attempt = engine_->attempt(program, maps_, kStatistics);
  const sys::VerifierLog log = sys::read_verifier_log(attempt.log);
  if (!log.processed_instructions) return {"unloadable", 0, describe_errno(attempt.error)};
  if (attempt.error == 0) return {"accept", *log.processed_instructions, "", log.microseconds};
  return {"reject", *log.processed_instructions,
          log.complaint.empty() ? describe_errno(attempt.error) : log.complaint, log.microseconds};
}

std::string Oracle::trace(const Program& program, std::uint32_t bytes) {
  constexpr std::uint32_t kEveryStep = 2;
  constexpr std::uint32_t kKeepStart = 8;  // Kernels that refuse this flag do so anyway.
  sys::LoadAttempt attempt = engine_->attempt(program, maps_, {kEveryStep | kKeepStart, bytes});
  if (attempt.log.empty()) attempt = engine_->attempt(program, maps_, {kEveryStep, bytes});
  return std::move(attempt.log);
}

}  // namespace skep::walks
