// Go's frames are native. Its runtime only has to say where the running goroutine is, which its
// own machine code shows, whatever the version.

#include "profiler/arch/runtime_code.h"
#include "profiler/cursor.h"
#include "profiler/languages/language.h"
#include "profiler/symbols/pclntab.h"

namespace skep::profiler {
namespace {

class GoRuntime final : public Runtime {
 public:
  explicit GoRuntime(bpf::go_facts facts) : facts_(facts) {}

  void describe(bpf::process& process) override {
    process.is_go = 1;
    set_facts(process, facts_);
  }

 private:
  bpf::go_facts facts_;
};

// 0 before 1.18, which kept it elsewhere.
long find_minor_version(const elf::NativeFile& file) {
  const std::string text(as_text(file.read(*file.find_section(".go.buildinfo"))));
  const std::size_t at = text.find("go1.");
  return at == std::string::npos ? 0 : std::strtol(&text[at + 4], nullptr, 10);
}

RuntimeMaker recognise(const Binary& binary) {
  const std::optional<Pclntab> table = Pclntab::read(binary.file);
  if (!table) return nullptr;
  const auto code_of = [&](std::string_view name) {
    const std::optional<Pclntab::Function> function = table->find(name);
    return function ? binary.file.read_at(function->code.start,
                                          function->code.end - function->code.start)
                    : Bytes();
  };
  std::optional<bpf::go_facts> found = read_go_facts(code_of);
  if (!found) fail("this build of Go does not show where its goroutines are");
  found->labels_are_list = find_minor_version(binary.file) >= 24 ? 1 : 0;
  return
      [facts = *found](const RuntimeHome& /*home*/) { return std::make_unique<GoRuntime>(facts); };
}

}  // namespace

extern const Language kGo{.name = "go",
                          .recognise = recognise,
                          .heap_walker = "walk_go_labels",
                          .needs_thread_pointer = true,
                          .is_compiled_ahead = true};

}  // namespace skep::profiler
