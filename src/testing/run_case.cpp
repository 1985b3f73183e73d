#include "testing/run_case.h"

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "btf/encode.h"
#include "link/entry_points.h"
#include "loader/fill_maps.h"
#include "loader/globals.h"
#include "loader/observer.h"
#include "loader/verification.h"
#include "object/named_type.h"
#include "testing/literals.h"
#include "testing/map_checks.h"
#include "testing/stub_values.h"
#include "testing/world_checks.h"
#include "ukernel/world/world.h"

namespace skep::testing {
namespace {

constexpr std::size_t kDefaultPacketBytes = 64;
constexpr std::size_t kMostPrintedLines = 1000;

bool starts_run(const Statement& statement) {
  return statement.verb == Verb::kRun || statement.verb == Verb::kSyscall ||
         statement.is_expectation();
}

std::string name_return(ProgramType type, std::uint32_t value) {
  const std::string number = std::to_string(static_cast<std::int32_t>(value));
  return name_verdict(type, value).empty()
             ? number
             : fmt::format("{} ({})", name_verdict(type, value), number);
}

std::uint32_t parse_return(ProgramType type, const std::string& word) {
  const std::optional<Integer> number = parse_integer(word);
  if (number && (number->fits(32, true) || number->fits(32, false))) return number->bits();
  constexpr std::int32_t kHighestVerdict = 255;
  if (word.starts_with("-E")) return parse_word(word);
  for (std::int32_t value = -1; value <= kHighestVerdict; ++value) {
    if (!word.empty() && name_verdict(type, value) == word) return value;
  }
  fail("\"{}\" is not a 32-bit number or a verdict of type {}", word, info(type).name);
}

class CaseRun final : Observer {
 public:
  CaseRun(Bench& bench, Outcome& outcome, bool is_version_1)
      : bench_(bench), outcome_(outcome), options_(bench.workspace), is_version_1_(is_version_1) {
    options_.engine_options.is_simulated = true;
    if (options_.engine == EngineKind::kKernel) cpu_ = first_allowed_cpu();
  }

  void run(const std::vector<const Statement*>& statements) {
    try {
      open(statements);
      for (const Statement* statement : statements) {
        if (statement->verb != Verb::kExpectFault) insist_on_no_fault();
        line_ = statement->line;
        statement->is_expectation() ? check(*statement) : apply(*statement);
      }
      insist_on_no_fault();
    } catch (const Error& error) {
      outcome_.failures.push_back({line_, {put_in_words(error.message())}});
      outcome_.is_broken = error.kind() != ErrorKind::kRefused;
      is_spoilt_ = true;
    }
    if (bench_.coverage != nullptr) bench_.coverage->collect();
    runners_.clear();
    if (!is_spoilt_) bench_.fixtures.give_back(std::move(fixture_));
  }

 private:
  void printed(std::string_view line) override {
    if (outcome_.printed.size() < kMostPrintedLines) outcome_.printed.emplace_back(line);
    for (auto& [text, was_printed] : awaited_prints_)
      was_printed = was_printed || line.find(text) != std::string_view::npos;
  }
  void received(const Map& map, ByteView record) override {
    events_[&map].push_back(to_bytes(record));
  }
  void lost(const Map& map, std::uint64_t records) override {
    refuse("{} lost {}", map.spec().name, count_of(records, "record"));
  }

  std::string put_in_words(const Message& message) const {
    return message.text([&](Remedy remedy, const std::string& name) -> std::optional<std::string> {
      const bool is_from_file =
          std::ranges::count(bench_.workspace.settings, name, &Setting::name) == 0;
      if (remedy == Remedy::kSetting && is_from_file) return "set " + name;
      if (remedy == Remedy::kChooseProgram) return " with a line \"program NAME\"";
      return bench_.wording ? bench_.wording(remedy, name) : std::nullopt;
    });
  }

  // Constants and stubs must be known before anything is loaded.
  void open(const std::vector<const Statement*>& statements) {
    line_ = outcome_.line;
    bool has_run = false;
    std::set<std::string> programs;
    for (const Statement* statement : statements) {
      has_run |= starts_run(*statement);
      if (statement->verb == Verb::kObject && bench_.workspace.objects.empty())
        options_.objects.push_back(statement->name);
      if (statement->verb == Verb::kLibrary) options_.libraries.push_back(statement->name);
      if (statement->verb == Verb::kProgram) programs.insert(statement->name);
      if (statement->verb == Verb::kExpectPrint) awaited_prints_[value_of(*statement).text];
      if (statement->verb == Verb::kSet && !has_run)
        options_.settings.push_back({statement->name, statement->text});
    }
    if (options_.objects.empty())
      fail("there is nothing to test; add a line such as \"object filter.o\"");
    if (bench_.coverage != nullptr)
      options_.engine_options.on_step = std::bind_front(&Coverage::count, bench_.coverage);
    fixture_ = bench_.fixtures.take(
        options_, programs, [&](const Object& opened) { return plan_stubs(opened, statements); });
    workspace_ = &*fixture_->workspace;
    stage_ = Stage(workspace_->world());
    if (bench_.trace != nullptr) bench_.trace->follow(*workspace_);
    if (bench_.coverage != nullptr && !std::exchange(fixture_->is_covered, true))
      bench_.coverage->add(object());
  }

