#include "profiler/process/process.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/host.h"
#include "base/text.h"
#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"
#include "profiler/process/moved_code.h"

namespace skep::profiler {

Process::Process(int id, Images& images, Unwinder& unwinder, std::unique_ptr<Memory> memory)
    : pid(id),
      task(id),
      images_(images),
      unwinder_(unwinder),
      memory_(memory ? std::move(memory) : std::make_unique<LiveMemory>(task)) {}

void Process::map(Region region) {
  const AddressRange range = region.mapped.range;
  if (range.start >= range.end) return;
  region.since_generation = first_generation_;
  while (true) {
    const auto old = regions_.upper_bound(range.start);
    if (old == regions_.end() || old->second.mapped.range.start >= range.end) break;
    const Region whole = std::move(regions_.extract(old).mapped());
    const bool is_same = whole.image == region.image && (!whole.image || whole.bias == region.bias);
    region.since_generation = is_same && whole.since_generation != 0 && region.since_generation != 0
                                  ? std::max(whole.since_generation, region.since_generation)
                                  : 0;
    if (whole.mapped.range.start < range.start)
      (regions_[range.start] = whole).mapped.range.end = range.start;
    if (whole.mapped.range.end > range.end)
      (regions_[whole.mapped.range.end] = whole).mapped.range.start = range.end;
  }
  if (executable.empty() && region.image) executable = region.image->binary->path;
  regions_[range.end] = std::move(region);
  has_changed_ = true;
}

void Process::find_moved_code(Region& region, const MappedFile* file_around) {
  const AddressRange range = region.mapped.range;
  const auto try_file = [&](const std::shared_ptr<Image>& image, std::uint64_t bias) {
    if (!image || region.image || !holds_code_of(*image->binary, bias, range, *memory_)) return;
    region.image = image;
    region.bias = bias;
  };
  for (auto old = regions_.upper_bound(range.start);
       old != regions_.end() && old->second.mapped.range.start < range.end; ++old)
    try_file(old->second.image, old->second.bias);
  if (region.image || file_around == nullptr) return;
  const std::shared_ptr<Image> image = images_.open(task, *file_around, *memory_);
  if (const auto bias = image ? find_any_bias(*image->binary, *file_around) : std::nullopt)
    try_file(image, *bias);
}

void Process::map(const MappedFile& mapped, int held_fd) {
  code_lines_.clear();
  map(mapped, nullptr, held_fd);
}

void Process::map(const MappedFile& mapped, const MappedFile* file_around, int held_fd) {
  Region region{mapped, 0, images_.open(task, mapped, *memory_, held_fd)};
  const std::optional<std::uint64_t> bias =
      region.image ? region.image->find_bias(mapped) : std::nullopt;
  if (!bias) region.image = nullptr;
  region.bias = bias.value_or(mapped.range.start - mapped.offset);
  if (!region.image) find_moved_code(region, file_around);
  map(std::move(region));
}

void Process::read_names() {
  std::error_code ignored;
  name = trim(read_proc(pid, "comm"));
  executable = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", task), ignored);
  container = find_container(read_proc(pid, "cgroup"));
}

void Process::read_maps() {
  const std::string text = read_proc(task, "maps");
  std::string code_lines;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t execute = line.find(' ') + 3;
    if (execute < line.size() && line[execute] == 'x') code_lines.append(line).push_back('\n');
  }
  if (code_lines.empty() || code_lines == code_lines_) return;
  code_lines_ = std::move(code_lines);
  read_names();
  const std::vector<MappedFile> all = parse_maps(text);
  std::set<std::uint64_t> ends;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!all[i].is_code) continue;
    map(all[i], find_file_around(all, i, executable));
    ends.insert(all[i].range.end);
  }
  std::erase_if(regions_, [&](const auto& each) { return !ends.contains(each.first); });
}

// It fills a gap, and overlaps nothing but generated code.
bool Process::is_new_code(const MappedFile& mapped) const {
  std::uint64_t covered = 0;
  const auto [start, end] = mapped.range;
  for (auto old = regions_.upper_bound(start);
       old != regions_.end() && old->second.mapped.range.start < end; ++old) {
    if (old->second.image) return false;
    covered += std::min(end, old->first) - std::max(start, old->second.mapped.range.start);
  }
  return covered < end - start;
}

