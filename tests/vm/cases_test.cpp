// Runs the files in cases/. A case is "=== NAME", an XDP program in assembly, and one of:
//
//   --- returns N      on every engine
//   --- ours return N  where the kernel would reject it, or only newer ones take it
//   --- faults TEXT    on the checked engines
//   --- refused TEXT   by our engines, before it runs
//
// The packet is the bytes 0 to 63. Map 0 is an array of one 8-byte value, and map 1 a program
// array whose first slot holds the program itself.

#include <filesystem>
#include <numeric>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "isa/assemble.h"
#include "support/engines.h"

namespace skep::test {
namespace {

struct Case {
  std::string name;
  std::string source;
  std::string outcome;
  Variant variant;
};

std::ostream& operator<<(std::ostream& out, const Case& each) {
  return out << each.name << '_' << each.variant;
}

std::vector<Variant> variants_for(std::string_view outcome) {
  std::vector variants{kInterpreter, kObservedInterpreter, kJit, kImpatientJit};
  if (outcome.starts_with("returns") || outcome.starts_with("ours"))
    variants.insert(variants.end(), {kUncheckedInterpreter, kUncheckedJit});
  if (outcome.starts_with("returns")) variants.push_back(kKernel);
  return variants;
}

std::vector<Case> read_cases() {
  std::vector<Case> cases;
  const std::set<std::filesystem::path> paths(
      std::filesystem::directory_iterator(SKEP_TEST_SOURCES "/vm/cases"), {});
  for (const std::filesystem::path& path : paths) {
    const std::string text = read_short_text(path);
    Case next;
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("=== ")) {
        next = {.name = std::string(line.substr(4))};
      } else if (line.starts_with("--- ")) {
        for (const Variant& variant : variants_for(line.substr(4)))
          cases.push_back({next.name, next.source, std::string(line.substr(4)), variant});
      } else {
        next.source.append(line).push_back('\n');
      }
    }
  }
  return cases;
}

std::string run(const Case& each) {
  const std::unique_ptr<Engine> engine = each.variant.make();
  const std::array maps{&engine->create_map({.name = "values",
                                             .type = MapType::kArray,
                                             .key_bytes = 4,
                                             .value_bytes = 8,
                                             .max_entries = 1}),
                        &engine->create_map({.name = "jumps",
                                             .type = MapType::kProgArray,
                                             .key_bytes = 4,
                                             .value_bytes = 4,
                                             .max_entries = 2})};
  const Program program = make_program("entry", ProgramType::kXdp, assemble(each.source));
  LoadedProgram* loaded = nullptr;
  const std::string refusal = error_of([&] { loaded = &engine->load(program, maps, {}); });
  if (loaded == nullptr) return "refused " + refusal;
  maps[1]->update(bytes_of(0U), bytes_of(loaded->handle()), 0);
  Bytes packet(64);
  std::iota(packet.begin(), packet.end(), 0);
  const RunResult result = loaded->make_runner({})->run({.packet = packet});
  return result.fault ? "faults " + result.fault->message.text()
                      : fmt::format("returns {}", result.retval());
}

class Cases : public ::testing::TestWithParam<Case> {};

TEST_P(Cases, HaveTheirOutcome) {
  if (GetParam().variant.is_kernel()) {
    SKEP_SKIP_IF(find_kernel_obstacle());
  }
  const std::string& expected = GetParam().outcome;
  const std::string found = run(GetParam());
  if (expected.find("return") < 6) {
    EXPECT_EQ(found, "returns" + expected.substr(expected.rfind(' ')));
  } else {
    EXPECT_EQ(found.substr(0, found.find(' ')), expected.substr(0, expected.find(' '))) << found;
    EXPECT_NE(found.find(expected.substr(expected.find(' ') + 1)), std::string::npos) << found;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Cases, ::testing::ValuesIn(read_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
