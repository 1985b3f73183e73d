#pragma once

#include <list>
#include <mutex>

#include "exec/call.h"
#include "testing/stage.h"
#include "ukernel/syscalls/tables.h"

namespace skep::exec {

// The programs that the command has attached, and running them. Any thread may call.
class Hooks : Pinned {
 public:
  // `after_run` is called while the program is still held.
  Hooks(ukernel::Tables& tables, std::function<void()> after_run)
      : tables_(tables), after_run_(std::move(after_run)) {}

  // Without a link. It lasts as long as `event`.
  void attach(std::shared_ptr<ukernel::UserProgram> program,
              const std::shared_ptr<ukernel::PerfEvent>& event);

  // A null program takes it off. Returns whether that changed anything.
  bool set_socket_filter(std::uint64_t inode, std::shared_ptr<ukernel::UserProgram> program);

  // Looks again at what is attached.
  void refresh();
  bool has_any();
  bool has_any_on_syscalls();

  // Each returns how many programs ran, with the contexts that the stage makes. The first takes the
  // name of a program or of its hook, or nothing for all that take a packet.
  std::size_t fire(testing::Stage& stage, std::string_view name, const RunInput& input,
                   std::uint32_t cpu);
  std::size_t fire_syscall(testing::Stage& stage, std::string_view syscall, std::uint32_t cpu);

  // For one of the command's own calls: at its entry, or with its result.
  void fire_own_call(Call& call, Reply result);

  // Makes programs see that thread of the command's as the current task.
  void make_current(pid_t thread);

 private:
  struct Attached {
    std::shared_ptr<ukernel::UserProgram> program;
    Program hooked;  // Without code. Its kind says where it is attached.
    std::uint64_t cookie = 0;
    std::map<std::uint32_t, std::unique_ptr<Runner>> runners;  // By CPU.
  };

  struct Unlinked {
    std::shared_ptr<ukernel::UserProgram> program;
    std::weak_ptr<ukernel::PerfEvent> event;
  };

  void add(const std::shared_ptr<ukernel::UserProgram>& program, const ukernel::PerfEvent* event,
           const ukernel::UserLink* link);
  void run(Attached& attached, RunInput input, std::uint32_t cpu);

  ukernel::Tables& tables_;
  std::function<void()> after_run_;
  std::mutex mutex_;
  std::list<Unlinked> unlinked_;
  std::map<std::uint64_t, std::shared_ptr<ukernel::UserProgram>> socket_filters_;  // By inode.
  std::list<Attached> attached_;
  Call* own_call_ = nullptr;  // Whose memory is the user's.
};

}  // namespace skep::exec