// The maps are ahead of the samples that wait to be named, so they replace no file's code.
void Process::look_for_missed_code() {
  constexpr std::uint64_t kRestsForEachReading = 50;
  const std::uint64_t start_ns = clock_ns();
  if (start_ns < next_reading_ns_ || has_changed_) return;
  for (const MappedFile& mapped : parse_maps(read_proc(task, "maps"))) {
    if (mapped.is_code && is_new_code(mapped)) map(mapped);
  }
  next_reading_ns_ = start_ns + kRestsForEachReading * (clock_ns() - start_ns);
}

void Process::inherit(const Process& parent) {
  regions_ = parent.regions_;
  for (auto& [end, region] : regions_) region.since_generation = 0;
  name = parent.name;
  executable = parent.executable;
  container = parent.container;
}

const Region* Process::find_region(std::uint64_t address) const {
  const auto found = regions_.upper_bound(address);
  return found != regions_.end() && found->second.mapped.range.holds(address) ? &found->second
                                                                              : nullptr;
}

void Process::prepare(const Region& region) {
  if (!region.image || region.was_published_whole) return;
  images_.prepare(*region.image);
  has_changed_ = true;
}

void Process::prepare_all() {
  for (const auto& [end, region] : regions_) prepare(region);
}

void Process::prepare_most() {
  constexpr std::uint64_t kLargeBytes = 32 << 20;
  for (const auto& [end, region] : regions_) {
    const Binary* binary = region.image ? region.image->binary.get() : nullptr;
    if (binary != nullptr && (binary->file.size() < kLargeBytes || binary->path == executable ||
                              is_large_runtime_library(binary->path)))
      prepare(region);
  }
}

bool Process::has_frames_in_heap() const {
  return has_spans_ || (runtime_ && profiler::has_frames_in_heap(*runtime_image_->language));
}

void Process::prepare(std::uint64_t address) {
  const Region* region = find_region(address);
  if (region == nullptr) return;
  prepare(*region);
  // No stack may ever be found to reach the runtime that has generated this code.
  if (!region->image && !runtime_) prepare_most();
}

void Process::find_runtime(const Region& region) {
  const Language& language = *region.image->language;
  if (!unwinder_.has_walker(language.heap_walker) || !unwinder_.has_walker(language.stack_walker)) {
    images_.notify(fmt::format("{}'s frames are not supported on this machine", language.name));
    has_unsupported_runtime_ = true;
    return;
  }
  if (language.needs_thread_pointer && !unwinder_.knows_thread_pointer()) {
    images_.notify(
        fmt::format("this kernel has no BTF, so {}'s frames are not all seen; ", language.name) +
        Message(Remedy::kJitEngine) + " sees them");
    return;
  }
  const auto find_foreign_code = [this](std::uint64_t address) {
    const Region* code = find_region(address);
    return code == nullptr ? FilePlace() : FilePlace{code->mapped.path, address - code->bias};
  };
  runtime_ = region.image->make_runtime({region.bias, *memory_, task, find_foreign_code});
  runtime_image_ = region.image;
  runtime_bias_ = region.bias;
}

bpf::process Process::describe() {
  bpf::process described{};
  is_runtime_starting_ = runtime_ && !ignoring_damage([&] { runtime_->describe(described); });
  if (!runtime_ || is_runtime_starting_) return {};
  const Language& language = *runtime_image_->language;
  if (!language.heap_walker.empty())
    described.heap_walker = unwinder_.slot_of(language.heap_walker);
  const bool has_generated_code = std::ranges::any_of(regions_, [](const auto& each) {
    return !each.second.image && each.second.mapped.path != "[vsyscall]";
  });
  if (!language.stack_walker.empty() && (language.heap_walker.empty() || has_generated_code))
    described.stack_walker = unwinder_.slot_of(language.stack_walker);
  described.has_hidden_frames = language.is_dispatch != nullptr ? 1 : 0;
  return described;
}

