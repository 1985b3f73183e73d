#include "testing/run_case.h"

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "btf/encode.h"
#include "loader/fill_maps.h"
#include "loader/globals.h"
#include "loader/observer.h"
#include "loader/verification.h"
#include "object/named_type.h"
#include "testing/map_checks.h"

namespace skep::testing {
namespace {

constexpr std::size_t kDefaultPacketBytes = 64;
constexpr std::size_t kMostPrintedLines = 1000;

bool starts_run(const Statement& statement) {
  return statement.verb == Verb::kRun || statement.is_expectation();
}

// The struct that a program's first parameter points to.
std::optional<btf::Type> find_context_type(const Program& program) {
  const std::optional<TypeId> declaration = program.functions.front().declaration;
  if (!declaration) return std::nullopt;
  const btf::Type prototype = program.btf->type(*declaration).target();
  if (prototype.count() == 0) return std::nullopt;
  const btf::Type pointer = program.btf->type(prototype.parameter(0).type).resolved();
  if (!pointer.is(btf::Kind::kPointer) || !pointer.target().resolved().is_composite())
    return std::nullopt;
  return pointer.target();
}

// Without a type, it takes hex; a list of 64-bit numbers; or text, which gets a NUL.
Bytes encode(const Json& value, std::optional<btf::Type> type) {
  Bytes bytes;
  if (const Json* hex = value.find("hex")) return from_hex(hex->text);
  if (type && value.kind != Json::Kind::kArray) {
    if (type->size_bytes() > limits::kContextBytes)
      fail("its type has more than {} bytes", limits::kContextBytes);
    bytes.resize(type->size_bytes());
    btf::encode_value(value, type, bytes);
  } else if (value.kind == Json::Kind::kString) {
    bytes = to_bytes(bytes_in(value.text + '\0'));
  } else if (value.kind == Json::Kind::kArray) {
    bytes.resize(8 * value.items.size());
    for (std::size_t i = 0; i < value.items.size(); ++i)
      btf::encode_value(value.items[i], std::nullopt, std::span(bytes).subspan(8 * i, 8));
  } else {
    fail("it has no type, so expected {{\"hex\": ...}}, text or a list of numbers, found {}",
         value.describe());
  }
  return bytes;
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
  constexpr std::int32_t kHighestVerdict = 16;
  for (std::int32_t value = -1; value <= kHighestVerdict; ++value) {
    if (!word.empty() && name_verdict(type, value) == word) return value;
  }
  fail("\"{}\" is not a 32-bit number or a verdict of type {}", word, info(type).name);
}

class CaseRun final : Observer {
 public:
  CaseRun(Bench& bench, Outcome& outcome)
      : bench_(bench), outcome_(outcome), options_(bench.workspace) {}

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
    runner_.reset();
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
    if (bench_.trace != nullptr) bench_.trace->follow(*workspace_);
    if (bench_.coverage != nullptr && !std::exchange(fixture_->is_covered, true))
      bench_.coverage->add(object());
  }

