#include "exec/kernel_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/text.h"
#include "ukernel/hooks/syscalls.h"
#include "ukernel/shared.h"
#include "ukernel/syscalls/attachments.h"

namespace skep::exec {
namespace {

const std::map<std::string, std::string>& fixed_files() {
  static const std::map<std::string, std::string> all = [] {
    std::map<std::string, std::string> files{
        {"/proc/sys/kernel/unprivileged_bpf_disabled", "2\n"},
        {"/proc/sys/kernel/bpf_stats_enabled", "0\n"},
        {"/sys/kernel/tracing/kprobe_events", ""},
        {"/sys/kernel/tracing/uprobe_events", ""},
        {"/proc/sys/net/core/bpf_jit_enable", "1\n"},
        {"/proc/sys/net/core/bpf_jit_harden", "0\n"},
        {"/proc/sys/net/core/bpf_jit_kallsyms", "1\n"},
        {"/proc/sys/net/core/bpf_jit_limit", "528482304\n"},
        {"/sys/bus/event_source/devices/uprobe/format/ref_ctr_offset", "config:32-63\n"},
    };
    for (const auto& [name, type] :
         {std::pair("kprobe", kKprobeSource), {"uprobe", kUprobeSource}}) {
      const std::string folder = fmt::format("/sys/bus/event_source/devices/{}", name);
      files[folder + "/type"] = fmt::format("{}\n", type);
      files[folder + "/format/retprobe"] = "config:0\n";
    }
    return files;
  }();
  return all;
}

}  // namespace

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

UniqueFd KernelFiles::open_trace_pipe() const {
  const std::filesystem::path path = fmt::format("{}{}/trace_pipe", folder_, kTracingRoot);
  std::filesystem::create_directories(path.parent_path());
  mkfifo(path.c_str(), 0600);
  return UniqueFd(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

void KernelFiles::print(std::string_view line) {
  constexpr double kSecondNs = 1e9;
  const std::string text = fmt::format("{:>16}-0       [000] ....1 {:.6f}: bpf_trace_printk: {}\n",
                                       "<...>", static_cast<double>(clock_ns()) / kSecondNs, line);
  std::ignore = write(trace_pipe_.get(), text.data(), text.size());
}

bool KernelFiles::has_tracepoint(std::string_view category, std::string_view name) {
  if (category == "syscalls") {
    const ProgramKind kind{.type = ProgramType::kTracepoint, .target = std::string(name)};
    return std::ranges::any_of(ukernel::list_syscalls(), [&](const ukernel::SyscallNumber& call) {
      return ukernel::side_of(kind, call.name).has_value();
    });
  }
  return !kernel_->has_types() ||
         kernel_->find(btf::Kind::kTypedef, fmt::format("btf_trace_{}", name));
}

// Loaders append "p:GROUP/NAME PLACE", with "r" for a return, and "-:GROUP/NAME" to take one away.
// Linux ends a definition where a write ends, so they may run together here.
std::optional<ProgramKind> KernelFiles::find_defined_probe(std::string_view name) {
  for (const bool is_kernels : {true, false}) {
    std::string text;
    std::getline(std::ifstream(fmt::format("{}{}/{}probe_events", folder_, kTracingRoot,
                                           is_kernels ? 'k' : 'u')),
                 text, '\0');
    const std::size_t colon = text.rfind(fmt::format(":{} ", name));
    if (colon == std::string::npos || colon == 0) continue;
    const bool is_on_return =
        text[text.find_last_not_of("0123456789", colon - 1) % text.size()] == 'r';
    const std::string rest = text.substr(colon + name.size() + 2);
    std::string place = rest.substr(0, rest.find_first_of(is_kernels ? "+ \n:-" : ":"));
    if (is_kernels && !ukernel::may_have_function(*kernel_, place) && !place.empty())
      place.pop_back();  // The next one's "p".
    if (is_kernels && !ukernel::may_have_function(*kernel_, place)) return std::nullopt;
    constexpr std::array kHooks{Hook::kUprobe, Hook::kUretprobe, Hook::kKprobe, Hook::kKretprobe};
    return ProgramKind{.type = ProgramType::kKprobe,
                       .hook = kHooks.at((is_kernels ? 2 : 0) + (is_on_return ? 1 : 0)),
                       .target = place};
  }
  return std::nullopt;
}

std::vector<std::string_view> KernelFiles::list_functions() {
  const btf::Btf& types = kernel_->types_of("");
  std::vector<std::string_view> names;
  for (std::uint32_t id = types.first_id(); id < types.end_id(); ++id) {
    if (types.type(id).is(btf::Kind::kFunction)) names.push_back(types.type(id).name());
  }
  return names;
}

// Each function is where programs find it.
std::string KernelFiles::list_symbols() {
  std::map<std::uint64_t, std::string_view> by_address;
  const std::scoped_lock lock(world_.mutex);
  for (const std::string_view name : list_functions())
    by_address[world_.symbols.function(name)] = name;
  std::string text;
  for (const auto& [address, name] : by_address)
    text += fmt::format("{:016x} T {}\n", address, name);
  return text;
}

// The parts are a category, a name, and "id" or "format".
std::optional<std::string> KernelFiles::describe_tracepoint(
    const std::vector<std::string_view>& parts) {
  if (parts.size() != 3) return std::nullopt;
  const std::string name = fmt::format("{}/{}", parts[0], parts[1]);
  if (!find_defined_probe(name) && !has_tracepoint(parts[0], parts[1])) return std::nullopt;
  const std::size_t id = std::ranges::find(tracepoints_, name) - tracepoints_.begin() + 1;
  if (id > tracepoints_.size()) tracepoints_.push_back(name);
  if (parts[2] == "id") return fmt::format("{}\n", id);
  if (parts[2] == "format") return fmt::format("name: {}\nID: {}\nformat:\n", parts[1], id);
  return std::nullopt;
}

void KernelFiles::tell_borrowed(std::string_view what) const {
  world_.shared.options.notify(
      fmt::format("the command sees another kernel's {}, in place of {}'s", what, *release_));
}

std::optional<std::string> KernelFiles::make_text(const std::string& path) {
  constexpr std::string_view kEvents = "/sys/kernel/tracing/events/";
  if (fixed_files().contains(path)) return fixed_files().at(path);
  if (path.starts_with(kEvents))
    return describe_tracepoint(split(std::string_view(path).substr(kEvents.size()), '/'));
  if (path == "/sys/kernel/tracing/available_filter_functions" && kernel_->has_types()) {
    std::string names;
    for (const std::string_view name : list_functions()) names.append(name) += '\n';
    return names;
  }
  if (path == "/proc/kallsyms" && kernel_->has_types()) return list_symbols();
  if (path == "/sys/kernel/btf/vmlinux" && kernel_->has_types()) {
    if (kernel_->files().types_are_borrowed) tell_borrowed("types");
    return std::string(as_text(kernel_->types_of("").serialize()));
  }
  if (path == "/proc/sys/kernel/osrelease") return *release_ + "\n";
  if (path == "/proc/version") return fmt::format("Linux version {} #1 SMP\n", *release_);
  if (release_ && path == "/boot/config-" + *release_ && kernel_->find_option("CONFIG_BPF")) {
    if (kernel_->files().config_is_borrowed) tell_borrowed("configuration");
    return read_kernel_config(kernel_->files().config);
  }
  return std::nullopt;
}

void KernelFiles::prepare_to_make(const std::string& path) {
  const std::string parent = std::filesystem::path(path).parent_path();
  if (!is_within(parent, kCgroupRoot) || file_exists(path) || access(parent.c_str(), F_OK) != 0 ||
      access(parent.c_str(), W_OK) == 0)
    return;
  const std::scoped_lock lock(mutex_);
  std::filesystem::create_directories(folder_ + parent);
  cgroups_.insert(path);
}

std::optional<std::string> KernelFiles::locate(std::string path) {
  constexpr std::string_view kOldTracingRoot = "/sys/kernel/debug/tracing";
  if (is_within(path, kPinRoot)) return folder_ + path;
  if (is_within(path, kCgroupRoot)) {
    const std::scoped_lock lock(mutex_);
    const bool is_ours = std::ranges::any_of(cgroups_, std::bind_front(is_within, path));
    return is_ours ? std::optional(folder_ + path) : std::nullopt;
  }
  if (is_within(path, kOldTracingRoot)) path.replace(0, kOldTracingRoot.size(), kTracingRoot);
  const bool tells_release = is_within(path, "/sys/kernel/btf") || path == "/proc/config.gz" ||
                             path.starts_with("/boot/config-") || path == "/proc/version" ||
                             path == "/proc/version_signature" ||
                             path == "/proc/sys/kernel/osrelease";
  if (!is_within(path, kTracingRoot) && !fixed_files().contains(path) && path != "/proc/kallsyms" &&
      !(release_ && tells_release))
    return std::nullopt;
  const std::scoped_lock lock(mutex_);
  std::string ours = folder_ + path;
  for (const char* folder : {"/sys/kernel/tracing/events", "/sys/kernel/btf"})
    std::filesystem::create_directories(folder_ + folder);
  if (const auto text = file_exists(ours) ? std::nullopt : make_text(path)) {
    std::filesystem::create_directories(std::filesystem::path(ours).parent_path());
    write_file(ours, bytes_in(*text));
  }
  return ours;
}

std::optional<ProgramKind> KernelFiles::find_tracepoint(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (id - 1 >= tracepoints_.size()) return std::nullopt;
  const std::string& name = tracepoints_[id - 1];
  return find_defined_probe(name).value_or(
      ProgramKind{.type = ProgramType::kTracepoint, .hook = Hook::kTracepoint, .target = name});
}

bool KernelFiles::has_function(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  return ukernel::may_have_function(*kernel_, name);
}

}  // namespace skep::exec
