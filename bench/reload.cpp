// Loads a program on one engine, runs it and closes it, over and over, and shows the process's size
// along the way.
//
// Usage: skep-bench-reload OBJECT PROGRAM [CYCLES [jit|interp|kernel]]

#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <skep/skep.hpp>
#include <string>

namespace {

void report(std::size_t cycles, std::chrono::duration<double> taken) {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  const std::size_t page_kib = getpagesize() / 1024;
  std::cout << cycles << " cycles, " << taken.count() << " s: " << resident_pages * page_kib
            << " KiB resident, " << mapped_pages * page_kib << " KiB mapped, "
            << std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})
            << " descriptors\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: skep-bench-reload OBJECT PROGRAM [CYCLES [jit|interp|kernel]]\n";
    return 2;
  }
  const std::size_t cycles = argc > 3 ? std::stoul(argv[3]) : 100'000;
  const std::string kind = argc > 4 ? argv[4] : "jit";
  skep_engine_options options{.kind = kind == "kernel" ? SKEP_KERNEL : SKEP_JIT};
  if (kind == "interp") options.kind = SKEP_INTERPRETER;
  const skep::Engine engine(options);
  const skep::Object object(argv[1]);
  const std::array<std::uint8_t, 64> packet{};
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t done = 1; done <= cycles; ++done) {
    skep::Runner(skep::Instance(engine, object).program(argv[2])).run(packet);
    if (done == 1 || done % std::max<std::size_t>(cycles / 10, 1) == 0)
      report(done, std::chrono::steady_clock::now() - start);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
