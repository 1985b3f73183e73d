#include <sys/sysmacros.h>

#include <algorithm>

#include "base/host.h"
#include "profile/sample/perf_events.h"

namespace skep::profile {
namespace {

struct Origin {
  std::int32_t pid;
  std::int32_t tid;
  std::uint64_t time_ns;
};

struct Record {
  perf_event_header header;
  Origin origin;
  Bytes body;
};

class PerfSampler final : public Sampler {
 public:
  explicit PerfSampler(SamplerParts parts) : parts_(std::move(parts)), events_(parts_) {
    if (parts_.scope.kind == Scope::Kind::kProcess) prepare(parts_.scope.pid);
    events_.start();
    if (parts_.scope.kind == Scope::Kind::kProcess) prepare(parts_.scope.pid);
  }

  // Each CPU's ring is in order, so only what is older than the reading is known to be complete.
  std::uint64_t advance() override {
    constexpr std::uint64_t kBusyNs = 5'000'000;
    constexpr std::uint64_t kCalmNs = 20'000'000;
    const std::uint64_t now_ns = clock_ns();
    for (kernel::PerfRing& ring : events_.rings()) {
      ring.drain([&](const perf_event_header& header, ByteView body) {
        const ByteView origin =
            header.type == PERF_RECORD_SAMPLE ? body : body.last(sizeof(Origin));
        waiting_.push_back({header, ByteReader(origin).read<Origin>(), to_bytes(body)});
      });
    }
    std::ranges::stable_sort(waiting_, {}, [](const Record& each) { return each.origin.time_ns; });
    auto record = waiting_.begin();
    for (; record != waiting_.end() && record->origin.time_ns < now_ns; ++record) handle(*record);
    waiting_.erase(waiting_.begin(), record);
    return now_ns + (std::exchange(must_keep_up_, false) ? kBusyNs : kCalmNs);
  }

  void stop() override {
    events_.stop();
    advance();
  }

 private:
  void prepare(int pid) {
    Process& process = parts_.processes.get(pid);
    process.read_maps();
    process.prepare_all();
    if (is_in_first_pid_namespace()) process.publish(pid);
  }

