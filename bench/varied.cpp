// Times programs on the JIT beside their native twins, on varied traffic, and prints tables:
//
//   skep-bench-varied [tuned | untuned | workloads | PROGRAM]...
//
// Both sides run batches, in which each input is copied to a buffer, given a context and run. The
// time of the copying alone is taken off both. A batch counts with its fastest of many rounds, and
// the contenders take turns, so that a busy machine slows them alike.

#include <dlfcn.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <random>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/output.h"
#include "engine/ring_view.h"
#include "linux/contexts.h"
#include "loader/workspace.h"
#include "programs/twin_host.h"

namespace skep {
namespace {

namespace fs = std::filesystem;

// A processor can learn the branches of 16,000 inputs by heart.
constexpr std::size_t kInputs = 131072;
constexpr std::size_t kCheckedInputs = 16384;
constexpr std::size_t kBatch = 256;
constexpr int kRounds = 12;

struct Source {
  std::string name;
  std::string built;  // The path of its object and its twin, less their endings.
  fs::path packet;    // If its twin makes no traffic.
};

class Contender : Pinned {
 public:
  virtual ~Contender() = default;
  virtual void run(std::span<BatchItem> items) = 0;
  virtual void drain(const EventSink& sink) = 0;
};

// A copy of a twin, with maps of its own. Only one of each program may exist at a time.
class Twin final : public Contender {
 public:
  Twin(const Source& source, ContextKind kind, bool is_scripted)
      : library_(dlopen((source.built + ".so").c_str(), RTLD_NOW)), kind_(kind) {
    if (library_ == nullptr) fail("cannot open the twin of {}", source.name);
    if (auto* find_host = find<twin_host*()>("twin_host")) {
      host_ = find_host();
      host_->is_scripted = is_scripted ? 1 : 0;
      host_->pid_tgid = static_cast<std::uint64_t>(getpid()) << 32 | gettid();
      host_->uid_gid = std::uint64_t{getgid()} << 32 | getuid();
      host_->lowest = address_of(origin()) - kXdpHeadroomBytes;
      host_->highest = address_of(origin()) + kXdpFrameBytes;
      prctl(PR_GET_NAME, host_->comm);
    }
    if (auto* setup = find<int(void*)>("setup")) setup(nullptr);
  }
  ~Twin() override { dlclose(library_); }

  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  void run(std::span<BatchItem> items) override {
    if (kind_ == ContextKind::kXdp) {
      run_as<ContextKind::kXdp>(items);
    } else if (kind_ == ContextKind::kSocketBuffer) {
      run_as<ContextKind::kSocketBuffer>(items);
    } else {
      run_as<ContextKind::kScratch>(items);
    }
  }

  void drain(const EventSink& sink) override {
    while (host_ != nullptr && host_->consumed != host_->produced) {
      const std::uint8_t* at = &host_->ring[host_->consumed % TWIN_RING_BYTES];
      const auto header = read_unaligned<std::uint32_t>(at);
      if ((header & TWIN_DISCARDED) == 0) sink({at + RingView::kHeaderBytes, header});
      host_->consumed += RingView::room_for(RingView::length_in(header));
    }
  }

 private:
  std::uint8_t* origin() const { return buffer_.data() + page_bytes(); }

  template <ContextKind kKind>
  void run_as(std::span<BatchItem> items) const {
    std::uint8_t* const data = origin();
    twin_packet context{};
    for (BatchItem& item : items) {
      std::memcpy(data, item.data, item.size);
      if (kKind == ContextKind::kSocketBuffer) {
        context = {.len = static_cast<std::uint32_t>(item.size),
                   .protocol = read_unaligned<std::uint16_t>(data + 12),
                   .ifindex = 1};
      }
      context.data = address_of(data);
      context.data_end = context.data + item.size;
      item.value = static_cast<std::uint32_t>(
          entry_(has_packet(kKind) ? static_cast<void*>(&context) : data));
      if (item.capacity == 0) continue;
      item.size = context.data_end - context.data;
      std::memcpy(item.data, pointer_to(context.data), item.size);
    }
  }