  StubPlan plan_stubs(const Object& opened, const std::vector<const Statement*>& statements) {
    StubPlan plan;
    for (const auto add : {add_to_plan, add_watch_to_plan}) {
      for (const Statement* each : statements) {
        line_ = each->line;
        add(plan, opened, *each);
      }
    }
    line_ = outcome_.line;
    return plan;
  }

  Stubs& stubs() const { return fixture_->stubs; }
  const Object& object() const { return workspace_->main().object(); }
  static const Json& value_of(const Statement& statement) {
    if (!statement.value) fail("expected a value");
    return *statement.value;
  }

  void apply(const Statement& statement) {
    if (statement.verb == Verb::kAdvance) return move_clock(statement);
    is_stale_ = true;
    switch (statement.verb) {
      case Verb::kProgram:
        program_name_ = statement.name;
        if (!runners_.empty()) stage_.change_program();
        break;
      case Verb::kMap: return change_map(*workspace_, statement);
      case Verb::kPacket: packet_ = statement.bytes; break;
      case Verb::kContext: context_ = &statement; break;
      case Verb::kStubReturns:
        return stubs().set_results(statement.name, statement.turn,
                                   make_results(stage_, object(), statement));
      case Verb::kStubWrites:
        return stubs().set_write(statement.name, statement.turn,
                                 encode_pointee(object(), statement));
      case Verb::kRun: return run_chosen(statement.numbers[0]);
      case Verb::kSet: return set_global(statement);
      case Verb::kCpu: return choose_cpu(statement.numbers[0]);
      case Verb::kClock: return move_clock(statement);
      case Verb::kSyscall: return make_syscall(statement);
      case Verb::kArgument: context_ = nullptr; [[fallthrough]];
      case Verb::kWorld: stage_.apply(statement, {}); break;
      default: break;
    }
  }

  void choose_cpu(std::uint32_t cpu) {
    if (cpu >= possible_cpus())
      fail(Remedy::kGiveCpus, "there is no CPU {} among {}", cpu, possible_cpus());
    cpu_ = cpu;
  }

  // What programs report piles up until something is expected of it, unless a plain run comes.
  void begin_activity(bool starts_afresh) {
    if (std::exchange(was_checked_, false) || starts_afresh) {
      events_.clear();
      effects_.clear();
      for (auto& [text, was_printed] : awaited_prints_) was_printed = false;
    }
  }

  void move_clock(const Statement& statement) {
    if (statement.verb == Verb::kClock && runners_.empty()) {
      stage_.apply(statement, {});
      return;
    }
    // A "clock" line comes before a run, which is to report what its timers did.
    begin_activity(statement.verb == Verb::kClock && !keeps_reports_);
    keeps_reports_ = statement.verb == Verb::kClock;
    stubs().begin_run();
    result_.fault = stage_.apply(statement, print_);
    stubs().end_run();
    drain_events(find_event_maps(*workspace_), *this);
    is_spoilt_ = is_spoilt_ || result_.fault;
  }

  // Every program that sees it runs, unless one has been chosen: first those at its entry.
  void make_syscall(const Statement& statement) {
    context_ = nullptr;
    stage_.apply(statement, {});
    std::multimap<ukernel::SyscallSide, std::string> hooked;
    for (const Function& function : object().functions) {
      if (!function.is_program() || (!program_name_.empty() && function.name != program_name_))
        continue;
      const ProgramKind kind = classify_program(object(), function).value_or(ProgramKind{});
      if (const auto side = ukernel::side_of(kind, statement.name))
        hooked.emplace(*side, function.name);
    }
    if (hooked.empty()) {
      fail("{} is not attached to {}",
           program_name_.empty() ? object().path : "program " + program_name_, statement.name);
    }
    std::vector<LoadedProgram*> programs;
    for (const auto& [side, name] : hooked) programs.push_back(&load(name));
    begin_activity(false);
    stubs().begin_run();
    for (LoadedProgram* program : programs) run_program(*program, 1);
    stubs().end_run();
  }

  void set_global(const Statement& statement) {
    if (runners_.empty()) return;  // It was among the settings.
    const Global global(workspace_->main(), statement.name);
    Bytes bytes(global.size_bytes());
    btf::encode_value(value_of(statement), global.type(), bytes);
    global.write(bytes);
  }

