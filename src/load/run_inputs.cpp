#include "load/run_inputs.h"

#include <exception>
#include <utility>

#include "abi/contexts.h"
#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "capture/capture.h"
#include "engine/run_input.h"

namespace skep {
namespace {

constexpr std::size_t kDefaultPacketBytes = 64;

class Feeder : Pinned {
 public:
  Feeder(Workspace& workspace, LoadedProgram& program, const RunFiles& files, Observer& observer)
      : files_(files),
        observer_(observer),
        type_(program.program().kind.type),
        place_(
            fmt::format("{}: program {}", workspace.main().object().path, program.program().name)),
        event_maps_(find_event_maps(workspace)),
        runner_(program.make_runner({.cpu = first_allowed_cpu(),
                                     .print = [this](std::string_view line) { print(line); }})) {
    if (files.context.empty()) return;
    context_ = read_file(files.context, limits::kContextBytes);
    const Bytes any_packet(limits::kPacketBytes);
    with_context(files.context,
                 [&] { check_run_input(type_, {.packet = any_packet, .context = context_}); });
  }

  RunTotals feed() {
    if (files_.capture.empty()) {
      feed_one();
    } else {
      feed_capture();
    }
    if (totals_.runs != 0) totals_.ns_per_run /= static_cast<double>(totals_.runs);
    totals_.retval = last_.retval();
    totals_.packet = to_bytes(last_.packet);
    totals_.context = to_bytes(last_.context);
    return std::move(totals_);
  }

 private:
  bool takes_packet() const {
    return has_packet(info(type_).context) || info(type_).context == ContextKind::kKernelOnly;
  }

  // Generated code is on the stack, and nothing can be thrown through it.
  void print(std::string_view line) noexcept {
    try {
      observer_.printed(line);
    } catch (...) {
      print_failure_ = std::current_exception();
    }
  }

  void run(ByteView packet) {
    last_ = runner_->run({.packet = packet, .context = context_, .repeat = files_.repeat});
    if (print_failure_) std::rethrow_exception(print_failure_);
    drain_events(event_maps_, observer_);
    if (last_.fault) refuse("{}", last_.fault->message);
    ++totals_.runs;
    ++totals_.retvals[last_.retval()];
    totals_.ns_per_run += last_.ns_per_run;
  }

  void feed_one() {
    const Bytes packet = files_.data.empty() ? Bytes(kDefaultPacketBytes)
                                             : read_file(files_.data, limits::kPacketBytes);
    if (!files_.data.empty())
      with_context(files_.data,
                   [&] { check_run_input(type_, {.packet = packet, .context = context_}); });
    std::optional<AtomicFile> out;
    if (!files_.out.empty()) out.emplace(files_.out);
    with_context(place_, [&] { run(packet); });
    if (!out) return;
    out->write(takes_packet() ? last_.packet : last_.context);
    out->commit();
  }

  void feed_capture() {
    constexpr std::uint64_t kPacketsBetweenReports = 256;
    if (!takes_packet())
      fail("{}: a program of type {} takes no packets; use --ctx", place_, info(type_).name);
    CaptureReader reader(files_.capture);
    std::optional<CaptureWriter> writer;
    if (!files_.out.empty()) writer.emplace(files_.out, reader.has_microseconds());
    for (std::uint64_t number = 1; std::optional<Packet> packet = reader.next(); ++number) {
      if (feed_packet(*packet, number) && writer) writer->write(*packet);
      if (files_.progress && number % kPacketsBetweenReports == 0)
        files_.progress(number, reader.progress());
    }
    if (writer) writer->commit();
  }

  // Leaves the rewritten packet in `packet`, and returns whether to keep it.
  bool feed_packet(Packet& packet, std::uint64_t number) {
    if (packet.bytes.size() < kEthernetHeaderBytes) {
      ++totals_.skipped;
      return true;
    }
    if (packet.missing_bytes != 0) ++totals_.cut;
    try {
      run(packet.bytes);
    } catch (const Error& cause) {
      throw Error(
          fmt::format("{}: on packet {} of {}: {}", place_, number, files_.capture, cause.what()),
          cause.kind());
    }
    packet.bytes = last_.packet;
    return !files_.omit_dropped || !drops_packet(type_, last_.retval());
  }

  const RunFiles& files_;
  Observer& observer_;
  ProgramType type_;
  std::string place_;
  std::vector<Map*> event_maps_;
  std::unique_ptr<Runner> runner_;
  Bytes context_;
  std::exception_ptr print_failure_;
  RunResult last_;
  RunTotals totals_;
};

}  // namespace

RunTotals run_inputs(Workspace& workspace, LoadedProgram& program, const RunFiles& files,
                     Observer& observer) {
  return Feeder(workspace, program, files, observer).feed();
}

}  // namespace skep
