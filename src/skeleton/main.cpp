// `skep skeleton` for CMake's skep_add_skeleton, which must work where the command is not built.
//
//   skep-skeleton OUTPUT NAME [TYPE...] -- OBJ...

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "skeleton/skeleton.h"

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto dashes = std::ranges::find(words, "--");
    if (dashes - words.begin() < 2 || words.end() - dashes < 2)
      skep::fail("usage: skep-skeleton OUTPUT NAME [TYPE...] -- OBJ...");
    skep::skeleton::write_skeleton({.objects = {dashes + 1, words.end()},
                                    .name = words[1],
                                    .types = {words.begin() + 2, dashes},
                                    .output = words[0]});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "skep: {}\n", skep::printable(error.what()));
    return 2;
  }
}
