#include "profiler/unwind/unwinder.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/host.h"
#include "base/output.h"
#include "base/text.h"
#include "link/entry_points.h"
#include "link/link_objects.h"
#include "loader/target_files.h"
#include "object/read_object.h"
#include "profiler/arch/process_memory.h"
#include "profiler/cursor.h"
#include "profiler/process/proc_files.h"
#include "profiler/unwind/embedded.h"
#include "sys/host_kernel.h"
#include "sys/perf_event.h"

namespace skep::profiler {
namespace {

Object link_unwinder() {
  std::vector<Object> objects;
  for (const EmbeddedObject& each : embedded_objects())
    objects.push_back(parse_object(each.image, each.name));
  return parse_object(link_objects(std::move(objects), {}), "the unwinder");
}

struct Field {
  btf::Type type;
  std::uint32_t offset;
};

std::optional<Field> find_field(Field outer, std::string_view name) {
  const btf::Type type = outer.type.resolved();
  for (std::uint32_t i = 0; type.is_composite() && i < type.count(); ++i) {
    const btf::Member member = type.member(i);
    const Field field{type.btf().type(member.type), outer.offset + member.offset_bits / 8};
    if (member.name == name) return field;
    if (auto inner = member.name.empty() ? find_field(field, name) : std::nullopt) return inner;
  }
  return std::nullopt;
}

// 0 if it is not known. CO-RE would refuse a kernel without BTF, on which native code still
// unwinds.
std::uint32_t find_in_task(Target& target, std::string_view path) {
  const auto task =
      target.has_types() ? target.find(btf::Kind::kStruct, "task_struct") : std::nullopt;
  std::optional<Field> field = task ? std::optional(Field{task->type, 0}) : std::nullopt;
  for (const std::string_view name : split(path, '.'))
    field = field ? find_field(*field, name) : std::nullopt;
  return field ? field->offset : 0;
}

std::uint64_t measure_saved_registers(Target& target) {
  const auto saved = target.has_types() ? target.find(btf::Kind::kStruct, "pt_regs") : std::nullopt;
  return saved ? saved->type.size_bytes() : 0;
}

Setting number(std::string name, std::uint64_t value) {
  return {std::move(name), std::to_string(value)};
}

std::string list_numbers(const ByEvent<std::uint32_t>& numbers) {
  std::vector<std::string> texts;
  for (const std::uint32_t each : numbers) texts.push_back(std::to_string(each));
  return fmt::format("[{}]", join(texts, ", "));
}

LoadedProgram& program_of(LoadedObject& object, std::string_view name) {
  return object.program(find_program(object.object(), name));
}

Map& map_of(LoadedObject& object, std::string_view name) {
  return object.map(object.find_plan(name).value());
}

void install(LoadedObject& object, std::uint32_t slot, std::string_view name) {
  const std::uint32_t handle = program_of(object, name).handle();
  const int status = map_of(object, "programs").update(bytes_of(slot), bytes_of(handle), 0);
  if (status != 0) fail("cannot install {}: {}", name, describe_errno(-status));
}

}  // namespace

// A map's value can be read only whole, so on our own engines a reply comes straight to us.
EngineOptions Unwinder::engine_options(const UnwinderOptions& options) {
  const auto take_reply = [this](HelperCall& call) {
    const auto bytes = static_cast<std::uint32_t>(call.arguments()[4]);
    if (const std::uint8_t* reply = call.memory(call.arguments()[3], bytes, false))
      std::copy_n(reply, std::min<std::size_t>(bytes, reply_.size()), reply_.data());
    return std::uint64_t{0};
  };
  if (options.engine == EngineKind::kKernel) return {};
  return {.checked = options.is_checked,
          .compile_after_steps = 0,
          .helpers = {{helper_id("perf_event_output"), take_reply}}};
}

Unwinder::Unwinder(const UnwinderOptions& options)
    : target_(find_target_files({}, KernelFile::none())),
      engine_(make_engine(options.engine, engine_options(options), {.reads_events = false})),
      periods_(options.periods) {
  const bool in_kernel = options.engine == EngineKind::kKernel;
  // The kernel takes all of a map's memory at once, and our engines only what is written.
  const std::uint32_t scale = options.is_for_whole_system || !in_kernel ? 4 : 1;
  const std::uint32_t cpus = in_kernel ? possible_cpus() : 1;
  const bool has_many_samples =
      options.is_busy ||
      (options.is_for_whole_system && cpus * 1'000'000'000ULL > 100 * options.periods[bpf::ON_CPU]);
  const std::uint32_t thrift = has_many_samples ? 1 : 4;
  LoadOptions load{.link = {.runs_in_kernel = in_kernel},
                   .settings = {number("prints", options.prints ? 1 : 0),
                                number("code_address_mask", find_code_address_mask()),
                                number("period_ns", options.periods[bpf::ON_CPU]),
                                number("small_stashes_made", bpf::SMALL_STASHES / thrift),
                                number("large_stashes_made", bpf::LARGE_STASHES / thrift),
                                {"most_frames", list_numbers(options.most_frames)}},
                   .map_sizes = {{"walks", cpus},
                                 {"outputs", cpus * bpf::EVENTS},
                                 {"small_stashes", in_kernel ? bpf::SMALL_STASHES / thrift : 1},
                                 {"large_stashes", in_kernel ? bpf::LARGE_STASHES / thrift : 1},
                                 {"regions", scale << 16},
                                 {"rules", scale << 16},
                                 {"processes", 1 << 13}}};
  if (in_kernel) {
    // The kernel's types take megabytes, and nothing needs them after this.
    Target types(target_.files());
    const std::uint32_t thread_pointer_at = find_in_task(types, kThreadPointerField);
    knows_thread_pointer_ = thread_pointer_at != 0;
    load.settings.push_back(number("task_thread_pointer_at", thread_pointer_at));
    load.settings.push_back(number("task_stack_at", find_in_task(types, "stack")));
    load.settings.push_back(number("task_memory_at", find_in_task(types, "mm")));
    load.settings.push_back(number("saved_registers_bytes", measure_saved_registers(types)));
    load.settings.push_back(
        number("kernel_stack_bytes", std::max<std::size_t>(16 << 10, page_bytes())));
    // Before 5.14 it had no underscores.
    const std::uint32_t state_at =
        std::max(find_in_task(types, "__state"), find_in_task(types, "state"));
    const std::uint32_t runtime_at = find_in_task(types, "se.sum_exec_runtime");
    can_time_waits_ = state_at != 0 && runtime_at != 0;
    load.settings.push_back(number("task_state_at", state_at));
    load.settings.push_back(number("task_runtime_at", runtime_at));
    load.settings.push_back(number("wants_only_locks", options.wants_only_locks ? 1 : 0));
    load.settings.push_back(number("scope", options.scope));
    load.settings.push_back(number("own_pid", is_in_first_pid_namespace() ? getpid() : 0));
  }
  load_ = std::move(load);
  object_.emplace(*engine_, target_, link_unwinder(), load_);
  install(*object_, bpf::REQUEST_FINISHER, in_kernel ? "finish_request" : "hand_over_trace");
  if (in_kernel) {
    open_doorbell();
    install(*object_, bpf::SAMPLE_FINISHER, "finish_sample");
  } else {
    runner_ = program("on_request")
                  .make_runner({.print = write_notice,
                                .read_user = [this](std::uint64_t address, MutableByteView bytes) {
                                  return memory_.try_read(address, bytes);
                                }});
  }
  install(*object_, bpf::NATIVE_WALKER, "walk_native");
  tables_.emplace(*engine_, map("pages"), map("regions"), map("rules"), map("processes"));
}

LoadedProgram& Unwinder::program(std::string_view name) { return program_of(*object_, name); }

Map& Unwinder::map(std::string_view name) { return map_of(*object_, name); }

// A tail call stays within one type of program, so each type has its own walkers. They share all
// maps but those of a walk, which one of another type may interrupt.
LoadedObject& Unwinder::walkers_for(const std::string& section) {
  const ProgramType type = classify_section(section).value_or(ProgramKind()).type;
  if (type == ProgramType::kPerfEvent) return *object_;
  if (const auto known = other_walkers_.find(type); known != other_walkers_.end())
    return known->second;
  Object object = object_->object();
  for (Function& function : object.functions) {
    if (function.is_program()) function.section = section;
  }
  LoadOptions load = load_;
  load.shares_maps_with = {&*object_};
  load.settings.push_back(number("keeps_events", type == ProgramType::kTracepoint ? 1 : 0));
  LoadedObject& walkers =
      other_walkers_.try_emplace(type, *engine_, target_, std::move(object), std::move(load))
          .first->second;
  for (const std::string_view name : {"programs", "walks"}) {
    // The engine closes it.
    walkers.use_map(walkers.find_plan(name).value(),
                    {&engine_->create_map(map(name).spec()), [](Map* /*map*/) {}});
  }
  install(walkers, bpf::SAMPLE_FINISHER, "finish_sample");
  install(walkers, bpf::NATIVE_WALKER, "walk_native");
  for (const auto& [name, slot] : slots_) install(walkers, slot, name);
  return walkers;
}

LoadedProgram& Unwinder::entry(Event event, std::string_view name) {
  const Object& object = object_->object();
  if (!entries_.contains(event)) {
    const std::string& section = object.functions[find_program(object, name)].section;
    LoadOptions load = load_;
    load.shares_maps_with = {&walkers_for(section)};
    load.settings.push_back(number("this_event", static_cast<std::size_t>(event)));
    load.settings.push_back(number("this_period", periods_.at(static_cast<std::size_t>(event))));
    entries_.try_emplace(event, *engine_, target_, object, std::move(load));
  }
  return program_of(entries_.at(event), name);
}

bool Unwinder::has_walker(std::string_view program) const {
  return program.empty() || ignoring_damage([&] { find_program(object_->object(), program); });
}

std::uint16_t Unwinder::slot_of(std::string_view program) {
  if (const auto known = slots_.find(program); known != slots_.end()) return known->second;
  const std::uint16_t slot = bpf::FIRST_FREE_SLOT + slots_.size();
  install(*object_, slot, program);
  for (auto& [type, walkers] : other_walkers_) install(walkers, slot, program);
  slots_.emplace(program, slot);
  return slot;
}

// The kernel has no test run for perf_event programs, so a page fault of our own starts one.
void Unwinder::open_doorbell() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_PAGE_FAULTS;
  attributes.sample_period = 1;
  attributes.disabled = 1;
  const std::uint32_t handle = program("on_request").handle();
  doorbell_ = sys::open_perf_event(attributes, 0, -1);
  if (!doorbell_ || ioctl(doorbell_.get(), PERF_EVENT_IOC_SET_BPF, handle) != 0) {
    const bool is_denied = errno == EPERM || errno == EACCES;
    refuse("cannot open a perf event: {}",
           is_denied ? sys::explain_denial({sys::Capability::kPerfmon}) : describe_errno(errno));
  }
  doorstep_ = Mapping::zeroed(page_bytes());
}

Trace Unwinder::ask(const bpf::request& request) {
  const std::uint32_t only = 0;
  map("requests").update(bytes_of(only), bytes_of(request), 0);
  if (runner_) {
    const RunResult result = runner_->run({.context = bytes_of(only), .timed = false});
    if (result.fault) fail("the unwinder faulted: " + result.fault->message);
  } else {
    madvise(doorstep_.data(), doorstep_.size(), MADV_DONTNEED);
    ioctl(doorbell_.get(), PERF_EVENT_IOC_ENABLE, 0);
    *doorstep_.data<volatile char>() = 1;
    ioctl(doorbell_.get(), PERF_EVENT_IOC_DISABLE, 0);
    bpf::request left{};
    map("requests").lookup(bytes_of(only), mutable_bytes_of(left));
    if (left.pid != 0) return {{.outcome = bpf::UNKNOWN_PROCESS}};
    map("replies").lookup(bytes_of(only), reply_);
  }
  return Trace::parse(reply_);
}

Trace Unwinder::walk(std::uint32_t pid, Event event, const bpf::registers& registers,
                     Memory& memory, WalkLimits limits) {
  const std::pair<std::uint32_t, std::uint64_t> thread(pid, registers.thread_pointer);
  std::exchange(last_thread_, thread) == thread ? memory_.start_again(memory)
                                                : memory_.start(memory);
  return ask({.registers = registers,
              .stack_start = limits.stack.start,
              .stack_bytes = limits.stack.end - limits.stack.start,
              .pid = pid,
              .event = static_cast<std::uint8_t>(event),
              .is_native_only = static_cast<std::uint8_t>(limits.is_native_only)});
}

void Unwinder::walk_again(Trace& trace) {
  const bpf::trace_header& header = trace.header;
  const Trace again = ask({.pid = header.pid, .stash = header.stash, .event = header.event});
  // The stash may hold less of the stack than the first walk saw.
  if (again.header.outcome == bpf::UNREADABLE_STACK &&
      header.heap_length + again.words.size() < trace.words.size())
    return;
  trace.replace_stack(again);
}

void Unwinder::release_stash(const Trace& trace) {
  const std::uint32_t index = trace.header.stash - 1;
  if (trace.header.stash != 0) map("taken_stashes").erase(bytes_of(index));
}

}  // namespace skep::profiler
