// BPF_PROG_TEST_RUN. It holds the caller to what Linux lets each type of program be given, which is
// less than a Runner takes, and runs on the CPU that the caller is on.

#include <sys/socket.h>

#include <algorithm>

#include "base/host.h"
#include "linux/contexts.h"
#include "linux/network_structs.h"
#include "ukernel/ethernet.h"
#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

using TestRun = uapi::test_attr;

constexpr std::uint32_t kRunOnCpu = 1;    // BPF_F_TEST_RUN_ON_CPU
constexpr std::uint32_t kLiveFrames = 2;  // BPF_F_TEST_XDP_LIVE_FRAMES
constexpr std::uint32_t kRunsBetweenSignals = 1 << 20;

// The fields that pass into a test's socket buffer, and out again.
void copy_settable_fields(SkbContext& to, const SkbContext& from) {
  to.mark = from.mark;
  to.priority = from.priority;
  to.ingress_ifindex = from.ingress_ifindex;
  to.ifindex = from.ifindex;
  to.cb = from.cb;
  to.tstamp = from.tstamp;
  to.wire_len = from.wire_len;
  to.gso_segs = from.gso_segs;
  to.hwtstamp = from.hwtstamp;
}

class TestCall {
 public:
  explicit TestCall(const Command& command)
      : command_(command), given_(command.attributes_through(&TestRun::batch_size)) {
    require((given_.ctx_size_in == 0) == (given_.ctx_in == 0), EINVAL);
    require((given_.ctx_size_out == 0) == (given_.ctx_out == 0), EINVAL);
    program_ = command.object<UserProgram>(given_.prog_fd);
  }

  int answer() {
    using enum ProgramType;
    switch (program_->program().kind.type) {
      case kXdp: return on_frame();
      case kSocketFilter:
      case kSchedCls:
      case kSchedAct:
      case kCgroupSkb:
      case kLwtIn:
      case kLwtOut:
      case kLwtXmit: return on_socket_buffer();
      case kFlowDissector: return on_flow();
      case kNetfilter: return in_netfilter();
      case kSkLookup: return on_lookup();
      case kRawTracepoint: return on_tracepoint_arguments();
      case kSyscall: return on_scratch();
      case kTracing: return in_test_functions();
      default: return -kNotSupported;
    }
  }

 private:
  bool has_context() const { return given_.ctx_in != 0 || given_.ctx_out != 0; }
  bool has_live_frames() const {
    return given_.flags == kLiveFrames && program_->program().kind.type == ProgramType::kXdp;
  }

  RunResult run(ByteView packet, ByteView context) {
    const std::uint32_t cpu =
        (given_.flags & kRunOnCpu) != 0 ? given_.cpu : command_.process().cpu();
    runner_ = program_->make_runner({.cpu = cpu, .print = command_.tables().print});
    const std::uint32_t runs = std::max(given_.repeat, 1U);
    RunResult result;
    double total_ns = 0;
    Bytes changed;
    for (std::uint32_t left = runs; left != 0;) {
      if (left != runs) {
        require(!command_.process().has_signal(), EINTR);
        if (has_packet(info(program_->program().kind.type).context) && !has_live_frames())
          packet = changed = to_bytes(result.packet);
      }
      // Each live frame starts as the packet that was given.
      const std::uint32_t rounds = has_live_frames() ? 1 : std::min(left, kRunsBetweenSignals);
      do {
        result = runner_->run({packet, context, rounds});
        if (result.fault) {
          command_.shared().options.notify(result.fault->message);
          throw Errno{EFAULT};
        }
        total_ns += result.ns_per_run * rounds;
        left -= rounds;
      } while (has_live_frames() && left % kRunsBetweenSignals != 0);
    }
    result.ns_per_run = total_ns / runs;
    command_.tables().count_runs(*program_, runs, static_cast<std::uint64_t>(total_ns));
    command_.reply(&TestRun::retval, result.retval());
    return result;
  }

