// Runs the files in passes/, each named after a pass. A case is "=== NAME", an XDP program in
// assembly, "--- becomes" or "--- stays", and the IR as that pass leaves it. Its maps are those of
// generated_maps(), and then a program array, a trie and a ring buffer. With $SKEP_REWRITE_CASES,
// the files are rewritten to match, for you to review.

#include <cstdlib>
#include <regex>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "isa/assemble.h"
#include "support/engines.h"
#include "ukernel/user_engine.h"
#include "vm/jit/ir/print.h"
#include "vm/jit/lift.h"
#include "vm/jit/optimise.h"
#include "vm/program_generator.h"

namespace skep::test {
namespace {

struct Snapshots {
  std::string before;
  std::string after;
};

// Compiles as far as one pass, and makes no code.
class PassWatcher final : public vm::Backend {
 public:
  PassWatcher(std::string_view pass, Snapshots& snapshots) : pass_(pass), snapshots_(snapshots) {}

  vm::Executor executor() const override { return nullptr; }

  std::unique_ptr<vm::Translation> translate(const vm::BoundProgram& program) override {
    const EngineOptions options;
    jit::Unit unit(program, options, {.vector_bytes = 32, .takes_operands_from_memory = true});
    jit::Function function = jit::lift(unit, jit::kEntryPoint);
    for (const jit::Pass& pass : jit::passes()) {
      snapshots_.before = print(function);
      pass.run(function, unit);
      if (pass.name == pass_) break;
    }
    snapshots_.after = print(function);
    return std::make_unique<vm::Translation>();
  }

 private:
  static std::string print(const jit::Function& function) {
    // Addresses and the seeds of hash tables change from run to run.
    static const std::regex large(R"(\b(0x(?!ffffffff\b)[0-9a-f]{7,}|\d{8,})\b)");
    return std::regex_replace(jit::print_function(function), large, "LARGE");
  }

  std::string_view pass_;
  Snapshots& snapshots_;
};

Snapshots watch(std::string_view pass, const std::string& source) {
  Snapshots snapshots;
  const std::unique_ptr<Engine> engine =
      ukernel::make_user_engine(std::make_unique<PassWatcher>(pass, snapshots), {});
  std::vector<Map*> maps;
  for (const MapSpec& spec : generated_maps()) maps.push_back(&engine->create_map(spec));
  maps.push_back(&engine->create_map({"jumps", MapType::kProgArray, 4, 4, 2}));
  maps.push_back(
      &engine->create_map({"routes", MapType::kLpmTrie, 6, 4, 2, map_flag::kNoPrealloc}));
  maps.push_back(&engine->create_map({"ring", MapType::kRingbuf, 0, 0, 1 << 16}));
  engine->load(make_program("entry", ProgramType::kXdp, assemble(source)), maps, {});
  return snapshots;
}

std::set<std::string> pass_names() {
  std::set<std::string> names;
  for (const jit::Pass& pass : jit::passes()) names.emplace(pass.name);
  return names;
}

class Passes : public ::testing::TestWithParam<std::string> {};

TEST_P(Passes, LeaveWhatTheirCasesSay) {
  const std::string path = fmt::format("{}/vm/jit/passes/{}.txt", SKEP_TEST_SOURCES, GetParam());
  const std::string text = read_short_text(path) + '\n';
  std::string wanted;
  for (std::size_t start = text.find("=== "); start != std::string::npos;
       start = text.find("=== ", start + 1)) {
    const std::size_t source = text.find('\n', start);
    const std::size_t outcome = text.find("---", source);
    const auto [before, after] = watch(GetParam(), text.substr(source, outcome - source));
    wanted += fmt::format("{}{}--- {}\n{}", wanted.empty() ? "" : "\n",
                          text.substr(start, outcome - start),
                          before == after ? "stays" : "becomes", after);
  }
  if (secure_getenv("SKEP_REWRITE_CASES") != nullptr) write_file(path, bytes_in(wanted));
  EXPECT_EQ(text, wanted);
  EXPECT_NE(wanted.find("--- becomes"), std::string::npos);
}

TEST(Addresses, StayShortHoweverManyMapsHaveComeAndGone) {
  const std::string source =
      "r1 = map_value(0, 0)\nr2 = *(u8 *)(r1 + 0)\nr2 &= 7\nr1 += r2\nr0 = *(u8 *)(r1 + 0)\nexit";
  const std::string at_first = watch("select_addresses", source).after;
  for (const std::uint32_t entries : {1U << 17, 1U << 9}) {
    for (int round = 0; round < 300; ++round)
      make_engine(EngineKind::kJit)->create_map({"gone", MapType::kArray, 4, 8, entries});
  }
  EXPECT_EQ(watch("select_addresses", source).after, at_first);
}

INSTANTIATE_TEST_SUITE_P(Jit, Passes, ::testing::ValuesIn(pass_names()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace skep::test
