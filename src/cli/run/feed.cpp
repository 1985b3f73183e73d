#include "cli/run/feed.h"

#include <exception>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/text.h"
#include "capture/spread.h"
#include "engine/run_input.h"
#include "linux/contexts.h"

namespace skep::cli {
namespace {

constexpr std::size_t kDefaultPacketBytes = 64;

// What all threads share.
struct Job {
  LoadedProgram& program;
  const RunFiles& files;
  Observer& observer;
  ProgramType type;
  std::string place;
  std::vector<Map*> event_maps;
  Bytes context;
  std::mutex mutex;  // Over the observer and the totals.
  RunTotals totals;
  std::uint64_t last_number = 0;
};

// One thread's part. It adds its totals to the job's when it is destroyed.
class Feeder : Pinned {
 public:
  Feeder(Job& job, std::uint32_t cpu)
      : job_(job),
        runner_(job.program.make_runner(
            {.cpu = cpu, .print = [this](std::string_view line) { print(line); }})) {}

  ~Feeder() {
    const std::scoped_lock lock(job_.mutex);
    RunTotals& all = job_.totals;
    all.runs += totals_.runs;
    all.skipped += totals_.skipped;
    all.cut += totals_.cut;
    all.ns_per_run += totals_.ns_per_run;
    for (const auto& [retval, count] : totals_.retvals) all.retvals[retval] += count;
    if (last_number_ <= job_.last_number) return;
    job_.last_number = last_number_;
    all.retval = last_.retval();
    all.packet = to_bytes(last_.packet);
    all.context = to_bytes(last_.context);
    all.effects.assign(last_.effects.begin(), last_.effects.end());
  }

  void run(ByteView packet, std::uint64_t number) {
    last_number_ = 0;
    last_ = runner_->run({.packet = packet, .context = job_.context, .repeat = job_.files.repeat});
    if (print_failure_) std::rethrow_exception(print_failure_);
    if (!job_.event_maps.empty()) {
      const std::scoped_lock lock(job_.mutex);
      drain_events(job_.event_maps, job_.observer);
    }
    if (last_.fault) refuse(last_.fault->message);
    last_number_ = number;
    ++totals_.runs;
    ++totals_.retvals[last_.retval()];
    totals_.ns_per_run += last_.ns_per_run;
  }

  // As a PacketHandler.
  bool feed(Packet& packet, std::uint64_t number) {
    if (packet.bytes.size() < kEthernetHeaderBytes) {
      ++totals_.skipped;
      return !packet.bytes.empty();
    }
    if (packet.missing_bytes != 0) ++totals_.cut;
    try {
      run(packet.bytes, number);
    } catch (const Error& cause) {
      throw cause.at(fmt::format("{}: on packet {} of {}", job_.place, number, job_.files.capture));
    }
    packet.bytes = last_.packet;
    return !job_.files.omit_dropped || !drops_packet(job_.type, last_.retval());
  }

 private:
  // Generated code is on the stack, and nothing can be thrown through it.
  void print(std::string_view line) noexcept {
    try {
      const std::scoped_lock lock(job_.mutex);
      job_.observer.printed(line);
    } catch (...) {
      print_failure_ = std::current_exception();
    }
  }

  Job& job_;
  std::unique_ptr<Runner> runner_;
  std::exception_ptr print_failure_;
  RunResult last_;
  std::uint64_t last_number_ = 0;
  RunTotals totals_;
};

void feed_one(Job& job) {
  const RunFiles& files = job.files;
  const Bytes packet =
      files.data.empty() ? Bytes(kDefaultPacketBytes) : read_file(files.data, limits::kPacketBytes);
  if (!files.data.empty())
    with_context(files.data,
                 [&] { check_run_input(job.type, {.packet = packet, .context = job.context}); });
  std::optional<AtomicFile> out;
  if (!files.out.empty()) out.emplace(files.out);
  with_context(job.place, [&] { Feeder(job, first_allowed_cpu()).run(packet, 1); });
  if (!out) return;
  out->write(takes_packet(job.type) ? job.totals.packet : job.totals.context);
  out->commit();
}

void feed_capture(Job& job) {
  const RunFiles& files = job.files;
  if (!takes_packet(job.type))
    fail("{}: a program of type {} takes no packets; use --ctx", job.place, info(job.type).name);
  // Two threads on one CPU would race for its per-CPU values.
  const std::vector<std::uint32_t> cpus = allowed_cpus();
  if (files.threads > cpus.size())
    fail("--threads {}: this process may use only {}", files.threads, count_of(cpus.size(), "CPU"));
  CaptureReader reader(files.capture);
  std::optional<CaptureWriter> writer;
  if (!files.out.empty()) writer.emplace(files.out, reader.has_microseconds());
  const auto make_handler = [&](std::uint32_t thread) {
    return std::bind_front(&Feeder::feed, std::make_shared<Feeder>(job, cpus[thread]));
  };
  const auto report = [&](std::uint64_t packets) {
    if (files.progress) files.progress(packets, reader.progress());
  };
  spread_capture(reader, {files.threads, make_handler, writer ? &*writer : nullptr, report});
  job.totals.losses = reader.losses();
  if (writer) writer->commit();
}

}  // namespace

RunTotals run_inputs(Workspace& workspace, LoadedProgram& program, const RunFiles& files,
                     Observer& observer) {
  Job job{.program = program,
          .files = files,
          .observer = observer,
          .type = program.program().kind.type,
          .place =
              fmt::format("{}: program {}", workspace.main().object().path, program.program().name),
          .event_maps = find_event_maps(workspace),
          .context = files.usual_context};
  if (!files.context.empty()) {
    job.context = read_file(files.context, limits::kContextBytes);
    const Bytes any_packet(limits::kPacketBytes);
    with_context(files.context, [&] {
      check_run_input(job.type, {.packet = any_packet, .context = job.context});
    });
  }
  if (files.capture.empty()) {
    feed_one(job);
  } else {
    feed_capture(job);
  }
  if (job.totals.runs != 0) job.totals.ns_per_run /= static_cast<double>(job.totals.runs);
  return std::move(job.totals);
}

}  // namespace skep::cli