  void handle(const Record& record) {
    const std::uint16_t flags = record.header.misc;
    ByteReader body(record.body);
    switch (record.header.type) {
      case PERF_RECORD_SAMPLE: return on_sample(body);
      case PERF_RECORD_MMAP2: return on_map(body);
      case PERF_RECORD_COMM: return on_name(body, (flags & PERF_RECORD_MISC_COMM_EXEC) != 0);
      case PERF_RECORD_FORK: return on_fork(body);
      case PERF_RECORD_EXIT: return parts_.recorder.cancel_wait(record.origin.tid);
      case PERF_RECORD_LOST: return on_loss(body.read<std::array<std::uint64_t, 2>>()[1]);
      case PERF_RECORD_SWITCH:
      case PERF_RECORD_SWITCH_CPU_WIDE:
        if ((flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0)
          parts_.recorder.cancel_wait(record.origin.tid);
        if ((flags & PERF_RECORD_MISC_SWITCH_OUT) == 0)
          parts_.recorder.end_wait(record.origin.tid, record.origin.time_ns);
        return;
      default: return;
    }
  }

  // The end of a wait may be among what was lost.
  void on_loss(std::uint64_t records) {
    parts_.recorder.count_lost(records);
    parts_.recorder.cancel_all_waits();
  }

  void on_map(ByteReader& body) {
    struct Fields {
      std::int32_t pid, tid;
      std::uint64_t start, bytes, offset;
      std::uint32_t major, minor;
      std::uint64_t inode, inode_generation;
      std::uint32_t protection, flags;
    };
    const auto fields = body.read<Fields>();
    Process* process = parts_.processes.find(fields.pid);
    if (process == nullptr) return;
    process->task = fields.tid;
    process->map({{fields.start, fields.start + fields.bytes},
                  fields.offset,
                  makedev(fields.major, fields.minor),
                  fields.inode,
                  std::string(as_c_string(body.take(body.remaining())))});
    must_keep_up_ = true;
  }

  void on_name(ByteReader& body, bool is_exec) {
    const auto [pid, tid] = body.read<std::array<std::int32_t, 2>>();
    Process* process = parts_.processes.find(pid);
    if (is_exec && pid != 0) {
      std::string container = process == nullptr ? "" : process->container;
      const std::string cgroups = read_proc(pid, "cgroup");
      process = &parts_.processes.start(pid);
      process->container = cgroups.empty() ? std::move(container) : find_container(cgroups);
    }
    if (process != nullptr && pid == tid) process->name = as_c_string(body.take(body.remaining()));
  }

  void on_fork(ByteReader& body) {
    const auto [pid, parent] = body.read<std::array<std::int32_t, 2>>();
    if (pid == parent || pid == 0 || parent == 0) return;
    const Process& original = parts_.processes.get(parent);
    parts_.processes.start(pid).inherit(original);
  }

  // A mapping's record may have been lost, or made by a thread that has no event.
  void look_for_missed_code(Process& process) {
    constexpr std::uint64_t kRestsForEachReading = 50;
    const std::uint64_t start_ns = clock_ns();
    if (start_ns < next_reading_ns_ || process.has_changed()) return;
    process.read_maps();
    next_reading_ns_ = start_ns + kRestsForEachReading * (clock_ns() - start_ns);
  }

  void complete(Trace& trace, Process& process) {
    const bpf::trace_header& header = trace.header;
    if (header.outcome == bpf::UNKNOWN_CODE && header.generation == process.generation())
      look_for_missed_code(process);
    for (std::uint32_t tried = header.generation;; tried = process.generation()) {
      if (header.outcome == bpf::AWAITS_RULES) process.prepare(trace.frames().back().address);
      process.publish(header.pid);
      if (header.stash == 0 || !trace.has_failed() || tried == process.generation()) return;
      parts_.unwinder.walk_again(trace);
    }
  }

  void on_sample(ByteReader& body) {
    const auto origin = body.read<Origin>();
    std::vector<std::uint64_t> kernel_frames;
    for (auto left = body.read<std::uint64_t>(); left > 0; --left) {
      const auto address = body.read<std::uint64_t>();
      if (address < PERF_CONTEXT_MAX) kernel_frames.push_back(address);
    }
    Trace trace = Trace::parse(body.take(body.read<std::uint32_t>()));
    // A process outside our namespace has the number 0.
    Process& process = parts_.processes.get(origin.pid);
    if (origin.pid != 0 && trace.header.outcome != bpf::NO_USER_STACK) {
      process.task = origin.tid;
      complete(trace, process);
      must_keep_up_ = must_keep_up_ || process.runtime() != nullptr;
    }
    parts_.unwinder.release_stash(trace);
    const SampleKey key = parts_.recorder.add_stack(
        {process, origin.tid, as_c_string(bytes_of(trace.header.thread_name)), trace, kernel_frames,
         kernel_frames.size() >= events_.most_kernel_frames(trace.header.event)});
    if (key.event == Event::kOnCpu) {
      parts_.recorder.count(key, 1);
    } else if (origin.tid != 0 && (trace.header.is_ending == 0 || !trace.has_failed())) {
      parts_.recorder.begin_wait(origin.tid, key, origin.time_ns);
    }
  }

  SamplerParts parts_;
  PerfEvents events_;
  std::vector<Record> waiting_;
  bool must_keep_up_ = true;           // With files and names that may soon be gone.
  std::uint64_t next_reading_ns_ = 0;  // Of any process's maps.
};

}  // namespace

std::unique_ptr<Sampler> make_perf_sampler(const SamplerParts& parts) {
  return std::make_unique<PerfSampler>(parts);
}

}  // namespace skep::profile
