// A uprobe slows every process that it is in. So for a family it goes in those processes alone, and
// their children inherit it. That takes tracefs; without it, and for an allocator that is found
// late, the uprobe goes in every process that has its file, and the program picks the target's.

#include "profiler/sample/probes.h"

#include <elf.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "profiler/cursor.h"
#include "profiler/sample/task_scanner.h"
#include "profiler/symbols/debug_files.h"
#include "sys/hooks/uprobes.h"
#include "sys/host_kernel.h"

namespace skep::profiler {
namespace {

constexpr std::array kEveryProcess{-1};

// The allocator's functions, and their programs. C++'s operator new calls malloc in libstdc++, but
// an allocator's own does not.
constexpr auto kAllocatorFunctions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"free", "on_free"},
    {"_ZdlPv", "on_free"},
    {"_ZdaPv", "on_free"},
    {"_ZdlPvm", "on_free"},
    {"_ZdaPvm", "on_free"},
    {"malloc", "on_malloc"},
    {"_Znwm", "on_malloc"},
    {"_Znam", "on_malloc"},
    {"calloc", "on_calloc"},
    {"realloc", "on_realloc"},
    {"aligned_alloc", "on_memalign"},
    {"memalign", "on_memalign"},
    {"posix_memalign", "on_posix_memalign"},
});

// From offsets in the file to programs. Empty unless it has a malloc.
std::map<std::uint64_t, std::string_view> find_allocator(const elf::NativeFile& file) {
  std::map<std::uint64_t, std::string_view> entries;
  bool has_malloc = false;
  for (const std::uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    file.for_each_symbol(table, [&](const elf::NativeSymbol& symbol) {
      const auto* known = std::ranges::find_if(
          kAllocatorFunctions, [&](const auto& each) { return each.first == symbol.name; });
      if (known == kAllocatorFunctions.end() || symbol.type != STT_FUNC) return;
      const elf::Segment* segment = file.segment_at(symbol.address);
      if (segment == nullptr) return;
      entries[symbol.address - segment->address + segment->offset] = known->second;
      has_malloc = has_malloc || symbol.name == "malloc";
    });
  }
  if (!has_malloc) entries.clear();
  return entries;
}

}  // namespace

Probes::Probes(const SamplerParts& parts) : parts_(parts), roots_{-1} {
  if (!has_probes(parts.specs)) return;
  choose_processes();
  for (const auto& [event, spec] : parts.specs) {
    if (spec.kind->trigger != Trigger::kProbe) continue;
    const bool is_in_user_space = spec.kind->name.starts_with('u');
    with_context("event", spec.name, [&, event = event, &spec = spec] {
      attach(event, spec.kind->entry, spec.target,
             is_in_user_space ? std::span<const int>(roots_) : kEveryProcess);
    });
  }
  if (parts.specs.contains(Event::kAlloc)) probe_usual_allocator();
  meet_running_processes();
}

void Probes::probe_usual_allocator() {
  parts_.processes.images().notify(
      "alloc traps into the kernel at every malloc and free, for some 10 microseconds a pair, so a "
      "program that does little else runs hundreds of times slower");
  if (parts_.scope.kind == Scope::Kind::kProcesses) return;
  with_context("event alloc", [&] {
    std::optional<elf::NativeFile> libc;
    ignoring_damage([&] { libc.emplace(open_for_reading(sys::find_binary("libc.so.6", -1))); });
    if (libc) probe_allocator(*libc, roots_);
  });
}

// One that is first seen in a sample may have gone by then, and its maps with it.
void Probes::meet_running_processes() {
  if (parts_.scope.kind == Scope::Kind::kCommand) return;
  TaskScanner scanner(parts_.scope);
  if (!parts_.scope.is_family()) scanner.update();
  for (const int pid : scanner.members()) {
    if (pid == 0) continue;  // It is outside our namespace.
    const Process& process = parts_.processes.get(pid);
    for (const auto& [end, region] : process.regions()) probe_region(process, region, roots_);
  }
  // No event tells yet of what they map.
  parts_.processes.doubt_maps();
}

void Probes::choose_processes() {
  const Scope& scope = parts_.scope;
  const auto store = [&](std::string_view map, std::uint32_t key, std::uint32_t value) {
    return parts_.unwinder.map(map).update(bytes_of(key), bytes_of(value), 0);
  };
  if (scope.kind == Scope::Kind::kCgroup &&
      store("cgroups", 0, open_for_reading(scope.cgroup).get()) != 0)
    refuse("probes can be limited only to a cgroup of version 2, which {} is not", scope.cgroup);
  if (scope.kind == Scope::Kind::kProcesses && is_in_first_pid_namespace()) {
    for (const int pid : scope.pids) store("members", pid, pid);
  }
  if (scope.is_family() && sys::find_tracefs()) roots_ = scope.pids;
}

void Probes::attach(Event event, std::string_view entry, const std::string& target,
                    std::span<const int> pids) {
  LoadedProgram& program = parts_.unwinder.entry(event, entry);
  for (const int pid : pids)
    links_.push_back(pid > 0 ? sys::attach_to_family(program, target, pid)
                             : program.attach({.target = target}));
}

void Probes::probe_allocator(const elf::NativeFile& file, std::span<const int> pids) {
  struct stat status{};
  if (fstat(file.fd(), &status) != 0 || !seen_files_.emplace(status.st_dev, status.st_ino).second)
    return;
  for (const auto& [offset, entry] : find_allocator(file)) {
    const std::string target = fmt::format("/proc/{}/fd/{}:{:#x}", getpid(), file.fd(), offset);
    // A call that was seen to begin must be seen to end.
    if (entry != "on_free") attach(Event::kAlloc, "on_allocated", target, pids);
    attach(Event::kAlloc, entry, target, pids);
  }
}

void Probes::on_new_code(const Process& process, const Region& region) {
  probe_region(process, region, kEveryProcess);
}

void Probes::probe_region(const Process& process, const Region& region, std::span<const int> pids) {
  if (!parts_.specs.contains(Event::kAlloc) || !region.image) return;
  try {
    // The image may be only a copy of the file, and the path may by now be another file's.
    const auto [start, end] = region.mapped.range;
    std::optional<elf::NativeFile> file =
        try_opening(fmt::format("/proc/{}/map_files/{:x}-{:x}", process.task, start, end));
    if (!file) file = try_opening(fmt::format("/proc/{}/root{}", process.task, region.mapped.path));
    if (file) probe_allocator(*file, pids);
  } catch (const Error& error) {
    parts_.processes.images().notify(
        fmt::format("the allocations of {} are not seen: {}", region.mapped.path, error.what()));
  }
}

}  // namespace skep::profiler