  void* library_;
  ContextKind kind_;
  int (*entry_)(void*) = find<int(void*)>("entry");
  twin_host* host_ = nullptr;
  Mapping buffer_ = Mapping::zeroed(3 * page_bytes());
};

class Copier final : public Contender {
 public:
  void run(std::span<BatchItem> items) override {
    for (const BatchItem& item : items) std::memcpy(buffer_.data(), item.data, item.size);
  }
  void drain(const EventSink& /*sink*/) override {}

 private:
  Mapping buffer_ = Mapping::zeroed(page_bytes());
};

class Compiled final : public Contender {
 public:
  Compiled(const Source& source, const EngineOptions& options)
      : workspace_({.objects = {source.built + ".o"}, .engine_options = options}) {
    const Bytes header(kEthernetHeaderBytes);
    if (std::ranges::count(workspace_.main().object().functions, "setup", &Function::name) != 0)
      expect_no(workspace_.load_entry("setup").make_runner({})->run({.packet = header}).fault);
    LoadedProgram& entry = workspace_.load_entry("entry");
    kind = info(entry.program().kind.type).context;
    runner_ = entry.make_runner({});
  }

  void run(std::span<BatchItem> items) override {
    std::size_t done = 0;
    expect_no(runner_->run_batch(items, {}, done));
  }

  void drain(const EventSink& sink) override {
    for (const Workspace::NamedPlan& named : workspace_.name_maps()) {
      if (Map* map = named.object->existing_map(named.plan)) map->drain(sink);
    }
  }

  ContextKind kind{};

 private:
  static void expect_no(const std::optional<Fault>& fault) {
    if (fault) fail(fault->message);
  }

