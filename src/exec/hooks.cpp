#include "exec/hooks.h"

#include <algorithm>

#include "base/output.h"
#include "base/text.h"
#include "engine/run_input.h"
#include "ukernel/syscalls/attachments.h"
#include "ukernel/world/scene.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/world.h"

namespace skep::exec {

using ukernel::SyscallSide;

void Hooks::attach(std::shared_ptr<ukernel::UserProgram> program,
                   const std::shared_ptr<ukernel::PerfEvent>& event) {
  const std::scoped_lock lock(mutex_);
  unlinked_.push_back({std::move(program), event});
}

bool Hooks::set_socket_filter(std::uint64_t inode, std::shared_ptr<ukernel::UserProgram> program) {
  const std::scoped_lock lock(mutex_);
  if (program == nullptr) return socket_filters_.erase(inode) != 0;
  socket_filters_[inode] = std::move(program);
  return true;
}

void Hooks::add(const std::shared_ptr<ukernel::UserProgram>& program,
                const ukernel::PerfEvent* event, const ukernel::UserLink* link) {
  const Program& loaded = program->program();
  Program hooked{
      .name = loaded.functions.front().name.empty() ? loaded.name : loaded.functions.front().name,
      .kind = loaded.kind,
      .functions = loaded.functions,
      .btf = loaded.btf};
  if (event != nullptr) {
    hooked.kind.hook = event->hook.hook;
    hooked.kind.target = event->hook.target;
  } else if (link != nullptr && hooked.kind.type == ProgramType::kRawTracepoint) {
    hooked.kind.hook = Hook::kRawTracepoint;
    hooked.kind.target = link->tracepoint;
  }
  if (link != nullptr && link->type == uapi::BPF_LINK_TYPE_KPROBE_MULTI) {
    hooked.kind.hook = link->flags == 0 ? Hook::kKprobe : Hook::kKretprobe;
    for (const ukernel::ProbePoint& probe : link->probes) {
      hooked.kind.target = probe.symbol;
      attached_.push_back({program, hooked, probe.cookie});
    }
    return;
  }
  attached_.push_back({program, std::move(hooked), link == nullptr ? 0 : link->cookie});
}

void Hooks::refresh() {
  const std::scoped_lock lock(mutex_);
  attached_.clear();
  unlinked_.remove_if([](const Unlinked& each) { return each.event.expired(); });
  for (const Unlinked& each : unlinked_) add(each.program, each.event.lock().get(), nullptr);
  for (const auto& [inode, program] : socket_filters_) add(program, nullptr, nullptr);
  for (const std::shared_ptr<ukernel::UserLink>& link : list_attachments(tables_)) {
    const std::scoped_lock reading(tables_.links_mutex);
    // One on another program's function runs with that program.
    if (link->program != nullptr && link->trampoline == nullptr)
      add(link->program, link->event.get(), link.get());
  }
}

bool Hooks::has_any() {
  const std::scoped_lock lock(mutex_);
  return !attached_.empty();
}

bool Hooks::has_any_on_syscalls() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(attached_, [](const Attached& each) {
    return each.hooked.kind.target.find("sys_") != std::string::npos &&
           std::ranges::any_of(ukernel::list_syscalls(), [&](const ukernel::SyscallNumber& call) {
             return ukernel::side_of(each.hooked.kind, call.name).has_value();
           });
  });
}

void Hooks::run(Attached& attached, RunInput input, std::uint32_t cpu) {
  ukernel::World& world = *tables_.shared.world;
  const auto read_user = [this, &world](std::uint64_t address, MutableByteView bytes) {
    if (own_call_ != nullptr) return own_call_->read(address, bytes);
    const std::scoped_lock lock(world.mutex);
    return world.part<ukernel::UserMemory>().read(address, bytes);
  };
  std::unique_ptr<Runner>& runner = attached.runners[cpu];
  if (runner == nullptr)
    runner =
        attached.program->make_runner({.cpu = cpu, .print = tables_.print, .read_user = read_user});
  if (attached.cookie != 0) {
    const std::scoped_lock lock(world.mutex);
    world.part<ukernel::Scene>().attach_cookie = attached.cookie;
  }
  input.timed = false;
  const RunResult result = runner->run(input);
  if (result.fault) tables_.shared.options.notify(result.fault->message);
  tables_.count_runs(*attached.program, 1, 0);
  after_run_();
}

std::size_t Hooks::fire(testing::Stage& stage, std::string_view name, const RunInput& input,
                        std::uint32_t cpu) {
  const std::scoped_lock lock(mutex_);
  std::size_t count = 0;
  for (Attached& each : attached_) {
    const ProgramKind& kind = each.hooked.kind;
    const bool is_chosen = name.empty()
                               ? takes_packet(kind.type)
                               : name == each.hooked.name || name == file_name(kind.target);
    if (!is_chosen) continue;
    const Bytes context = stage.make_context(each.hooked);
    run(each, {input.packet, context}, cpu);
    ++count;
  }
  return count;
}

std::size_t Hooks::fire_syscall(testing::Stage& stage, std::string_view syscall,
                                std::uint32_t cpu) {
  const std::scoped_lock lock(mutex_);
  std::size_t count = 0;
  for (const SyscallSide side : {SyscallSide::kEntry, SyscallSide::kExit}) {
    for (Attached& each : attached_) {
      if (ukernel::side_of(each.hooked.kind, syscall) != side) continue;
      const Bytes context = stage.make_context(each.hooked);
      run(each, {.context = context}, cpu);
      ++count;
    }
  }
  return count;
}

void Hooks::make_current(pid_t thread) {
  const ThreadStatus status = describe_thread(thread);
  Json task = parse_json(fmt::format(
      R"({{"pid": {}, "tgid": {}, "uid": 0, "gid": 0, "real_parent": {{"pid": {}}}, "comm": ""}})",
      thread, status.tgid, status.parent));
  task.items.back().text = status.comm;
  ukernel::World& world = *tables_.shared.world;
  const std::scoped_lock lock(world.mutex);
  auto& tasks = world.part<ukernel::Tasks>();
  tasks.make_current(tasks.describe(task, nullptr));
}

void Hooks::fire_own_call(Call& call, Reply result) {
  const auto known =
      std::ranges::find(ukernel::list_syscalls(), call.number, &ukernel::SyscallNumber::number);
  if (known == ukernel::list_syscalls().end()) return;
  ukernel::HookInput input{
      .syscall = ukernel::Syscall{std::string(known->name), known->number, call.arguments,
                                  static_cast<std::uint64_t>(result.value_or(0))},
      .side = result ? SyscallSide::kExit : SyscallSide::kEntry};
  ukernel::World& world = *tables_.shared.world;
  const std::scoped_lock lock(mutex_);
  for (Attached& each : attached_) {
    if (ukernel::side_of(each.hooked.kind, known->name) != input.side) continue;
    // The task that a file of events has described is current again afterwards.
    const std::scoped_lock acting(world.mutex);
    auto& tasks = world.part<ukernel::Tasks>();
    ukernel::Task& before = tasks.current();
    make_current(call.thread);
    const Bytes context = make_context(world, each.hooked, input);
    own_call_ = &call;
    run(each, {.context = context}, 0);
    own_call_ = nullptr;
    tasks.make_current(before);
  }
}

}  // namespace skep::exec
