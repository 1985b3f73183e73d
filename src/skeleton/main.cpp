// `skep skeleton` for CMake's skep_add_skeleton, which must work where the command is not built.
//
//   skep-skeleton OUTPUT NAME [TYPE | MAP=TYPE]... -- OBJ...

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "skeleton/skeleton.h"

int main(int argc, char** argv) {
  const auto tell = [](std::string_view text) {
    fmt::print(stderr, "skep: {}\n", skep::printable(text));
  };
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto dashes = std::ranges::find(words, "--");
    if (dashes - words.begin() < 2 || words.end() - dashes < 2)
      skep::fail("usage: skep-skeleton OUTPUT NAME [TYPE | MAP=TYPE]... -- OBJ...");
    skep::skeleton::Request request{
        .objects = {dashes + 1, words.end()}, .name = words[1], .output = words[0]};
    for (auto word = words.begin() + 2; word != dashes; ++word)
      (word->find('=') == std::string::npos ? request.types : request.events).push_back(*word);
    skep::skeleton::write_skeleton(request,
                                   [&](const skep::Message& notice) { tell(notice.text()); });
    return 0;
  } catch (const std::exception& error) {
    tell(error.what());
    return 2;
  }
}
