#include "object/read_input.h"

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "elf/archive.h"

namespace skep {

InputFile read_input(const std::string& path, DebugInfoUse debug_info) {
  const Bytes image = read_file(path, limits::kObjectFileBytes);
  InputFile input{.is_archive = elf::is_archive(image)};
  if (!input.is_archive) {
    input.objects.push_back(parse_object(image, path, debug_info));
    return input;
  }
  for (const auto& [name, bytes] : with_context(path, [&] { return elf::read_archive(image); }))
    input.objects.push_back(
        parse_object(to_bytes(bytes), fmt::format("{}({})", path, name), debug_info));
  return input;
}

}  // namespace skep
