#include "sys/test_run.h"

#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/host.h"
#include "engine/run_input.h"
#include "linux/contexts.h"
#include "linux/network_structs.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"
#include "sys/print_reader.h"

namespace skep::sys {
namespace {

// The most that helpers can add to a packet.
constexpr std::size_t kGrowthBytes = 64 << 10;

class CpuBinding : Pinned {
 public:
  explicit CpuBinding(std::uint32_t cpu) {
    cpu_set_t only{};
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof before_, &before_) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0) {
      fail_with_errno(fmt::format("cannot run on CPU {}", cpu));
    }
  }
  ~CpuBinding() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_{};
};

class TestRunner final : public Runner {
 public:
  TestRunner(BpfKernel& kernel, std::shared_ptr<const LoadedProgram> program, RunnerOptions options,
             const EngineOptions& engine)
      : Runner(program->program().kind.type),
        kernel_(kernel),
        program_(std::move(program)),
        cpu_(options.cpu),
        print_(std::move(options.print)) {
    if (!print_ || !is_linux(kernel)) return;
    try {
      printed_.emplace(PrintReader::Scope::kThisThread);
    } catch (const Error& error) {
      engine.notify(fmt::format("what bpf_printk writes is not shown: {}", error.what()));
    }
  }

  RunResult run(const RunInput& input) override {
    check_run_input(type_, input);
    // The thread is the caller's, and may be another next time.
    const CpuBinding binding(cpu_);
    context_ = to_bytes(input.context);
    const ContextKind kind = info(type_).context;
    RunResult result = type_ == ProgramType::kNetfilter ? run_in_netfilter(input)
                       : has_packet(kind)               ? run_on_packet(input, kind)
                                                        : run_on_context(input);
    if (printed_) printed_->drain(print_);
    return result;
  }

 private:
  RunResult run_on_packet(const RunInput& input, ContextKind kind) {
    // Older kernels take no context for XDP, and fill in less of a socket buffer without one.
    if (kind == ContextKind::kSocketBuffer) context_.resize(sizeof(SkbContext));
    if (kind == ContextKind::kXdp && !context_.empty()) {
      context_.resize(sizeof(XdpContext));
      write_unaligned<std::uint32_t>(&context_[offsetof(XdpContext, data_end)],
                                     input.packet.size());
    }
    packet_.resize(std::max(packet_.size(), input.packet.size() + kGrowthBytes));
    uapi::test_attr request = make_request();
    request.data_in = address_of(input.packet.data());
    request.data_size_in = input.packet.size();
    request.data_out = address_of(packet_.data());
    request.data_size_out = packet_.size();
    request.ctx_out = request.ctx_in;
    request.ctx_size_out = request.ctx_size_in;
    request.repeat = input.repeat;
    submit(request, input);
    // The kernel blanks the header that such a program never saw.
    if (kind == ContextKind::kSocketBuffer && !sees_link_header(type_) &&
        type_ != ProgramType::kFlowDissector) {
      std::ranges::copy(input.packet.first(kEthernetHeaderBytes), packet_.begin());
    }
    return {.value = request.retval,
            .ns_per_run = static_cast<double>(request.duration),
            .packet = ByteView(packet_).first(request.data_size_out),
            .context = context_};
  }

  // A packet that this host sends has no Ethernet header yet. None is changed, or given back.
  RunResult run_in_netfilter(const RunInput& input) {
    const ByteView network =
        input.packet.subspan(std::min<std::size_t>(input.packet.size(), kEthernetHeaderBytes));
    if (context_.empty()) context_ = to_bytes(bytes_of(NetfilterHook()));
    context_.resize(std::max(context_.size(), sizeof(NetfilterHook)));
    auto given = read_unaligned<NetfilterHook>(context_.data());
    if (given.family == 0)
      given.family = !network.empty() && network[0] >> 4 == 6 ? AF_INET6 : AF_INET;
    write_unaligned(context_.data(), given);
    const ByteView packet = given.hook == NetfilterHook::kLocalOut ? network : input.packet;
    uapi::test_attr request = make_request();
    request.data_in = address_of(packet.data());
    request.data_size_in = packet.size();
    request.repeat = input.repeat;
    submit(request, input);
    packet_ = to_bytes(input.packet);
    context_.assign(sizeof(NetfilterContext), 0);
    return {.value = request.retval,
            .ns_per_run = static_cast<double>(request.duration),
            .packet = packet_,
            .context = context_};
  }

  // These types neither repeat nor time themselves.
  RunResult run_on_context(const RunInput& input) {
    constexpr std::size_t kTracepointArgumentBytes = 96;
    constexpr std::size_t kScratchBytes = 4096;
    if (context_.empty() && type_ == ProgramType::kRawTracepoint)
      context_.resize(kTracepointArgumentBytes);
    if (context_.empty() && type_ == ProgramType::kSyscall) context_.resize(kScratchBytes);
    uapi::test_attr request{};
    const std::uint64_t start_ns = clock_ns();
    for (std::uint32_t round = 0; round < input.repeat; ++round) {
      request = make_request();
      submit(request, input);
    }
    return {.value = request.retval,
            .ns_per_run = static_cast<double>(clock_ns() - start_ns) / input.repeat,
            .context = context_};
  }

  uapi::test_attr make_request() const {
    return {.prog_fd = program_->handle(),
            .ctx_size_in = static_cast<std::uint32_t>(context_.size()),
            .ctx_in = context_.empty() ? 0 : address_of(context_.data())};
  }

  void submit(uapi::test_attr& request, const RunInput& input) const {
    // A signal ends the kernel's repeating, and leaves the request as it was.
    int error = EINTR;
    while (error == EINTR) error = -kernel_.call(uapi::BPF_PROG_TEST_RUN, request);
    if (error == 0) return;
    if (error == kNotSupported || error == EOPNOTSUPP) {
      refuse(Remedy::kJitEngine,
             "this kernel cannot test-run programs of type {}; attach it, or use ",
             info(type_).name);
    }
    if (error == EPERM) refuse("the kernel will not run it: {}", explain_denial(type_));
    std::string_view hint;
    if (error == EINVAL && request.data_size_in > kXdpFrameBytes) {
      hint = "; its test run takes only a packet that fits a page";
    } else if (error == EINVAL && !input.context.empty()) {
      hint = "; its test run lets only some fields of the context be set";
    } else if (error == EINVAL && request.data_size_in != 0) {
      hint = "; its test run needs the whole IP header that the packet's type promises";
    }
    refuse("the kernel will not run it: {}{}", describe_errno(error), hint);
  }

  BpfKernel& kernel_;
  std::shared_ptr<const LoadedProgram> program_;
  std::uint32_t cpu_;
  PrintSink print_;
  std::optional<PrintReader> printed_;
  Bytes packet_;
  Bytes context_;
};

}  // namespace

std::unique_ptr<Runner> make_test_runner(BpfKernel& kernel,
                                         std::shared_ptr<const LoadedProgram> program,
                                         RunnerOptions options, const EngineOptions& engine) {
  return std::make_unique<TestRunner>(kernel, std::move(program), std::move(options), engine);
}

}  // namespace skep::sys
