#include "sys/hooks/uprobes.h"

#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "elf/probe_sites.h"
#include "linux/syscall_history.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

struct MappedCode {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t offset = 0;
  std::string path;  // As this process can open it.
};

// A line is "START-END RIGHTS OFFSET DEVICE INODE PATH".
std::vector<MappedCode> list_mapped_code(int pid) {
  const auto hex = [](std::string_view digits) {
    return parse_unsigned(fmt::format("0x{}", digits)).value_or(0);
  };
  const Bytes text = read_file(fmt::format("/proc/{}/maps", pid), limits::kObjectFileBytes);
  std::vector<MappedCode> all;
  for (const std::string_view line : split(as_text(text), '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 6 || words[1].find('x') == std::string_view::npos ||
        line.find('/') == std::string_view::npos)
      continue;
    const std::size_t dash = words[0].find('-');
    all.push_back({hex(words[0].substr(0, dash)), hex(words[0].substr(dash + 1)), hex(words[2]),
                   fmt::format("/proc/{}/root{}", pid, line.substr(line.find('/')))});
  }
  return all;
}

[[noreturn]] void refuse_uprobe(const Attaching& job, const std::string& place, int status) {
  if (status == -kNotSupported)
    refuse("cannot attach to {}: the kernel cannot probe the instruction there", place);
  if (status == -EOPNOTSUPP) refuse("this kernel has no uprobes");
  if (status == -ESRCH) fail("there is no process {}", job.point.pid);
  job.refuse_for(place, status);
}

// Early kernels took the pid for one thread's. The fix also made them call a negative one invalid.
bool link_covers_all_threads(uapi::link_create_attr request) {
  request.uprobe_multi.pid = ~0U;
  return create_link(request) != -ESRCH;
}

// One bad instruction fails them all, so we halve the list until it is found.
std::uint64_t find_unprobeable(uapi::link_create_attr request,
                               std::span<const std::uint64_t> offsets) {
  while (offsets.size() > 1) {
    const std::size_t half = offsets.size() / 2;
    request.uprobe_multi.offsets = address_of(offsets.data());
    request.uprobe_multi.cnt = half;
    const bool works = static_cast<bool>(UniqueFd(create_link(request)));
    offsets = works ? offsets.subspan(half) : offsets.first(half);
  }
  return offsets.front();
}

std::vector<std::uint64_t> choose_offsets(const Attaching& job, const std::string& path,
                                          const std::string& pattern) {
  if (!job.point.functions.empty()) return elf::find_function_offsets(path, job.point.functions);
  if (parse_unsigned(pattern)) return elf::find_function_offsets(path, {&pattern, 1});
  return elf::match_function_offsets(path, pattern);
}

}  // namespace

std::string find_binary(const std::string& name, int pid) {
  check_process(pid);
  if (name.find('/') != std::string::npos) return std::filesystem::absolute(name);
  for (const MappedCode& code : pid > 0 ? list_mapped_code(pid) : std::vector<MappedCode>()) {
    if (file_name(code.path) == name) return code.path;
  }
  const bool is_library = name.find(".so") != std::string::npos;
  const char* from_user = secure_getenv(is_library ? "LD_LIBRARY_PATH" : "PATH");
  const std::string folders =
      fmt::format("{}:{}", from_user == nullptr ? "" : from_user,
                  is_library ? "/usr/lib/x86_64-linux-gnu:/lib/x86_64-linux-gnu:/usr/lib/"
                               "aarch64-linux-gnu:/usr/lib64:/usr/lib"
                             : "/usr/bin:/usr/sbin");
  for (const std::string_view folder : split(folders, ':')) {
    std::string path = fmt::format("{}/{}", folder, name);
    if (!folder.empty() && !name.empty() && file_exists(path)) return path;
  }
  fail("cannot find \"{}\"; give its path", name);
}

std::vector<std::uint64_t> find_addresses(int pid, const std::string& path, std::uint64_t offset) {
  std::vector<std::uint64_t> addresses;
  for (const MappedCode& code : list_mapped_code(pid)) {
    std::error_code ignored;
    if (offset - code.offset < code.end - code.start &&
        std::filesystem::equivalent(code.path, path, ignored))
      addresses.push_back(code.start + offset - code.offset);
  }
  return addresses;
}

std::unique_ptr<Link> attach_uprobe(const Attaching& job, const Probe& probe) {
  Probed probed = attach_probe(job, probe);
  if (probed.link == nullptr)
    refuse_uprobe(job, fmt::format("{} at {:#x}", probe.name, probe.offset), probed.status);
  return std::move(probed.link);
}

std::unique_ptr<Link> attach_to_uprobe(const Attaching& job) {
  const std::string& target = job.target();
  const std::size_t colon = target.find(':');
  if (colon == std::string::npos)
    fail("a uprobe is named as BINARY:FUNCTION[+OFFSET], not \"{}\"", target);
  Probe probe = parse_probe(target.substr(colon + 1), job.kind().hook == Hook::kUretprobe);
  const std::string path = find_binary(target.substr(0, colon), job.point.pid);
  probe.offset = elf::find_probe_offset(path, probe.name, probe.offset);
  probe.name = elf::file_to_probe(path);
  probe.is_in_user_space = true;
  probe.cookie = job.point.cookie;
  return attach_uprobe(job, probe);
}

std::unique_ptr<Link> attach_to_uprobes(const Attaching& job) {
  const AttachPoint& point = job.point;
  const std::string& target = job.target();
  const std::size_t colon = target.find(':');
  if (colon == std::string::npos && point.functions.empty())
    fail("uprobes are named as BINARY:PATTERN, not \"{}\"", target);
  const std::string path = find_binary(target.substr(0, colon), point.pid);
  const std::vector<std::uint64_t> offsets = choose_offsets(job, path, target.substr(colon + 1));
  const std::vector<std::uint64_t> cookies = list_cookies(point, offsets.size());
  const std::string file = elf::file_to_probe(path);
  const bool on_return = job.kind().hook == Hook::kUretprobeMulti;
  uapi::link_create_attr request = job.link_to(0);
  request.uprobe_multi = {.path = address_of(file.c_str()),
                          .offsets = address_of(offsets.data()),
                          .cookies = address_of(cookies.data()),
                          .cnt = static_cast<std::uint32_t>(offsets.size()),
                          .flags = on_return ? 1U : 0U,
                          .pid = static_cast<std::uint32_t>(std::max(point.pid, 0))};
  const bool is_known = request.attach_type < count_attach_types(running_kernel());
  const bool misses_threads = point.pid > 0 && !link_covers_all_threads(request);
  if (!point.legacy && !misses_threads) {
    const int fd = create_link(request);
    if (fd >= 0) return job.hold(fd, target);
    if (fd == -kNotSupported)
      refuse_uprobe(job, elf::name_function_at(path, find_unprobeable(request, offsets)), fd);
    if (is_known || (fd != -EINVAL && fd != -E2BIG)) refuse_uprobe(job, target, fd);
  }
  if (!suits_single_probes(job)) {
    if (point.legacy) refuse("this program cannot do without a uprobe.multi link");
    if (misses_threads) refuse("this kernel's uprobe.multi would follow only one of its threads");
    refuse("this kernel is {}, and uprobe.session came in 6.13", running_version().text());
  }
  auto probes = std::make_unique<LinkGroup>();
  for (std::size_t i = 0; i < offsets.size(); ++i)
    probes->add(attach_uprobe(job, {true, on_return, file, offsets[i], 0, cookies[i]}));
  return probes;
}

}  // namespace skep::sys