  RunResult run_on_packet(ByteView context) {
    constexpr std::uint32_t kLargestBatch = 256;
    if (has_live_frames()) {
      require(given_.batch_size <= kLargestBatch, E2BIG);
      require(given_.data_out == 0 && given_.ctx_out == 0, EINVAL);
    } else {
      require(given_.flags == 0 && given_.batch_size == 0, EINVAL);
    }
    require(given_.data_size_in >= kEthernetHeaderBytes, EINVAL);
    require(given_.data_size_in <= limits::kPacketBytes, ENOMEM);
    return run(command_.read(given_.data_in, given_.data_size_in), context);
  }

  // What does not fit is an error, though the rest is written.
  int give_packet(const RunResult& result, ByteView context) const {
    const auto give = [&](std::uint64_t address, std::size_t room, ByteView bytes) {
      if (address != 0) command_.write(address, bytes.first(std::min(room, bytes.size())));
      return bytes.size() <= room;
    };
    command_.reply(&TestRun::duration, static_cast<std::uint32_t>(result.ns_per_run));
    command_.reply(&TestRun::data_size_out, result.packet.size());
    if (!give(given_.data_out, given_.data_size_out == 0 ? ~0U : given_.data_size_out,
              result.packet))
      return -ENOSPC;
    if (given_.ctx_out == 0) return 0;
    command_.reply(&TestRun::ctx_size_out, context.size());
    return give(given_.ctx_out, given_.ctx_size_out, context) ? 0 : -ENOSPC;
  }

  int on_frame() {
    const AttachType attach_type = program_->program().kind.attach_type;
    require(attach_type != AttachType::kXdpDevmap && attach_type != AttachType::kXdpCpumap, EINVAL);
    auto xdp = command_.read_growing<XdpContext>(given_.ctx_in, given_.ctx_size_in);
    if (has_context()) {
      require(xdp.data_meta == 0 && xdp.data <= xdp.data_end && xdp.data_end <= given_.data_size_in,
              EINVAL);
      require(xdp.egress_ifindex == 0 && (xdp.ingress_ifindex != 0 || xdp.rx_queue_index == 0),
              EINVAL);
    }
    const RunResult result = run_on_packet(bytes_of(xdp));
    if (has_live_frames()) command_.reply(&TestRun::retval, 0);
    const auto after = read_unaligned<XdpContext>(result.context.data());
    xdp.data = after.data;
    xdp.data_end = after.data_end;
    return give_packet(result, bytes_of(xdp));
  }

  int on_socket_buffer() {
    require(given_.cpu == 0 && given_.data_size_in >= kEthernetHeaderBytes, EINVAL);
    auto skb = command_.read_growing<SkbContext>(given_.ctx_in, given_.ctx_size_in);
    SkbContext settable{.data_end = skb.data_end, .gso_size = skb.gso_size};
    copy_settable_fields(settable, skb);
    require(std::ranges::equal(bytes_of(skb), bytes_of(settable)), EINVAL);
    require(skb.data_end <= given_.data_size_in && skb.gso_segs <= 0xffff, EINVAL);
    require(skb.wire_len == 0 || skb.wire_len >= given_.data_size_in, EINVAL);
    const RunResult result = run_on_packet(bytes_of(skb));
    copy_settable_fields(skb, read_unaligned<SkbContext>(result.context.data()));
    return give_packet(result, bytes_of(skb));
  }

  // The flow's keys come back in place of the packet. Of those given, only the flags may be set.
  int on_flow() {
    require(given_.cpu == 0, EINVAL);
    const auto keys = command_.read_growing<FlowKeys>(given_.ctx_in, given_.ctx_size_in);
    require(std::ranges::equal(bytes_of(keys), bytes_of(FlowKeys{.flags = keys.flags})), EINVAL);
    return give_packet(run_on_packet(bytes_of(keys)), bytes_of(keys));
  }

