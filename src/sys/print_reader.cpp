#include "sys/print_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "linux/helpers.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

constexpr std::string_view kPrefix = "skep-";
constexpr std::string_view kSwitch = "events/bpf_trace/bpf_trace_printk/enable";

}  // namespace

// The kernel keeps any that is still being read.
void PrintReader::remove_abandoned() {
  const std::optional<std::string> root = find_tracefs();
  if (!root) return;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(*root + "/instances", ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix) && !file_exists(fmt::format("/proc/{}", split(name, '-')[1]))) {
      rmdir(entry.path().c_str());
    }
  }
}

PrintReader::Instance::Instance() {
  const std::optional<std::string> root = find_tracefs();
  if (!root) refuse("tracefs is not mounted at /sys/kernel/tracing, or cannot be read");
  if (!file_exists(fmt::format("{}/{}", *root, kSwitch))) {
    refuse("this kernel writes it only to {}/trace_pipe", *root);
  }
  remove_abandoned();
  static std::atomic<int> count = 0;
  path = fmt::format("{}/instances/{}{}-{}", *root, kPrefix, getpid(), count++);
  if (mkdir(path.c_str(), S_IRWXU) != 0) refuse("cannot make {}: {}", path, describe_errno(errno));
}

PrintReader::Instance::~Instance() { rmdir(path.c_str()); }

void PrintReader::Instance::set(std::string_view file, std::string_view value) const {
  const std::string target = fmt::format("{}/{}", path, file);
  const UniqueFd fd(open(target.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd || write(fd.get(), value.data(), value.size()) < 0)
    refuse("cannot write {}: {}", target, describe_errno(errno));
}

PrintReader::PrintReader(Scope scope)
    : pipe_(open((instance_.path + "/trace_pipe").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!pipe_) refuse("cannot read {}/trace_pipe: {}", instance_.path, describe_errno(errno));
  instance_.set("options/context-info", "0");
  if (scope == Scope::kThisThread) instance_.set("set_event_pid", std::to_string(gettid()));
  instance_.set(kSwitch, "1");
}

void PrintReader::drain(const PrintSink& sink) {
  constexpr std::string_view kLabel = "bpf_trace_printk: ";
  // A bound, so that a busy program cannot keep us here.
  constexpr int kMostReads = 1024;
  std::array<char, 8192> chunk{};
  for (int reads = 0; reads < kMostReads; ++reads) {
    const ssize_t bytes = read(pipe_.get(), chunk.data(), chunk.size());
    if (bytes <= 0) return;
    unfinished_.append(chunk.data(), bytes);
    const std::size_t whole = unfinished_.rfind('\n') + 1;
    for (std::string_view line : split(std::string_view(unfinished_).substr(0, whole), '\n')) {
      if (line.starts_with(kLabel)) line.remove_prefix(kLabel.size());
      if (!line.empty()) sink(line);
    }
    unfinished_.erase(0, whole);
  }
}

bool prints(const Program& program) {
  return std::ranges::any_of(program.code, [](Instruction instruction) {
    const auto id = static_cast<HelperId>(instruction.imm);
    return instruction.is_call(CallKind::kHelper) &&
           (id == helper_id("trace_printk") || id == helper_id("trace_vprintk"));
  });
}

}  // namespace skep::sys
