#include "profile/symbols/debug_files.h"

#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/text.h"
#include "profile/cursor.h"

namespace skep::profile {
namespace {

std::optional<elf::NativeFile> try_reading(UniqueFd fd) {
  std::optional<elf::NativeFile> file;
  if (fd) ignoring_damage([&] { file.emplace(std::move(fd)); });
  return file;
}

std::vector<std::string_view> debug_folders() {
  const char* given = secure_getenv("SKEP_DEBUG_FOLDERS");
  return split(given == nullptr ? "/usr/lib/debug" : given, ':');
}

std::uint32_t checksum(const elf::NativeFile& file) {
  constexpr std::uint64_t kChunk = 1 << 20;
  uLong sum = 0;
  for (std::uint64_t at = 0; at < file.size(); at += kChunk) {
    const Bytes chunk = file.read(at, std::min(kChunk, file.size() - at));
    sum = crc32(sum, chunk.data(), chunk.size());
  }
  return sum;
}

}  // namespace

std::optional<elf::NativeFile> try_opening(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  return try_reading(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)));
}

std::optional<elf::NativeFile> find_debug_file(const Binary& binary) {
  const std::string& id = binary.file.build_id();
  std::vector<std::string> paths;
  for (const std::string_view folder : debug_folders()) {
    if (id.size() > 2)
      paths.push_back(
          fmt::format("{}/.build-id/{}/{}.debug", folder, id.substr(0, 2), id.substr(2)));
  }
  const elf::NativeSection* section = binary.file.find_section(".gnu_debuglink");
  const Bytes link = section == nullptr ? Bytes() : binary.file.read(*section);
  if (const std::string_view name = as_c_string(link); !name.empty()) {
    const std::string home = binary.path.substr(0, binary.path.rfind('/'));
    paths.push_back(fmt::format("{}/{}", home, name));
    paths.push_back(fmt::format("{}/.debug/{}", home, name));
    for (const std::string_view folder : debug_folders())
      paths.push_back(fmt::format("{}{}/{}", folder, home, name));
  }
  for (const std::string& path : paths) {
    std::optional<elf::NativeFile> file = path == binary.path ? std::nullopt : try_opening(path);
    if (file && (id.empty() ? checksum(*file) == read_from<std::uint32_t>(link, link.size() - 4)
                            : file->build_id() == id))
      return file;
  }
  return std::nullopt;
}

std::optional<elf::NativeFile> fetch_debug_file(const Binary& binary) {
  const char* servers = secure_getenv("DEBUGINFOD_URLS");
  const std::string& id = binary.file.build_id();
  if (servers == nullptr || *servers == '\0' || id.empty()) return std::nullopt;
  const std::unique_ptr<debuginfod_client, decltype(&debuginfod_end)> client(debuginfod_begin(),
                                                                             debuginfod_end);
  if (!client) return std::nullopt;
  const Bytes bits = from_hex(id);
  std::optional<elf::NativeFile> file = try_reading(UniqueFd(debuginfod_find_debuginfo(
      client.get(), bits.data(), static_cast<int>(bits.size()), nullptr)));
  return file && file->build_id() == id ? std::move(file) : std::nullopt;
}

std::optional<elf::NativeFile> unpack_mini_debug_info(const elf::NativeFile& file) {
  const elf::NativeSection* section = file.find_section(".gnu_debugdata");
  if (section == nullptr) return std::nullopt;
  return try_reading(elf::make_memory_file(elf::decompress_xz(file.read(*section))));
}

}  // namespace skep::profile