  // Without its stubs, as a kernel will see it.
  void verify(const std::string& name) {
    std::vector<std::string> identity = options_.objects;
    identity.insert(identity.end(), options_.libraries.begin(), options_.libraries.end());
    for (const auto& [constant, value] : fixture_->build.constants)
      identity.insert(identity.end(), {constant, value});
    identity.push_back(name);
    if (!bench_.verifies || options_.engine == EngineKind::kKernel ||
        bench_.verified.contains(identity))
      return;
    VerifyOptions verifying{
        .workspace = options_, .program = name, .verifier = {.cpus = possible_cpus()}};
    verifying.workspace.map_sizes = workspace_->map_sizes();
    if (options_.kernel) verifying.kernels = {*options_.kernel};
    const VerifyJob job{object(), verifying};
    const Prediction prediction = bench_.predictor.predict({&job, 1}).front().predictions.front();
    // That this machine's kernel lacks a hook or a kfunc says nothing against the program.
    if (prediction.program == nullptr && !options_.kernel) {
      workspace_->notify(fmt::format("program {} is not verified: ", name) +
                         prediction.verdict.cause);
    } else {
      insist_on(prediction.verdict, "program " + name, prediction.kernel.profile);
    }
    bench_.verified.insert(std::move(identity));
  }

  LoadedProgram& load(const std::string& name) {
    LoadedProgram& program = workspace_->load_entry(name);
    if (&program != program_) verify(program.program().name);
    return program;
  }

  void run_chosen(std::uint64_t times) {
    LoadedProgram& program = load(program_name_);
    begin_activity(!std::exchange(keeps_reports_, false));
    stubs().begin_run();
    run_program(program, times);
    stubs().end_run();
  }

  Bytes make_context(const Program& program) {
    if (context_ != nullptr) {
      return with_context("the context of line", context_->line, [&] {
        return encode_loosely(value_of(*context_), ukernel::find_context_type(program));
      });
    }
    // That version promised a tracer nothing but zeroes.
    constexpr std::size_t kRecordBytes = 4096;
    if (is_version_1_ && workspace_->world() != nullptr &&
        ukernel::takes_arguments(program.kind.type))
      return Bytes(kRecordBytes);
    return stage_.make_context(program);
  }

  void run_program(LoadedProgram& program, std::uint64_t times) {
    program_ = &program;
    std::unique_ptr<Runner>& runner = runners_[{&program, cpu_}];
    if (runner == nullptr) runner = program.make_runner({.cpu = cpu_, .print = print_});
    const Bytes context = make_context(program.program());
    const std::vector<Map*> event_maps = find_event_maps(*workspace_);
    for (std::uint64_t round = 0; round < times && !result_.fault; ++round) {
      result_ = runner->run({.packet = packet_, .context = context, .timed = false});
      drain_events(event_maps, *this);
    }
    effects_.insert(effects_.end(), result_.effects.begin(), result_.effects.end());
    is_spoilt_ = is_spoilt_ || result_.fault;
    is_stale_ = false;
  }

  void insist_on_no_fault() const {
    if (result_.fault) refuse("the program faulted: " + result_.fault->message);
  }

  void check(const Statement& statement) {
    if (is_stale_ && !result_.fault) run_chosen(1);
    was_checked_ = true;
    if (statement.verb != Verb::kExpectFault) insist_on_no_fault();
    if (Differences found = compare(statement); !found.empty())
      outcome_.failures.push_back({line_, std::move(found)});
  }

  Differences compare(const Statement& statement) {
    switch (statement.verb) {
      case Verb::kExpectReturn: return compare_return(statement);
      case Verb::kExpectPacket: return compare_packets(statement.pattern, result_.packet);
      case Verb::kExpectUnchanged: return compare_packets(packet_, result_.packet);
      case Verb::kExpectContext: return compare_context(statement);
      case Verb::kExpectMap: return check_map(*workspace_, statement, cpu_);
      case Verb::kExpectEvent: return compare_event(statement);
      case Verb::kExpectPrint: return compare_print(value_of(statement).text);
      case Verb::kExpectFault: return compare_fault(value_of(statement).text);
      case Verb::kExpectCall: return compare_call(stubs(), object(), statement);
      case Verb::kExpectEffect: stage_.world(); return compare_effects(statement, effects_);
      case Verb::kExpectUser: return compare_user_memory(statement, stage_);
      case Verb::kExpectArgument: return compare_argument(statement, stage_);
      case Verb::kExpectCalls: {
        const std::uint64_t calls = stubs().count_calls(statement.name);
        if (calls == statement.numbers[0]) return {};
        return {fmt::format("{}: expected {}, got {}", statement.name,
                            count_of(statement.numbers[0], "call"), calls)};
      }
      default: {
        const Global global(workspace_->main(), statement.name);
        return compare_value(statement.name, value_of(statement), global.type(), global.read());
      }
    }
  }

