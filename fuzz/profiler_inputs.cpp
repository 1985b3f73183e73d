// What the profiler reads.

#include "base/error.h"
#include "profiler/export/report.h"
#include "profiler/export/stored.h"
#include "profiler/filter.h"
#include "profiler/sample/core_file.h"
#include "profiler/symbols/symbolizer.h"
#include "targets.h"

namespace skep::fuzz {
namespace {

std::string path_of(const UniqueFd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

void use_native_file(ByteView input) {
  using namespace profiler;
  const auto binary =
      std::make_shared<Binary>(Binary{"fuzzed", elf::NativeFile(elf::make_memory_file(input))});
  read_rows(*binary);
  Profile profile;

  const elf::NativeSection* text = binary->file.find_section(".text");
  for (std::uint64_t at = 0; text != nullptr && at < 256; at += 32)
    profile.locations.add(
        {text->address + at, profile.modules.add({"fuzzed", binary}), std::string(kNative)});
  Symbolizer().symbolize(profile);
}

void use_core_file(ByteView input) {
  static profiler::Unwinder unwinder({.most_frames = {64, 64}});
  profiler::Processes processes(unwinder, [](const Message& /*notice*/) {});
  profiler::Recorder recorder(profiler::time_events(true, false, 1), 1);
  const UniqueFd file = elf::make_memory_file(input);
  sample_core_file(path_of(file), unwinder, processes, recorder);
}

void use_profile(ByteView input) {
  const UniqueFd file = elf::make_memory_file(input);
  profiler::Profile profile = profiler::read_profile(path_of(file)).profile;
  apply_filter(profile, {.ignore = "x", .hide = "a"});
  for (const auto format : {profiler::ProfileFormat::kHtml, profiler::ProfileFormat::kFolded,
                            profiler::ProfileFormat::kPprof, profiler::ProfileFormat::kSvg,
                            profiler::ProfileFormat::kSpeedscope, profiler::ProfileFormat::kFirefox,
                            profiler::ProfileFormat::kText})
    as_format(profile, format, "", {});
}

}  // namespace skep::fuzz
