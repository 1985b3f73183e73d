#include "cli/run/feed.h"

#include <array>
#include <exception>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/files.h"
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
  bool can_batch = false;  // Whether nothing is wanted of each run but its result.
  std::mutex mutex;        // Over the observer and the totals.
  RunTotals totals;
  std::uint64_t last_number = 0;
};

// Counts results. A small table in front of the map takes the common ones.
class RetvalCounts {
 public:
  void add(std::uint32_t retval) {
    Slot& slot = slots_[retval % slots_.size()];
    if (slot.retval != retval) [[unlikely]] {
      if (slot.count != 0) counts_[slot.retval] += slot.count;
      slot = {retval};
    }
    ++slot.count;
  }

  void add_to(std::map<std::uint32_t, std::uint64_t>& all) const {
    for (const auto& [retval, count] : counts_) all[retval] += count;
    for (const Slot& slot : slots_) {
      if (slot.count != 0) all[slot.retval] += slot.count;
    }
  }

 private:
  struct Slot {
    std::uint32_t retval = 0;
    std::uint64_t count = 0;
  };

  std::array<Slot, 64> slots_;
  std::map<std::uint32_t, std::uint64_t> counts_;
};

bool is_runt(const Packet& packet) { return packet.bytes.size() < kEthernetHeaderBytes; }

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
    retvals_.add_to(all.retvals);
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
    retvals_.add(last_.retval());
    totals_.ns_per_run += last_.ns_per_run;
  }

  // As a ShareHandler.
  void feed(Share& share) {
    try {
      for (; share.done < share.size(); ++share.done) {
        if (job_.can_batch) run_batch(share);
        feed_next(share);
      }
    } catch (const Error& cause) {
      throw cause.at(fmt::format("{}: on packet {} of {}", job_.place, share.number(share.done),
                                 job_.files.capture));
    }
  }

 private:
  void feed_next(const Share& share) {
    const Packet& packet = share.packet(share.done);
    ByteView left = packet.bytes;
    bool is_kept = !left.empty();
    if (is_runt(packet)) {
      ++totals_.skipped;
    } else {
      if (packet.missing_bytes != 0) ++totals_.cut;
      run(packet.bytes, share.number(share.done));
      left = last_.packet;
      is_kept = !job_.files.omit_dropped || !drops_packet(job_.type, last_.retval());
    }
    if (is_kept && share.keep) share.keep(share.indices[share.done], left);
  }

  // Runs the packets up to the next runt, but for the last. That may be the last of all, of which
  // the report shows more than a batch tells.
  void run_batch(Share& share) {
    if (items_.size() < share.size()) items_.resize(share.size());
    const std::span<const Packet> block = share.block;
    BatchItem* item = items_.data();
    std::uint64_t cut = 0;
    for (const std::uint32_t index : share.indices.subspan(share.done)) {
      const Packet& packet = block[index];
      if (is_runt(packet)) break;
      cut += packet.missing_bytes != 0 ? 1 : 0;
      item->data = pointer_to(address_of(packet.bytes.data()));  // It has no capacity.
      item++->size = packet.bytes.size();
    }
    if (item - items_.data() < 2) return;
    const std::span batch(items_.data(), item - 1);
    totals_.cut += cut - (share.packet(share.done + batch.size()).missing_bytes != 0 ? 1 : 0);

    last_number_ = 0;
    const std::uint64_t start_ns = runner_->running_ns();
    run_items(batch, share);
    totals_.ns_per_run += static_cast<double>(runner_->running_ns() - start_ns);
    totals_.runs += batch.size();
    for (const BatchItem& each : batch) retvals_.add(static_cast<std::uint32_t>(each.value));
  }

  // Counts those that ran, even if one fails.
  void run_items(std::span<BatchItem> items, Share& share) {
    std::size_t done = 0;
    try {
      const std::optional<Fault> fault = runner_->run_batch(items, job_.context, done);
      if (print_failure_) std::rethrow_exception(print_failure_);
      if (fault) refuse(fault->message);
    } catch (...) {
      share.done += done;
      throw;
    }
    share.done += done;
  }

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
  RetvalCounts retvals_;
  std::vector<BatchItem> items_;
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
  // Events are drained after each run, and the kernel times its own runs.
  job.can_batch = files.out.empty() && files.repeat == 1 && job.event_maps.empty() &&
                  workspace.engine_kind() != EngineKind::kKernel;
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
