#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "exec/child.h"
#include "exec/descriptors.h"
#include "exec/events.h"
#include "exec/hooks.h"
#include "exec/loads.h"
#include "exec/netlink.h"
#include "exec/paths.h"
#include "exec/readers.h"
#include "exec/streams.h"
#include "exec/tracer.h"
#include "testing/coverage.h"

namespace skep::exec {

struct Options {
  std::vector<std::string> command;
  std::optional<AskedKernel> kernel;  // By default the newest rules, with this machine's types.
  std::string events;
  std::string capture;
  bool must_trap = false;
  bool covers = false;
  bool keeps_programs = false;
  Notify notify;
  std::function<void(const Load&, const Target& types)> on_rejection;
};

// Runs a command on our kernel. One of its threads may be in a run that never ends, so it cannot be
// destroyed: it is for a process that exits once it has reported.
class Supervisor : Pinned {
 public:
  explicit Supervisor(Options options);

  // Returns the command's wait status.
  int run();

  // Afterwards.
  std::vector<Load> list_loads() { return loads_.list(); }
  const Target& types() const { return *types_; }
  std::map<std::string, FileCoverage> coverage();
  bool has_failed_events() const { return has_failed_events_; }

 private:
  class Caller;

  static std::vector<Catch> list_catches(bool has_release);
  EngineOptions choose_engine_options();
  std::optional<std::string> release() const;
  void tell_once(const Message& message);
  void tell_lack(const std::string& feature);
  std::unique_lock<std::recursive_mutex> take_turn();

  Reply answer(Call& call) noexcept;
  Reply dispatch(Call& call);
  Reply answer_bpf(Call& call);
  Reply answer_mmap(Call& call);
  Reply answer_perf_open(Call& call);
  Reply answer_perf_ioctl(Call& call);
  Reply answer_send(Call& call);
  Reply attach_to_socket(Call& call);

  void after_run();
  void note_attachments();
  void watch_syscalls_if_needed();
  void show_own_call(Call& call, Reply result);
  void sweep(bool includes_pins);
  void keep_house();
  void play_events();

  Options options_;
  Events events_;
  std::unique_ptr<Target> types_;
  Child child_;
  testing::Coverage coverage_;
  std::unique_ptr<Engine> engine_;
  ukernel::Syscalls& syscalls_;
  KernelFiles files_;
  Descriptors descriptors_;
  Paths paths_{files_, descriptors_, syscalls_.tables()};
  Readers readers_;
  Hooks hooks_;
  Devices devices_;
  Netlink netlink_{descriptors_, devices_};
  Streams streams_;
  Loads loads_;
  Tracer tracer_;

  std::recursive_mutex coverage_mutex_;
  std::mutex told_mutex_;
  std::set<std::string> told_;
  std::mutex watching_mutex_;
  std::atomic<int> calls_setting_up_ = 0;
  std::atomic<std::uint64_t> last_set_up_ns_ = 0;
  std::atomic<bool> has_failed_events_ = false;
  std::atomic<bool> has_begun_events_ = false;
};

}  // namespace skep::exec