  Differences compare_return(const Statement& statement) const {
    const ProgramType type = program_->program().kind.type;
    const std::uint32_t expected = parse_return(type, statement.text);
    if (expected == result_.retval()) return {};
    return {fmt::format("return: expected {}, got {}", name_return(type, expected),
                        name_return(type, result_.retval()))};
  }

  Differences compare_context(const Statement& statement) const {
    const std::optional<btf::Type> type = ukernel::find_context_type(program_->program());
    Bytes actual = to_bytes(result_.context);
    actual.resize(encode_loosely(value_of(statement), type).size());
    const bool is_typed = type && actual.size() == type->size_bytes();
    return compare_value("context", value_of(statement), is_typed ? type : std::nullopt, actual);
  }

  // Each such expectation takes the next record.
  Differences compare_event(const Statement& statement) {
    const Map& map = *find_map(*workspace_, statement.name).second;
    std::deque<Bytes>& records = events_[&map];
    if (!statement.value && records.empty()) return {};
    if (!statement.value) {
      return {fmt::format("{}: expected no record, got {}", statement.name,
                          fixture_->event_types->to_json(map, records.front()))};
    }
    std::optional<btf::Type> known;
    if (!statement.type.empty()) known = find_named_type(object(), statement.type);
    if (records.empty()) return {statement.name + ": expected a record, got none"};
    Bytes record = std::move(records.front());
    records.pop_front();
    if (!known) known = fixture_->event_types->type_of(map, record.size());
    if (!known && statement.value->find("hex") != nullptr) {
      record.resize(std::min(record.size(), encode_loosely(*statement.value, known).size()));
      return compare_value(statement.name, *statement.value, known, record);
    }
    if (!known) {
      fail(
          "the object does not show this record's type; write \"expect event {} TYPE = ...\", or "
          "give its first bytes as {{\"hex\": ...}}",
          statement.name);
    }
    const btf::Type type = *known;
    record.resize(std::min<std::size_t>(type.size_bytes(), limits::kPerfBufferBytes));
    return compare_value(statement.name, value_of(statement), type, record);
  }

  Differences compare_print(const std::string& text) const {
    if (awaited_prints_.at(text)) return {};
    return {fmt::format("printk: no line has \"{}\"", text)};
  }

  Differences compare_fault(const std::string& text) {
    const std::optional<Fault> fault = std::exchange(result_.fault, {});
    const std::string found = fault ? put_in_words(fault->message) : "none";
    if (fault && found.find(text) != std::string::npos) return {};
    return {fmt::format("fault: expected \"{}\", got {}", text, found)};
  }

  Bench& bench_;
  Outcome& outcome_;
  WorkspaceOptions options_;
  std::unique_ptr<Fixture> fixture_;
  Workspace* workspace_ = nullptr;  // The fixture's.
  bool is_spoilt_ = false;  // By an error or a fault, which may have left anything half done.
  bool is_version_1_;
  Stage stage_{nullptr};
  std::uint32_t cpu_ = 0;
  std::size_t line_ = 0;

  std::string program_name_;
  Bytes packet_ = Bytes(kDefaultPacketBytes);
  const Statement* context_ = nullptr;
  bool is_stale_ = true;  // Whether anything has changed since the last run.

  LoadedProgram* program_ = nullptr;
  std::map<std::pair<const LoadedProgram*, std::uint32_t>, std::unique_ptr<Runner>>
      runners_;  // By CPU too.
  PrintSink print_ = [this](std::string_view line) { printed(line); };
  bool was_checked_ = false;  // Whether anything has been expected of the reports below.
  bool keeps_reports_ = false;
  std::vector<Effect> effects_;
  RunResult result_;
  std::map<const Map*, std::deque<Bytes>> events_;
  std::map<std::string, bool> awaited_prints_;  // Whether the last run printed each.
};

}  // namespace

Outcome run_case(const Script& script, const Case& which, Bench& bench) {
  const std::uint64_t start_ns = clock_ns();
  Outcome outcome{script.path, which.name, which.line};
  std::vector<const Statement*> statements;
  for (const auto* list : {&script.set_up, &which.statements}) {
    for (const Statement& statement : *list) statements.push_back(&statement);
  }
  // A clock that advances is the world's alone.
  if (std::ranges::count(statements, Verb::kAdvance, &Statement::verb) != 0) {
    std::erase_if(statements, [](const Statement* each) {
      return each->is_for_clock && each->value->items.size() == 1;
    });
  }
  CaseRun(bench, outcome, script.version == 1).run(statements);
  outcome.seconds = static_cast<double>(clock_ns() - start_ns) / 1e9;
  return outcome;
}

}  // namespace skep::testing
