#include "profiler/session_scope.h"

#include <sys/ptrace.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "bpf/protocol.h"
#include "profiler/process/proc_files.h"
#include "profiler/sample/task_scanner.h"
#include "profiler/trace/tracer.h"
#include "profiler/trace/tracer_thread.h"

namespace skep::profiler {

void check_options(const SessionOptions& o) {
  if (std::ranges::max(list_depths(o.events)) > bpf::MOST_FRAMES)
    fail("a stack can have at most {} frames, since a kernel allows only {} tail calls",
         int{bpf::MOST_FRAMES}, int{bpf::MOST_TAIL_CALLS});

  if (!o.cgroup.empty() && !file_exists(o.cgroup + "/cgroup.procs"))
    fail("{} is not a cgroup's folder, such as /sys/fs/cgroup/system.slice", o.cgroup);
}

Scope find_scope(const SessionOptions& options) {
  if (options.samples_all) return {Scope::Kind::kAll};
  if (!options.cgroup.empty()) return {Scope::Kind::kCgroup, {}, options.cgroup};
  if (options.pids.empty()) return {};
  std::set<int> pids;
  for (const int id : options.pids) {
    // The id may be a thread's.
    const auto pid = static_cast<int>(find_number(read_proc(id, "status"), "Tgid", 10));
    if (pid == 0) fail("there is no process {}", id);
    pids.insert(pid);
  }
  Scope scope{Scope::Kind::kProcesses, {pids.begin(), pids.end()}};
  if (options.has_descendants) {
    const TaskScanner scanner(scope);
    std::ranges::copy(scanner.left_out(), back_inserter(scope.pids));
  }
  return scope;
}

std::string describe_target(const SessionOptions& options) {
  if (options.samples_all) return "all processes";
  if (options.pids.empty()) return join(options.command, " ") + options.cgroup + options.core;
  std::vector<std::string> ids;
  ids.reserve(options.pids.size());
  for (const int pid : options.pids) ids.push_back(std::to_string(pid));
  const bool is_one = ids.size() == 1;
  const std::string_view rest = is_one ? " and its descendants" : " and their descendants";
  return fmt::format("{} {}{}", is_one ? "process" : "processes", list_some(ids),
                     options.has_descendants ? rest : "");
}

bool has_ended(int pid) {
  const char state = parse_status(read_proc(pid, "stat")).state;
  return (state == 'Z' || state == 'X') && list_threads_of(pid).size() <= 1;
}

void check_may_trace(const Scope& scope) {
  TracerThread().run([&] {
    for (const int pid : scope.pids) {
      for (const int tid : list_threads_of(pid)) {
        if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) == 0) break;
        // A zombie refuses everyone.
        if (errno != ESRCH && parse_status(read_proc(tid, "stat")).state != 'Z')
          refuse("cannot trace process {}: {}", pid, explain_ptrace_denial());
      }
    }
  });
}

}  // namespace skep::profiler
