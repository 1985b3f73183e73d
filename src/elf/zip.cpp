#include "elf/zip.h"

#include "base/error.h"

namespace skep::elf {

ByteView find_in_zip(ByteView archive, std::string_view name) {
  const auto field = [&](std::uint64_t offset, std::uint64_t bytes) {
    std::uint64_t value = 0;
    std::memcpy(&value, slice(archive, offset, bytes).data(), bytes);
    return value;
  };
  // The record at the end leads to a directory, whose entries each lead to a header and the data.
  const std::size_t end = as_text(archive).rfind("PK\5\6");
  if (end == std::string_view::npos) fail("it is not a zip archive");
  std::uint64_t entry = field(end + 16, 4);
  for (std::uint64_t left = field(end + 10, 2); left > 0; --left) {
    const std::uint64_t name_bytes = field(entry + 28, 2);
    if (as_text(slice(archive, entry + 46, name_bytes)) == name) {
      if (field(entry + 10, 2) != 0) fail("{} is compressed, so no process maps it", name);
      const std::uint64_t header = field(entry + 42, 4);
      return slice(archive, header + 30 + field(header + 26, 2) + field(header + 28, 2),
                   field(entry + 20, 4));
    }
    entry += 46 + name_bytes + field(entry + 30, 2) + field(entry + 32, 2);
  }
  fail("it has no file {}", name);
}

}  // namespace skep::elf
