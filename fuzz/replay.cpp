// Runs a target on files, without libFuzzer: skep-fuzz-replay TARGET FILE...
// With --assemble, it turns standard input into bytecode, for seeds.

#include <cstdio>

#include "base/files.h"
#include "base/limits.h"
#include "isa/assemble.h"
#include "targets.h"

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--assemble") {
    const skep::Code code = skep::assemble(skep::read_short_text("/dev/stdin"));
    return std::fwrite(code.data(), skep::kSlotBytes, code.size(), stdout) == code.size() ? 0 : 2;
  }
  for (int i = 2; i < argc; ++i) {
    const bool was_taken =
        skep::fuzz::run_target(argv[1], skep::read_file(argv[i], skep::limits::kObjectFileBytes));
    std::puts(was_taken ? "taken" : "refused");
  }
  return argc > 2 ? 0 : 2;
}
