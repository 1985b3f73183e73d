#include "exec/events.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/limits.h"
#include "ukernel/ethernet.h"
#include "ukernel/world/world.h"

namespace skep::exec {
namespace {

using testing::Statement;
using testing::Verb;

class Player {
 public:
  Player(Hooks& hooks, ukernel::World& world, const std::function<void()>& pace)
      : hooks_(hooks), stage_(&world), pace_(pace) {
    stage_.apply_all(R"(current = {"pid": 1234})", "", {});
  }

  void apply(const Statement& statement) {
    switch (statement.verb) {
      case Verb::kProgram:
        if (has_run_) stage_.change_program();
        program_ = statement.name;
        syscall_.clear();
        break;
      case Verb::kPacket:
        packet_ = statement.bytes;
        syscall_.clear();
        break;
      case Verb::kCpu:
        cpu_ = statement.numbers[0];
        if (cpu_ >= possible_cpus()) fail("there is no CPU {}", cpu_);
        break;
      case Verb::kAdvance:
        std::this_thread::sleep_for(std::chrono::nanoseconds(statement.numbers[0]));
        break;
      case Verb::kRun:
        for (std::uint64_t round = 0; round < statement.numbers[0]; ++round) fire(packet_);
        break;
      case Verb::kSyscall:
        stage_.apply(statement, {});
        syscall_ = statement.name;
        return fire({});
      default: stage_.apply(statement, {});
    }
  }

  void send(ByteView packet) {
    syscall_.clear();
    fire(packet);
  }

 private:
  void fire(ByteView packet) {
    pace_();
    has_run_ = true;
    if (!syscall_.empty() && hooks_.fire_syscall(stage_, syscall_, cpu_) == 0)
      fail("no program is attached to {}", syscall_);
    if (!syscall_.empty() || hooks_.fire(stage_, program_, {packet}, cpu_) != 0) return;
    if (program_.empty())
      fail("no attached program takes packets; choose another with a line \"program NAME\"");
    fail("no attached program or hook is named {}", program_);
  }

  Hooks& hooks_;
  testing::Stage stage_;
  const std::function<void()>& pace_;
  std::string program_;
  std::string syscall_;  // What "run" repeats, if it came last.
  Bytes packet_ = Bytes(64);
  std::uint32_t cpu_ = 0;
  bool has_run_ = false;
};

}  // namespace

Events::Events(const std::string& statements, const std::string& capture) : path_(statements) {
  constexpr std::array kAllowed{Verb::kProgram, Verb::kPacket,   Verb::kCpu,     Verb::kAdvance,
                                Verb::kRun,     Verb::kArgument, Verb::kSyscall, Verb::kWorld};
  if (!path_.empty())
    statements_ =
        testing::parse_statements(as_text(read_file(path_, limits::kTestFileBytes)), path_);
  for (const Statement& each : statements_) {
    if (std::ranges::count(kAllowed, each.verb) == 0)
      fail("{}:{}: only a test can say this", path_, each.line);
  }
  if (!capture.empty()) capture_.emplace(capture);
}

void Events::play(Hooks& hooks, ukernel::World& world, const std::function<void()>& pace) {
  Player player(hooks, world, pace);
  for (const Statement& each : statements_)
    with_context(fmt::format("{}:{}", path_, each.line), [&] { player.apply(each); });
  for (PacketBlock block; capture_ && capture_->read(block);) {
    for (const Packet& packet : block.packets) {
      if (packet.bytes.size() >= kEthernetHeaderBytes) player.send(packet.bytes);
    }
  }
}

}  // namespace skep::exec
