#include "testing/script.h"

#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "linux/helpers.h"
#include "linux/kfuncs.h"
#include "testing/literals.h"
#include "testing/packet_text.h"
#include "ukernel/effects.h"
#include "ukernel/hooks/syscalls.h"

namespace skep::testing {
namespace {

constexpr std::uint64_t kVersion = 2;

template <typename Take>
auto take_list(Words& words, Take take) {
  std::vector<decltype(take())> items;
  do {
    if (items.size() == limits::kStubResults)
      fail("a helper may have at most {} results", limits::kStubResults);
    items.push_back(take());
  } while (words.accept(","));
  return items;
}

// With "bpf_", if it is a helper. Only the object can show that any other is no kfunc.
std::string take_callee(Words& words, bool may_be_any_kfunc) {
  const std::string word = words.take("a helper's or a kfunc's name");
  const std::optional<HelperId> found =
      find_helper_id(std::string_view(word).substr(word.starts_with("bpf_") ? 4 : 0));
  if (!found && !may_be_any_kfunc && find_kfunc(word) == nullptr)
    fail("there is no helper {}", word);
  return found ? name_of(*found) : word;
}

Json take_result(Words& words) {
  Words ahead = words;
  const bool is_word = !ahead.take_group();
  Json result = take_item(words, "a number");
  if (!is_word || result.kind == Json::Kind::kNull) return result;
  return parse_value(std::to_string(parse_word(result.text)));
}

// "NAME=VALUE", or only the value.
Json take_parameter(Words& words) {
  Words ahead = words;
  const std::string name = ahead.take_group() ? "" : ahead.take("a value");
  if (name.empty() || !ahead.accept("=")) return take_item(words, "a value");
  words = ahead;
  Json value = take_item(words, "a value");
  value.name = name;
  return value;
}

class Parser {
 public:
  explicit Parser(const std::string& path) : script_{path} {}

  Script parse(std::string_view text) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
      fail("{}: the text is UTF-16, but must be saved as UTF-8", script_.path);
    if (text.find('\0') != std::string_view::npos) fail("{}: it is not a text file", script_.path);
    text = without_byte_order_mark(text);
    while (!text.empty()) {
      line_ = next_line_;
      try {
        const std::string statement = take_statement(text);
        Words words(statement);
        if (!words.is_done()) read(words);
        words.finish();
      } catch (const Error& error) {
        fail("{}:{}: {}", script_.path, line_, error.what());
      }
    }
    return std::move(script_);
  }

 private:
  // Without comments. It goes on over line ends inside brackets, or after a "/" or a ",".
  std::string take_statement(std::string_view& text) {
    std::string statement;
    std::int64_t depth = 0;
    char last = 0;
    do {
      const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
      text.remove_prefix(line.size());
      text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
      ++next_line_;
      // A name is free text.
      if (statement.empty() && Words(line).accept("test")) return std::string(line);
      std::size_t at = 0;
      for (; at < line.size() && (line[at] != '#' || (at != 0 && line[at - 1] > ' ')); ++at) {
        if (line[at] == '"') {
          const std::size_t length = find_end_of_group(line.substr(at));
          if (length == std::string_view::npos) fail("a quotation mark is never closed");
          at += length - 1;
        }
        if (line[at] == '[' || line[at] == '{') ++depth;
        if (line[at] == ']' || line[at] == '}') --depth;
        if (line[at] != ' ' && line[at] != '\t') last = line[at];
      }
      statement.append(line.substr(0, at)).push_back('\n');
    } while (!text.empty() && (depth > 0 || last == '/' || last == ','));
    if (depth > 0) fail("a bracket is never closed");
    return statement;
  }

  Statement& add(Verb verb) {
    std::vector<Statement>& list =
        script_.cases.empty() ? script_.set_up : script_.cases.back().statements;
    Statement& added = list.emplace_back(Statement{verb, line_});
    if (verb == Verb::kRun || verb == Verb::kSyscall || verb == Verb::kAdvance ||
        added.is_expectation())
      turns_.clear();
    return added;
  }

  void take_turns(Statement& statement, std::size_t count) {
    std::size_t& taken = turns_[{statement.verb, statement.name}];
    statement.turn = std::exchange(taken, taken + count);
    if (taken > limits::kStubResults)
      fail("a helper may have at most {} results, and as many writes", limits::kStubResults);
  }

  std::string take_path(Words& words) const {
    const std::string name = parse_value(words.take_rest("a file's name")).text;
    if (name.empty() || name.find('\0') != std::string::npos) fail("expected a file's name");
    return std::filesystem::path(script_.path).parent_path() / name;
  }

  static void take_value(Words& words, Statement& statement) {
    statement.text = words.take_rest("a value");
    statement.value = parse_value(statement.text);
  }

  void add_assignment(Verb verb, Words& words) {
    Statement& statement = add(verb);
    statement.name = words.take("a name");
    if (verb == Verb::kMap || verb == Verb::kExpectMap) {
      if (const std::optional<std::string_view> key = words.take_bracketed())
        statement.key = parse_value(*key);
      if (statement.key && words.accept("absent")) return;
    }
    if (verb == Verb::kExpectEvent) return take_typed_value(words, statement);
    words.require("=");
    take_value(words, statement);
  }

