#include "profiler/events/events.h"

#include <linux/perf_event.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "bpf/protocol.h"

namespace skep::profiler {
namespace {

static_assert(kMostEvents == bpf::EVENTS);

constexpr EventKind software(std::string_view name, std::uint64_t config, std::uint64_t period,
                             bool is_in_kernel = false) {
  return {name, Trigger::kCounter, period, is_in_kernel, PERF_TYPE_SOFTWARE, config};
}

constexpr EventKind hardware(std::string_view name, std::uint64_t config, std::uint64_t period) {
  return {name, Trigger::kCounter, period, false, PERF_TYPE_HARDWARE, config};
}

constexpr EventKind probe(std::string_view prefix, std::string_view entry) {
  return {prefix, Trigger::kProbe, 1, true, 0, 0, entry};
}

// Periods are primes, which no loop is likely to keep in step with.
constexpr auto kEventKinds = std::to_array<EventKind>({
    {.name = "cpu", .trigger = Trigger::kClock, .event = Event::kOnCpu},
    {.name = "off-cpu", .trigger = Trigger::kSwitch, .event = Event::kOffCpu},
    {.name = "lock", .trigger = Trigger::kSwitch, .event = Event::kLock},
    {"alloc", Trigger::kAllocation, 512 << 10, true, 0, 0, "", Event::kAlloc},
    software("page-faults", PERF_COUNT_SW_PAGE_FAULTS, 11),
    software("minor-faults", PERF_COUNT_SW_PAGE_FAULTS_MIN, 11),
    software("major-faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1),
    software("context-switches", PERF_COUNT_SW_CONTEXT_SWITCHES, 11, true),
    software("cpu-migrations", PERF_COUNT_SW_CPU_MIGRATIONS, 1, true),
    hardware("cycles", PERF_COUNT_HW_CPU_CYCLES, 30'000'001),
    hardware("instructions", PERF_COUNT_HW_INSTRUCTIONS, 30'000'001),
    hardware("branches", PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 5'000'011),
    hardware("branch-misses", PERF_COUNT_HW_BRANCH_MISSES, 100'003),
    hardware("cache-references", PERF_COUNT_HW_CACHE_REFERENCES, 500'009),
    hardware("cache-misses", PERF_COUNT_HW_CACHE_MISSES, 100'003),
    probe("kprobe:", "on_kprobe"),
    probe("uprobe:", "on_uprobe"),
    probe("usdt:", "on_usdt"),
    probe("tracepoint:", "on_tracepoint"),
});

const EventKind& find_kind(std::string_view name) {
  std::vector<std::string> names;
  for (const EventKind& kind : kEventKinds) {
    const bool has_target = kind.trigger == Trigger::kProbe;
    if (has_target ? name.starts_with(kind.name) : name == kind.name) return kind;
    names.push_back(fmt::format("{}{}", kind.name, has_target ? "..." : ""));
  }
  // As perf spells a tracepoint.
  if (std::ranges::count(name, ':') == 1) return kEventKinds.back();
  fail("there is no such event; there are {}", join(names, ", "));
}

std::uint64_t parse_term_value(std::string_view term, std::uint64_t least, std::uint64_t most) {
  const std::optional<std::uint64_t> value = parse_unsigned(term.substr(term.find('=') + 1));
  if (!value || *value < least || *value > most)
    fail("{} is not a number from {} to {}", term, least, most);
  return *value;
}

void apply_term(EventSpec& spec, std::string_view term) {
  const Trigger trigger = spec.kind->trigger;
  if (term.starts_with("max-stack=")) {
    spec.most_frames = parse_term_value(term, 1, bpf::MOST_FRAMES);
  } else if (term.starts_with("max-kernel-stack=")) {
    spec.most_kernel_frames = parse_term_value(term, 0, UINT16_MAX);
  } else if (!term.starts_with("period=")) {
    fail("\"{}\" is none of max-stack=N, max-kernel-stack=N and period=N", term);
  } else if (trigger == Trigger::kSwitch) {
    fail("waits have no period, since each is weighed by its length");
  } else if (trigger == Trigger::kClock) {
    spec.period = parse_term_value(term, 10'000, 1'000'000'000);
  } else {
    spec.period = parse_term_value(term, 1, INT32_MAX);
  }
}

// A probe's path has slashes too, so the terms are found from the end.
EventSpec parse_event(std::string_view text, EventSpec spec) {
  std::string_view terms;
  if (text.ends_with('/')) {
    text.remove_suffix(1);
    const std::size_t slash = text.rfind('/');
    if (slash == std::string_view::npos) fail("terms go between two slashes, as in NAME/TERMS/");
    terms = text.substr(slash + 1);
    text = text.substr(0, slash);
  } else if (text.find('=') != std::string_view::npos) {
    fail("terms end with a slash, as in page-faults/max-stack=8,period=100/");
  }
  spec.kind = &find_kind(text);
  spec.name = text;
  if (spec.kind->trigger == Trigger::kProbe) {
    spec.target = text.substr(text.starts_with(spec.kind->name) ? spec.kind->name.size() : 0);
    if (spec.target.empty()) fail("it does not say what to probe");
  }
  if (spec.kind->trigger != Trigger::kClock) spec.period = spec.kind->period;
  for (const std::string_view term : split(terms, ',')) {
    if (!term.empty()) apply_term(spec, term);
  }
  return spec;
}

void add_event(EventSpecs& specs, EventSpec spec) {
  if (std::ranges::any_of(specs, [&](const auto& each) { return each.second.name == spec.name; }))
    fail("it is given twice");
  auto number = static_cast<std::size_t>(spec.kind->event.value_or(Event::kFirstOther));
  while (specs.contains(static_cast<Event>(number))) ++number;
  if (number == kMostEvents)
    fail("a run has at most {} counters and probes",
         kMostEvents - static_cast<std::size_t>(Event::kFirstOther));
  if (spec.kind->trigger == Trigger::kAllocation) (specs[Event::kLive] = spec).name = "alloc-live";
  specs[static_cast<Event>(number)] = std::move(spec);
}

// A comma between terms is followed by "NAME=".
std::size_t find_end_of_event(std::string_view text) {
  for (std::size_t at = 0; (at = text.find(',', at)) != std::string_view::npos; ++at) {
    const std::size_t next = text.find_first_of("=,/:", at + 1);
    if (next == std::string_view::npos || text[next] != '=') return at;
  }
  return text.size();
}

}  // namespace

void add_events(EventSpecs& specs, std::string_view text, const EventSpec& defaults) {
  do {
    const std::string_view one = text.substr(0, find_end_of_event(text));
    with_context("event", one, [&] { add_event(specs, parse_event(one, defaults)); });
    text.remove_prefix(std::min(one.size() + 1, text.size()));
  } while (!text.empty());
}

EventTypes describe_events(const EventSpecs& specs) {
  const auto cpu = specs.find(Event::kOnCpu);
  EventTypes types = time_events(cpu != specs.end(), specs.contains(Event::kOffCpu),
                                 cpu == specs.end() ? 0 : cpu->second.period);
  for (const auto& [event, spec] : specs) {
    std::string_view unit = spec.kind->trigger == Trigger::kSwitch ? kNanoseconds : kCount;
    if (spec.kind->trigger == Trigger::kAllocation) unit = kBytes;
    types.try_emplace(event, EventType{spec.name, std::string(unit), spec.period});
  }
  return types;
}

EventSpecs list_walked_events(const EventSpecs& specs) {
  EventSpecs walked = specs;
  walked.erase(Event::kLive);
  if (const auto node = walked.extract(Event::kLock)) {
    const EventSpec& lock = node.mapped();
    EventSpec& waits = walked.try_emplace(Event::kOffCpu, lock).first->second;
    waits.most_frames = std::max(waits.most_frames, lock.most_frames);
    if (waits.most_kernel_frames != 0 &&
        (lock.most_kernel_frames == 0 || lock.most_kernel_frames > waits.most_kernel_frames))
      waits.most_kernel_frames = lock.most_kernel_frames;
    // A lock is told from other uses of a futex by its callers.
    constexpr std::uint32_t kFramesToKnowALock = 16;
    waits.most_frames = std::max(waits.most_frames, kFramesToKnowALock);
  }
  return walked;
}

ByEvent<std::uint32_t> list_depths(const EventSpecs& specs) {
  ByEvent<std::uint32_t> depths{};
  depths.fill(EventSpec().most_frames);
  for (const auto& [event, spec] : specs)
    depths.at(static_cast<std::size_t>(event)) = spec.most_frames;
  return depths;
}

bool is_busy_run(const EventSpecs& specs) {
  return std::ranges::any_of(specs, [](const auto& each) {
    return each.first != Event::kOnCpu || each.second.period < 5'000'000;
  });
}

bool has_probes(const EventSpecs& specs) {
  return std::ranges::any_of(specs, [](const auto& each) { return each.second.kind->is_probed(); });
}

const EventSpec* find_privileged(const EventSpecs& specs) {
  const auto found =
      std::ranges::find_if(specs, [](const auto& each) { return each.second.kind->needs_kernel; });
  return found == specs.end() ? nullptr : &found->second;
}

}  // namespace skep::profiler