  StubPlan plan_stubs(const Object& opened, const std::vector<const Statement*>& statements) {
    StubPlan plan;
    for (const Statement* each : statements) {
      line_ = each->line;
      if (each->verb == Verb::kHelperReturns)
        plan.add_results(each->helper, each->turn, each->numbers.size());
      if (each->verb == Verb::kHelperWrites)
        plan.add_write(each->helper, each->turn, each->numbers[0],
                       encode_write(opened, *each).size());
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

  static Bytes encode_write(const Object& object, const Statement& statement) {
    return encode(value_of(statement),
                  statement.type.empty() ? std::nullopt
                                         : std::optional(find_named_type(object, statement.type)));
  }

  void apply(const Statement& statement) {
    is_stale_ = true;
    switch (statement.verb) {
      case Verb::kProgram: program_name_ = statement.name; break;
      case Verb::kMap: return change_map(*workspace_, statement);
      case Verb::kPacket: packet_ = statement.bytes; break;
      case Verb::kContext: context_ = &statement; break;
      case Verb::kHelperReturns:
        return stubs().set_results(statement.helper, statement.turn, statement.numbers);
      case Verb::kHelperWrites:
        return stubs().set_write(statement.helper, statement.turn,
                                 encode_write(object(), statement));
      case Verb::kRun: return run_program(statement.numbers[0]);
      case Verb::kSet: return set_global(statement);
      default: break;
    }
  }

  void set_global(const Statement& statement) {
    if (runner_ == nullptr) return;  // It was among the settings.
    const Global global(workspace_->main(), statement.name);
    Bytes bytes(global.size_bytes());
    btf::encode_value(value_of(statement), global.type(), bytes);
    global.write(bytes);
  }

  // Without its stubs, as a kernel will see it.
  void verify() {
    std::vector<std::string> identity = options_.objects;
    identity.insert(identity.end(), options_.libraries.begin(), options_.libraries.end());
    for (const auto& [name, value] : fixture_->build.constants)
      identity.insert(identity.end(), {name, value});
    identity.push_back(program_name_);
    if (!bench_.verifies || options_.engine == EngineKind::kKernel ||
        bench_.verified.contains(identity))
      return;
    const Verification result = predict(object(), {.workspace = options_,
                                                   .program = program_->program().name,
                                                   .verifier = {.cpus = possible_cpus()}});
    insist_on(result.predictions.front().verdict, "program " + program_->program().name);
    bench_.verified.insert(std::move(identity));
  }

  void run_program(std::uint64_t times) {
    if (LoadedProgram* program = &workspace_->load_entry(program_name_); program != program_) {
      program_ = program;
      verify();
      runner_ = program->make_runner(
          {.cpu = cpu_, .print = [this](std::string_view line) { printed(line); }});
    }
    const Bytes context =
        context_ == nullptr ? Bytes() : with_context("the context of line", context_->line, [&] {
          return encode(value_of(*context_), find_context_type(program_->program()));
        });
    const std::vector<Map*> event_maps = find_event_maps(*workspace_);
    events_.clear();
    for (auto& [text, was_printed] : awaited_prints_) was_printed = false;
    stubs().begin_run();
    for (std::uint64_t round = 0; round < times && !result_.fault; ++round) {
      result_ = runner_->run({.packet = packet_, .context = context, .timed = false});
      drain_events(event_maps, *this);
    }
    stubs().end_run();
    is_spoilt_ = is_spoilt_ || result_.fault;
    is_stale_ = false;
  }

  void insist_on_no_fault() const {
    if (result_.fault) refuse("the program faulted: " + result_.fault->message);
  }

  void check(const Statement& statement) {
    if (is_stale_) run_program(1);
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
      case Verb::kExpectCalls: {
        const std::uint64_t calls = stubs().count_calls(statement.helper);
        if (calls == statement.numbers[0]) return {};
        return {fmt::format("{}: expected {}, got {}", name_of(statement.helper),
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
    const std::optional<btf::Type> type = find_context_type(program_->program());
    Bytes actual = to_bytes(result_.context);
    actual.resize(encode(value_of(statement), type).size());
    const bool is_typed = type && actual.size() == type->size_bytes();
    return compare_value("context", value_of(statement), is_typed ? type : std::nullopt, actual);
  }

  // Each such expectation takes the next record.
  Differences compare_event(const Statement& statement) {
    const btf::Type type = find_named_type(object(), statement.type);
    std::deque<Bytes>& records = events_[find_map(*workspace_, statement.name).second];
    if (records.empty()) return {statement.name + ": expected a record, got none"};
    Bytes record = std::move(records.front());
    records.pop_front();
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
  std::uint32_t cpu_ = first_allowed_cpu();
  std::size_t line_ = 0;

  std::string program_name_;
  Bytes packet_ = Bytes(kDefaultPacketBytes);
  const Statement* context_ = nullptr;
  bool is_stale_ = true;  // Whether anything has changed since the last run.

  LoadedProgram* program_ = nullptr;
  std::unique_ptr<Runner> runner_;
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
  CaseRun(bench, outcome).run(statements);
  outcome.seconds = static_cast<double>(clock_ns() - start_ns) / 1e9;
  return outcome;
}

}  // namespace skep::testing