  // "[TYPE] = VALUE"
  static void take_typed_value(Words& words, Statement& statement) {
    if (!words.accept("=")) {
      words.accept("struct");
      statement.type = words.take("a type or \"=\"");
      words.require("=");
    }
    take_value(words, statement);
  }

  // "argN [TYPE] = VALUE"
  static void take_stub_argument(Words& words, Statement& statement) {
    const std::string argument = words.take("an argument, such as arg1");
    if (argument.size() != 4 || argument < "arg1" || argument > "arg5")
      fail("expected arg1 to arg5, found \"{}\"", argument);
    statement.numbers = {static_cast<std::uint64_t>(argument.back() - '0')};
    take_typed_value(words, statement);
  }

  void add_packet(Verb verb, Words& words) {
    Statement& statement = add(verb);
    Bytes& bytes = verb == Verb::kPacket ? statement.bytes : statement.pattern.bytes;
    if (words.accept("file")) {
      bytes = read_file(take_path(words), limits::kPacketBytes);
    } else if (verb == Verb::kPacket) {
      bytes = parse_packet(words);
    } else {
      statement.pattern = parse_packet_pattern(words);
    }
    packet_bytes_ += bytes.size();
    if (packet_bytes_ > limits::kJsonFileBytes)
      fail("a file's packets may have at most {} bytes in all", limits::kJsonFileBytes);
  }

  // Stubs serve on every engine. The world's clock follows them, so that timers fire.
  void add_clock(Words& words) {
    const std::vector<std::uint64_t> times =
        take_list(words, [&] { return parse_time(words.take("a number")); });
    const auto stub = [&](HelperId helper, std::uint64_t unit_ns) {
      Statement& statement = add(Verb::kStubReturns);
      statement.name = name_of(helper);
      statement.is_for_clock = true;
      statement.value = {.kind = Json::Kind::kArray};
      for (const std::uint64_t time : times)
        statement.value->items.push_back(parse_value(std::to_string(time / unit_ns)));
      turns_.erase({Verb::kStubReturns, statement.name});
    };
    for (const HelperId helper : {helper_id("ktime_get_ns"), helper_id("ktime_get_boot_ns"),
                                  helper_id("ktime_get_coarse_ns"), helper_id("ktime_get_tai_ns")})
      stub(helper, 1);
    stub(helper_id("jiffies64"), 1'000'000);
    add(Verb::kClock).numbers = times;
  }

  void add_stub(Words& words, bool is_kfunc) {
    std::string callee = take_callee(words, is_kfunc);
    const bool writes = words.accept("writes");
    Statement& statement = add(writes ? Verb::kStubWrites : Verb::kStubReturns);
    statement.name = std::move(callee);
    if (writes) {
      take_turns(statement, 1);
      return take_stub_argument(words, statement);
    }
    words.require("returns");
    statement.value = {.kind = Json::Kind::kArray,
                       .items = take_list(words, [&] { return take_result(words); })};
    take_turns(statement, statement.value->items.size());
  }

  void add_argument(Words& words) {
    const std::string name = words.take("an argument's name or number");
    words.require("=");
    add(Verb::kArgument).value.emplace(take_pointee(words)).name = name;
  }

  void add_syscall(Words& words) {
    Statement& statement = add(Verb::kSyscall);
    ukernel::check_syscall_name(statement.name = words.take("a system call's name"));
    statement.value = {.kind = Json::Kind::kArray};
    statement.numbers = {0};
    while (!words.is_done()) {
      if (words.accept("returns")) {
        statement.numbers = {parse_word(words.take("a number"))};
        return;
      }
      statement.value->items.push_back(take_parameter(words));
      words.accept(",");
    }
  }

  void add_expected_call(Words& words) {
    Statement& statement = add(Verb::kExpectCall);
    if (Words ahead = words; parse_integer(ahead.take("a helper's or a kfunc's name")))
      statement.turn = take_count(words) - 1;
    if (statement.turn >= limits::kStubResults)
      fail("calls count from 1 to {}", limits::kStubResults);
    statement.name = take_callee(words, true);
    take_stub_argument(words, statement);
  }

  // False if there is no effect of this name.
  bool add_effect(const std::string& name) {
    if (std::ranges::count(ukernel::effect::kAll, name) == 0) return false;
    add(Verb::kExpectEffect).name = name;
    return true;
  }

  static std::string list_effects() {
    return join(
        std::vector<std::string>(ukernel::effect::kAll.begin(), ukernel::effect::kAll.end()), ", ");
  }

  void add_absence(Words& words) {
    const std::string what = words.take("what is not to happen");
    if (what == "event") {
      add(Verb::kExpectEvent).name = words.take("a map's name");
    } else if (!add_effect(what)) {
      fail("cannot expect no \"{}\"; choose event, {}", what, list_effects());
    }
  }

