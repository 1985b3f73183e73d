#include "sys/hooks/kernel_functions.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

// A line is "[ADDRESS ]NAME[ [MODULE]]". Only since 6.5 is there a list with addresses, which tell
// apart the functions that share a name.
TracedNames match_traceable(const std::string& target) {
  const std::optional<std::string> root = find_tracefs();
  if (!root)
    refuse(
        "a pattern needs tracefs, which is not mounted at /sys/kernel/tracing, or cannot be read");
  const std::size_t colon = target.find(':');
  const std::string pattern = target.substr(colon + 1);
  const std::string module = colon == std::string::npos ? "" : "[" + target.substr(0, colon) + "]";
  const std::string list = *root + "/available_filter_functions";
  const bool has_addresses = file_exists(list + "_addrs");
  const Bytes text = read_file(has_addresses ? list + "_addrs" : list, limits::kObjectFileBytes);
  // Most lines are ruled out by the letters before the first wildcard, which is much the quicker.
  const std::string_view start =
      std::string_view(pattern).substr(0, pattern.find_first_of("*?[\\"));

  TracedNames found{.are_matches = true, .label = target};
  std::set<std::string> seen;
  for (std::string_view line : split(as_text(text), '\n')) {
    const std::string_view address = has_addresses ? line.substr(0, line.find(' ') + 1) : "";
    line.remove_prefix(address.size());
    if (!line.starts_with(start) || !line.ends_with(module)) continue;
    const std::string name(line.substr(0, line.find(' ')));
    if (name.empty() || name.starts_with("__ftrace_invalid_address__") ||
        fnmatch(pattern.c_str(), name.c_str(), 0) != 0 ||
        !seen.insert(has_addresses ? std::string(address) : name).second)
      continue;
    found.names.push_back(name);
    if (has_addresses)
      found.addresses.push_back(parse_unsigned(fmt::format("0x{}", trim(address))).value_or(0));
  }
  return found;
}

}  // namespace

TracedNames choose_kernel_functions(const Attaching& job) {
  const std::vector<std::string>& given = job.point.functions;
  if (!given.empty()) return {.names = given, .label = list_some(given)};
  const std::string& target = job.target();
  if (target.find_first_of("*?[:") == std::string::npos)
    return {.names = {target}, .label = target};
  TracedNames found = match_traceable(target);
  if (found.names.empty()) refuse("this kernel has no traceable function that matches {}", target);
  return found;
}

// A line is "ADDRESS KIND NAME", and then a tab and the module, if there is one.
void check_kernel_function(const std::string& name) {
  const std::string path = "/proc/kallsyms";
  if (!file_exists(path)) return;
  const Bytes bytes = read_file(path, limits::kObjectFileBytes);
  const std::string_view text = as_text(bytes);
  const std::string wanted = " " + name.substr(name.find(':') + 1);
  std::size_t count = 0;
  std::vector<std::string> copies;
  for (std::size_t at = 0; (at = text.find(wanted, at)) != std::string_view::npos; ++at) {
    const std::string_view found = text.substr(at, text.find_first_of("\t\n", at) - at);
    if (at == 0 || std::string_view("tTwW").find(text[at - 1]) == std::string_view::npos) continue;
    if (found == wanted) ++count;
    if (found.starts_with(wanted + ".") && !found.ends_with(".cold"))
      copies.emplace_back(found.substr(1));
  }
  if (count > 1) refuse("this kernel has {} functions named {}", count, name);
  if (count == 1) return;
  if (copies.empty()) refuse("this kernel has no function {}", name);
  refuse("this kernel has no function {}, but its compiler made: {}", name, list_some(copies));
}

void explain_untraceable(const TracedNames& chosen) {
  if (chosen.are_matches || !find_tracefs()) return;
  const std::vector<std::string> all = match_traceable("*").names;
  for (const std::string& name : chosen.names) {
    if (std::ranges::count(chosen.names, name) > 1) fail("{} is named twice", name);
    if (std::ranges::find(all, name) != all.end()) continue;
    check_kernel_function(name);
    refuse("this kernel cannot trace {}, which ftrace does not cover", name);
  }
}

}  // namespace skep::sys
