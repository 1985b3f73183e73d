#include "profiler/languages/lua/function_names.h"

#include <fcntl.h>

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "profiler/cursor.h"
#include "profiler/symbols/root.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kLuaName =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:";

bool is_in_lua_name(char letter) {
  return kLuaName.find(letter) != std::string_view::npos || (letter & 0x80) != 0;
}

std::string_view last_lua_name(std::string_view text) {
  std::size_t start = text.size();
  while (start > 0 && is_in_lua_name(text[start - 1])) --start;
  return text.substr(start);
}

// From `function NAME(` or `NAME = function(`.
std::string_view find_defined_name(std::string_view line) {
  constexpr std::string_view kKeyword = "function";
  for (std::size_t at = 0; (at = line.find(kKeyword, at)) != std::string_view::npos; ++at) {
    const std::string_view rest = line.substr(at + kKeyword.size());
    if ((at > 0 && is_in_lua_name(line[at - 1])) || rest.empty() || is_in_lua_name(rest[0]))
      continue;
    const std::string_view name = trim(rest.substr(0, rest.find('(')));
    if (last_lua_name(name) != name) continue;
    std::string_view before = trim(line.substr(0, at));
    if (!name.empty() || !before.ends_with('=')) return name;
    before.remove_suffix(1);
    return last_lua_name(trim(before));
  }
  return {};
}

}  // namespace

std::map<std::uint32_t, std::string> find_lua_function_names(std::string_view source) {
  constexpr std::size_t kLongestLine = 1000;
  std::map<std::uint32_t, std::string> names;
  std::uint32_t number = 0;
  for (std::size_t start = 0; start < source.size();) {
    const std::size_t end = std::min(source.find('\n', start), source.size());
    const std::string_view name =
        find_defined_name(source.substr(start, std::min(end - start, kLongestLine)));
    ++number;
    if (!name.empty()) names.emplace(number, name);
    start = end + 1;
  }
  return names;
}

// The path is the target's to choose, so it leads neither out of its root nor to a pipe or device.
std::map<std::uint32_t, std::string> read_lua_function_names(int task, const std::string& path) {
  constexpr std::size_t kLargestSource = 8 << 20;
  const std::string proc = fmt::format("/proc/{}/", task);
  std::error_code ignored;
  const Root root(UniqueFd(open((proc + "root").c_str(), O_PATH | O_CLOEXEC)),
                  std::filesystem::read_symlink(proc + "root", ignored));
  const std::filesystem::path folder =
      root.path_inside(std::filesystem::read_symlink(proc + "cwd", ignored));
  const UniqueFd found = root.find(folder / path);
  const std::string link = fmt::format("/proc/self/fd/{}", found.get());
  std::map<std::uint32_t, std::string> names;
  if (std::filesystem::is_regular_file(link, ignored) &&
      std::filesystem::file_size(link, ignored) > 0)
    ignoring_damage(
        [&] { names = find_lua_function_names(as_text(read_file(link, kLargestSource))); });
  return names;
}

}  // namespace skep::profiler
