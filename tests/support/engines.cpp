#include "support/engines.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "isa/assemble.h"
#include "loader/globals.h"
#include "sys/host_kernel.h"

namespace skep::test {

EngineOptions Variant::options() const {
  EngineOptions chosen{
      .checked = checked, .is_portable = is_portable, .compile_after_steps = compile_after_steps};
  if (is_observed) chosen.on_step = [](const StepSight& /*sight*/) {};
  return chosen;
}

std::unique_ptr<Engine> Variant::make() const {
  constexpr std::int64_t kQuickSteps = 5'000'000;
  EngineOptions chosen = options();
  chosen.max_steps = kQuickSteps;
  return make_engine(kind, std::move(chosen));
}

std::optional<std::string> find_kernel_obstacle(KernelVersion since) {
  static const std::string refusal = error_of([] {
    const std::unique_ptr<Engine> engine = make_engine(EngineKind::kKernel);
    engine->load(make_program("probe", ProgramType::kXdp, assemble("r0 = 2\nexit")), {}, {});
  });
  if (!refusal.empty()) return "the kernel cannot be asked: " + refusal;
  if (sys::running_version().linux_version_code() >= since.linux_version_code())
    return std::nullopt;
  return fmt::format("this kernel is {}, and the behaviour that this compares with came in {}",
                     sys::running_version().text(), since.text());
}

std::optional<std::string> find_guest_obstacle() {
  if (secure_getenv("SKEP_IN_GUEST") != nullptr) return std::nullopt;
  return "this attaches to the kernel, so only scripts/test-in-guest runs it";
}

std::string object_path(std::string_view name) {
  return fmt::format("{}/{}.o", SKEP_TEST_OBJECTS, name);
}

WorkspaceOptions options_for(std::string_view object, const Variant& variant) {
  return {.objects = {object_path(object)},
          .engine = variant.kind,
          .engine_options = variant.options()};
}

std::uint64_t read_global(LoadedObject& object, std::string_view name) {
  Bytes bytes = Global(object, name).read();
  bytes.resize(sizeof(std::uint64_t));
  return read_unaligned<std::uint64_t>(bytes.data());
}

std::uint32_t count_seeds(std::uint32_t usual) {
  const char* scale = secure_getenv("SKEP_TEST_SCALE");
  return std::max(1.0, usual * (scale == nullptr ? 1 : std::strtod(scale, nullptr)));
}

std::uint32_t first_seed() {
  const char* text = secure_getenv("SKEP_TEST_FIRST_SEED");
  return text == nullptr ? 0 : parse_unsigned(text).value_or(0);
}

Bytes Random::bytes(std::size_t count) {
  Bytes result(count);
  std::ranges::generate(result, [this] { return bits(); });
  return result;
}

}  // namespace skep::test