void Process::locate_spans(bpf::process& described) {
  has_spans_ = false;
  for (const auto& [end, region] : regions_) {
    const ThreadLocal* spans = region.image ? region.image->find_spans() : nullptr;
    if (spans == nullptr || !unwinder_.knows_thread_pointer()) continue;
    has_spans_ = ignoring_damage([&, bias = region.bias] {
      const tls_location place = spans->locate({bias, *memory_, task, {}});
      described.span_offset = place.offset;
      described.span_module = place.module;
    });
    // Its library is still being loaded.
    has_changed_ = !has_spans_;
    return;
  }
}

void Process::publish(std::uint32_t global_pid) {
  const bool is_current =
      !std::exchange(has_changed_, false) && entry_ && entry_->pid() == global_pid;
  if (is_current && !is_runtime_starting_) return;
  const auto is_runtime = [&](const auto& each) {
    return each.second.image == runtime_image_ && each.second.bias == runtime_bias_;
  };
  if (std::ranges::none_of(regions_, is_runtime)) {
    runtime_ = nullptr;
    runtime_image_ = nullptr;
  }
  has_unsupported_runtime_ = false;
  std::vector<CodeRegion> code;
  for (auto& [end, region] : regions_) {
    region.was_published_whole = !region.image || region.image->is_prepared;
    if (region.image && region.image->make_runtime && !runtime_) find_runtime(region);
    code.push_back({region.mapped.range, region.bias,
                    region.image ? region.image->rules.get() : nullptr,
                    !region.was_published_whole});
  }
  bpf::process described = describe();
  if (is_current && is_runtime_starting_) return;
  locate_spans(described);
  if (!entry_ || entry_->pid() != global_pid) entry_.emplace(unwinder_.tables(), global_pid);
  try {
    entry_->update(described, code);
  } catch (const Error& error) {
    images_.notify(fmt::format("some processes are not unwound: {}", error.what()));
    return;
  }
  if (first_generation_ == 0) first_generation_ = generation();
  for (auto& [end, region] : regions_) {
    if (region.since_generation == 0) region.since_generation = generation();
  }
}

void Process::cut_at_stale_rules(Trace& trace) const {
  for (const TraceFrame& frame : trace.frames()) {
    const Region* region = frame.kind == bpf::NATIVE_FRAME ? find_region(frame.address) : nullptr;
    if (region == nullptr || region->since_generation <= trace.header.generation) continue;
    trace.words.resize(frame.words.data() + frame.words.size() - trace.words.data());
    trace.header.outcome = bpf::AWAITS_RULES;
    return;
  }
}

Process* Processes::find(int pid) {
  const auto found = by_pid_.find(pid);
  return found == by_pid_.end() ? nullptr : found->second.get();
}

Process& Processes::get(int pid) {
  if (Process* known = find(pid)) {
    if (std::exchange(known->has_doubtful_maps, false)) known->read_maps();
    return *known;
  }
  Process& process = start(pid);
  process.read_names();
  // The first thread may have ended, and then shows no memory.
  for (const int task : list_threads_of(pid)) {
    process.task = task;
    process.read_maps();
    if (!process.executable.empty()) break;
  }
  return process;
}

Process& Processes::start(int pid, std::unique_ptr<Memory> memory) {
  std::unique_ptr<Process>& process = by_pid_[pid];
  if (process) process->hand_over_images(resting_);
  process = nullptr;
  process = std::make_unique<Process>(pid, images_, unwinder_, std::move(memory));
  return *process;
}

void Processes::doubt_maps() {
  for (const auto& [pid, process] : by_pid_) process->has_doubtful_maps = true;
}

void Processes::sweep() {
  resting_.clear();
  std::erase_if(by_pid_, [](const auto& each) {
    const bool is_gone = kill(each.first, 0) != 0 && errno == ESRCH;
    return std::exchange(each.second->was_missed, is_gone) && is_gone;
  });
  images_.forget_unused();
}

void Process::hand_over_images(std::vector<std::shared_ptr<Image>>& keeper) const {
  for (const auto& [end, region] : regions_) keeper.push_back(region.image);
}

}  // namespace skep::profiler