  // A packet that this host sends is given without the Ethernet header that a runner wants.
  int in_netfilter() {
    require(given_.flags == 0 && given_.cpu == 0 && given_.batch_size == 0, EINVAL);
    require(given_.data_size_in >= kIpv4HeaderBytes && given_.data_size_in <= limits::kPacketBytes,
            EINVAL);
    NetfilterHook hook{.family = AF_INET};
    if (has_context())
      hook = command_.read_growing<NetfilterHook>(given_.ctx_in, given_.ctx_size_in);
    Bytes packet(hook.hook == NetfilterHook::kLocalOut ? kEthernetHeaderBytes : 0);
    if (!packet.empty())
      write_unaligned(&packet[kTypeOffset], hook.family == AF_INET6 ? kIpv6 : kIpv4);
    append(packet, command_.read(given_.data_in, given_.data_size_in));
    return give_packet({.ns_per_run = run(packet, bytes_of(hook)).ns_per_run}, {});
  }

  int on_lookup() {
    require(given_.flags == 0 && given_.cpu == 0 && given_.batch_size == 0, EINVAL);
    require(given_.data_in == 0 && given_.data_size_in == 0 && given_.data_out == 0 &&
                given_.data_size_out == 0 && has_context(),
            EINVAL);
    Bytes context(sizeof(SkLookupContext));
    command_.read_growing(given_.ctx_in, given_.ctx_size_in, context);
    const RunResult result = run({}, context);
    return give_packet({.ns_per_run = result.ns_per_run}, result.context);
  }

  // A program without a packet runs once, and is not timed.
  Bytes read_plain_context(std::uint32_t most_bytes) const {
    require(given_.data_in == 0 && given_.data_out == 0 && given_.ctx_out == 0, EINVAL);
    require(given_.duration == 0 && given_.repeat == 0 && given_.batch_size == 0, EINVAL);
    require(given_.ctx_size_in <= most_bytes, EINVAL);
    return command_.read(given_.ctx_in, given_.ctx_size_in);
  }

  int on_tracepoint_arguments() {
    constexpr std::uint32_t kMostArguments = 12;
    const Bytes arguments = read_plain_context(kMostArguments * sizeof(std::uint64_t));
    require((given_.flags & kRunOnCpu) != 0 || given_.cpu == 0, EINVAL);
    require(given_.cpu < possible_cpus(), ENXIO);
    run({}, arguments);
    return 0;
  }

  // Linux calls some functions of its own here, and a program runs only if it is attached to one.
  int in_test_functions() const {
    const ProgramKind& kind = program_->program().kind;
    require(given_.flags == 0 && given_.cpu == 0 && given_.batch_size == 0, EINVAL);
    require(
        kind.attach_type != AttachType::kTraceRawTp && kind.attach_type != AttachType::kTraceIter,
        EFAULT);
    if (kind.target.starts_with("bpf_fentry_test") ||
        kind.target.starts_with("bpf_modify_return_test"))
      command_.lack("calling the kernel's test functions", kNotSupported);
    command_.reply(&TestRun::retval, 0);
    return 0;
  }

  int on_scratch() {
    require(given_.flags == 0, EINVAL);
    const RunResult result = run({}, read_plain_context(0xffff));
    command_.write(given_.ctx_in, result.context.first(given_.ctx_size_in));
    return 0;
  }

  const Command& command_;
  TestRun given_;
  std::shared_ptr<UserProgram> program_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

int commands::prog_test_run(const Command& command) { return TestCall(command).answer(); }

int commands::enable_stats(const Command& command) {
  require(command.attributes<uapi::enable_stats_attr>().type == 0, EINVAL);
  // A pointer of its own, since each descriptor is another file.
  return command.open({std::shared_ptr<RunCounting>(
      new RunCounting, [held = command.tables().run_counting](RunCounting* last) mutable {
        held.reset();
        delete last;
      })});
}

}  // namespace skep::ukernel
