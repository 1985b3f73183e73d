#include "profiler/export/sources.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace skep::profiler {
namespace {

constexpr std::uint32_t kLinesAround = 3;
constexpr std::size_t kLargestSource = 16 << 20;
constexpr std::size_t kLongestLine = 300;

// Names that start with a dot are where secrets are kept.
bool is_open_to_read(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::string start = folder / "";
  return path.native().starts_with(start) &&
         path.native().find("/.", start.size() - 1) == std::string::npos;
}

// Empty if there is none.
std::string read_source(std::string_view name, const std::filesystem::path& folder,
                        bool has_moved) {
  for (;; name.remove_prefix(name.find('/') + 1)) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::canonical(folder / name, error);
    if (!error && is_open_to_read(path, folder) && std::filesystem::is_regular_file(path, error)) {
      try {
        return std::string(as_text(read_file(path, kLargestSource)));
      } catch (const Error&) {
        return "";  // The page does without.
      }
    }
    if (!has_moved || name.find('/') == std::string_view::npos) return "";
  }
}

}  // namespace

void add_source_text(Flame& flame, const SourceFolders& folders) {
  std::map<std::uint32_t, std::set<std::uint32_t>> sampled;
  for (const Flame::Frame& frame : flame.frames.all()) {
    if (frame.line != 0) sampled[frame.source].insert(frame.line);
  }
  for (const std::string& given : folders.paths) {
    std::error_code error;
    const std::filesystem::path folder = std::filesystem::canonical(given, error);
    if (error) continue;
    for (const auto& [source, numbers] : sampled) {
      if (flame.text.contains(source)) continue;
      const std::string text = read_source(flame.sources[source], folder, folders.have_moved);
      if (text.empty()) continue;
      const std::vector<std::string_view> lines = split(text, '\n');
      for (const std::size_t number : numbers) {
        const std::size_t last = std::min(number + kLinesAround, lines.size());
        for (std::size_t at = std::max<std::size_t>(number, kLinesAround + 1) - kLinesAround;
             at <= last; ++at) {
          const std::string_view line = lines[at - 1];
          flame.text[source][at] =
              printable(line.substr(0, std::min(line.find('\r'), kLongestLine)));
        }
      }
    }
  }
}

}  // namespace skep::profiler