  void read_expectation(Words& words) {
    if (script_.cases.empty()) fail("an expectation must come after a \"test\" line");
    const std::string what = words.take("what to expect");
    if (what == "return") return take_value(words, add(Verb::kExpectReturn));
    if (what == "context") return take_value(words, add(Verb::kExpectContext));
    if (what == "printk") return take_value(words, add(Verb::kExpectPrint));
    if (what == "fault") return take_value(words, add(Verb::kExpectFault));
    if (what == "map") return add_assignment(Verb::kExpectMap, words);
    if (what == "global") return add_assignment(Verb::kExpectGlobal, words);
    if (what == "event") return add_assignment(Verb::kExpectEvent, words);
    if (what == "arg") return add_assignment(Verb::kExpectArgument, words);
    if (what == "call") return add_expected_call(words);
    if (what == "no") return add_absence(words);
    if (add_effect(what)) return take_value(words, script_.cases.back().statements.back());
    if (what == "packet" && words.accept("unchanged")) {
      add(Verb::kExpectUnchanged);
    } else if (what == "packet") {
      add_packet(Verb::kExpectPacket, words);
    } else if (what == "calls") {
      Statement& statement = add(Verb::kExpectCalls);
      statement.name = take_callee(words, true);
      words.require("=");
      statement.numbers = {take_count(words)};
    } else if (what == "user") {
      Statement& statement = add(Verb::kExpectUser);
      statement.numbers = {parse_word(words.take("an address"))};
      words.require("=");
      take_value(words, statement);
    } else {
      fail(
          "cannot expect \"{}\"; choose return, packet, context, map, global, event, printk, "
          "calls, call, "
          "fault, arg, user, no, {}",
          what, list_effects());
    }
  }

  void read(Words& words) {
    const std::string verb = words.take("a statement");
    if (verb == "expect") return read_expectation(words);
    if (verb == "set") return add_assignment(Verb::kSet, words);
    if (verb == "map") return add_assignment(Verb::kMap, words);
    if (verb == "packet") return add_packet(Verb::kPacket, words);
    if (verb == "context") return take_value(words, add(Verb::kContext));
    if (verb == "clock") return add_clock(words);
    if (verb == "helper" || verb == "kfunc") return add_stub(words, verb == "kfunc");
    if (verb == "arg") return add_argument(words);
    if (verb == "syscall") return add_syscall(words);
    const auto world = std::ranges::find(world_statements(), verb, &WorldStatement::verb);
    if (world != world_statements().end()) {
      add(Verb::kWorld).change = world->parse(words);
    } else if (verb == "advance") {
      add(Verb::kAdvance).numbers = {parse_time(words.take("a time"))};
    } else if (verb == "cpu") {
      add(Verb::kCpu).numbers = {take_count(words)};
    } else if (verb == "object" || verb == "library") {
      add(verb == "object" ? Verb::kObject : Verb::kLibrary).name = take_path(words);
    } else if (verb == "program") {
      add(Verb::kProgram).name = words.take("a program's name");
    } else if (verb == "run") {
      if (add(Verb::kRun).numbers.emplace_back(words.is_done() ? 1 : take_count(words)) == 0)
        fail("a program must run at least once");
    } else if (verb == "test") {
      const Case& added =
          script_.cases.emplace_back(Case{std::string(words.take_rest("the test's name")), line_});
      if (!names_.insert(added.name).second) fail("an earlier test has this name");
      turns_.clear();
    } else if (verb == "version") {
      script_.version = take_count(words);
      if (script_.version == 0 || script_.version > kVersion)
        fail("this skep reads only versions 1 to {} of the format", kVersion);
    } else {
      std::string more;
      for (const WorldStatement& each : world_statements()) more += fmt::format(", {}", each.verb);
      fail(
          "{} is not a statement; choose test, object, library, program, set, map, packet, "
          "context, arg, syscall, clock, advance, cpu, helper, kfunc, run, expect{}",
          Json::string(verb).describe(), more);
    }
  }

  Script script_;
  std::set<std::string> names_;
  std::map<std::pair<Verb, std::string>, std::size_t> turns_;
  std::size_t line_ = 0;
  std::size_t next_line_ = 1;
  std::size_t packet_bytes_ = 0;
};

}  // namespace

Script parse_script(std::string_view text, const std::string& path) {
  Script script = Parser(path).parse(text);
  if (script.cases.empty()) fail("{}: it has no line that starts with \"test\"", script.path);
  for (const Case& each : script.cases) {
    if (std::ranges::none_of(each.statements, &Statement::is_expectation))
      fail("{}:{}: this test expects nothing", script.path, each.line);
  }
  return script;
}

std::vector<Statement> parse_statements(std::string_view text, const std::string& path) {
  Script script = Parser(path).parse(text);
  if (!script.cases.empty()) fail("{}:{}: there can be no tests here", path, script.cases[0].line);
  return std::move(script.set_up);
}

Script read_script(const std::string& path) {
  return parse_script(as_text(read_file(path, limits::kTestFileBytes)), path);
}

}  // namespace skep::testing