  Workspace workspace_;
  std::unique_ptr<Runner> runner_;
};

// Like the given packet, but of other flows, and with the words of its payload in another order.
std::vector<Bytes> vary(const Bytes& packet) {
  constexpr std::size_t kSource = 26;
  constexpr std::size_t kSourcePort = 34;
  constexpr std::size_t kPayload = 80;
  std::mt19937 random(packet.size());
  std::vector<Bytes> packets(kInputs / 4, packet);
  for (Bytes& each : packets) {
    each[kSource + 3] = random();
    each[kSourcePort + 1] = random() % 4;
    for (std::size_t word = kPayload; word + 8 <= each.size(); word += 8)
      std::swap_ranges(&each[word], &each[word] + 8,
                       &each[kPayload + random() % (word - kPayload + 8) / 8 * 8]);
  }
  return packets;
}

std::vector<Bytes> make_inputs(const Source& source) {
  if (!source.packet.empty()) return vary(read_file(source.packet, limits::kPacketBytes));
  const Twin twin(source, {}, true);
  auto* const make_input = twin.find<std::uint32_t(std::uint8_t*)>("make_input");
  std::vector<Bytes> inputs(kInputs);
  for (Bytes& input : inputs) {
    std::array<std::uint8_t, TWIN_LONGEST_INPUT> room{};
    input.assign(room.data(), room.data() + make_input(room.data()));
  }
  return inputs;
}

// An input as the run leaves it, and then its result and its records.
Bytes observe(Contender& contender, Bytes bytes) {
  BatchItem item{.size = bytes.size(), .capacity = page_bytes()};
  bytes.resize(item.capacity);
  item.data = bytes.data();
  contender.run({&item, 1});
  bytes.resize(item.size);
  append(bytes, bytes_of(static_cast<std::uint32_t>(item.value)));
  contender.drain([&](ByteView record) { append(bytes, record); });
  return bytes;
}

void check_twin(const Source& source, const std::vector<Bytes>& inputs) {
  const auto script = std::make_unique<twin_host>();
  Compiled ours(
      source, {.helpers = {
                   {helper_id("ktime_get_ns"), [&](auto&) { return twin_scripted_time(&*script); }},
                   {helper_id("get_prandom_u32"), [&](auto&) { return twin_random(&*script); }},
               }});
  Twin twin(source, ours.kind, true);
  for (std::size_t i = 0; i < kCheckedInputs; ++i) {
    if (observe(ours, inputs[i]) != observe(twin, inputs[i]))
      fail("{} differs from its twin on input {}", source.name, i);
  }
}

// The mean nanoseconds of a run: copying alone, and then without that, native, unchecked and
// checked.
std::array<double, 4> measure(const Source& source) {
  std::vector<Bytes> inputs = make_inputs(source);
  check_twin(source, inputs);
  Copier copier;
  Compiled unchecked(source, {.checked = false});
  Compiled checked(source, {});
  Twin twin(source, checked.kind, false);
  const std::array<Contender*, 4> contenders{&copier, &twin, &unchecked, &checked};

  std::vector<BatchItem> items;
  items.reserve(inputs.size());
  for (Bytes& input : inputs) items.push_back({input.data(), input.size()});
  std::array<std::vector<std::uint64_t>, 4> best_ns;
  best_ns.fill(std::vector(items.size() / kBatch, UINT64_MAX));
  volatile std::uint8_t touched = 0;
  for (std::size_t turn = 0; turn < kRounds * contenders.size(); ++turn) {
    const std::size_t who = turn % contenders.size();
    for (std::size_t number = 0; number < best_ns[who].size(); ++number) {
      const std::span batch = std::span(items).subspan(number * kBatch, kBatch);
      for (const BatchItem& item : batch) {  // So that memory is not what is timed.
        for (std::size_t at = 0; at < item.size + 63; at += 64)
          touched = item.data[std::min(at, item.size - 1)];
      }
      const std::uint64_t start_ns = clock_ns();
      contenders[who]->run(batch);
      best_ns[who][number] = std::min(best_ns[who][number], clock_ns() - start_ns);
      contenders[who]->drain([&](ByteView record) { touched = touched + record.size(); });
    }
  }
  std::array<double, 4> means{};
  for (std::size_t who = 0; who < means.size(); ++who) {
    means[who] = std::reduce(best_ns[who].begin(), best_ns[who].end(), 0.0) /
                     static_cast<double>(items.size()) -
                 means[0];
  }
  return means;
}

std::vector<Source> list_sources(const std::string& group, const std::set<std::string>& wanted) {
  const bool is_workload = group == "workloads";
  const fs::path folder = fs::path(SKEP_SOURCES) / (is_workload ? "" : "programs") / group;
  std::vector<Source> sources;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    const std::string name = file.stem().stem();
    if (file.extension() != ".c" ||
        (!wanted.empty() && !wanted.contains(group) && !wanted.contains(name)))
      continue;
    sources.push_back({name, fs::path(SKEP_BUILT) / (is_workload ? "" : "programs") / name,
                       is_workload ? folder / (name + ".bin") : ""});
  }
  return sources;
}

void write_table(const std::string& group, const std::vector<Source>& sources) {
  write_output(fmt::format(
      "\n| {}, ns a run | copying | native -O2 | JIT, unchecked | JIT | JIT / native |\n"
      "|---|--:|--:|--:|--:|--:|\n",
      group));
  double mean = 1;
  double worst = 0;
  for (const Source& source : sources) {
    const std::array<double, 4> ns = measure(source);
    const double ratio = ns[3] / ns[1];
    write_output(fmt::format("| {} | {:.1f} | {:.1f} | {:.1f} | {:.1f} | {:.2f} |\n", source.name,
                             ns[0], ns[1], ns[2], ns[3], ratio));
    flush_output();
    mean *= std::pow(ratio, 1.0 / static_cast<double>(sources.size()));
    worst = std::max(worst, ratio);
  }
  write_output(fmt::format("| geometric mean | | | | | {:.2f} |\n| worst | | | | | {:.2f} |\n",
                           mean, worst));
  flush_output();
}

}  // namespace
}  // namespace skep

int main(int argc, char** argv) {
  try {
    for (const char* group : {"untuned", "tuned", "workloads"}) {
      const std::vector<skep::Source> sources = skep::list_sources(group, {argv + 1, argv + argc});
      if (!sources.empty()) skep::write_table(group, sources);
    }
    return 0;
  } catch (const std::exception& error) {
    skep::write_notice(error.what());
    return 1;
  }
}
