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
#include "testing/packet_text.h"
#include "testing/words.h"

namespace skep::testing {
namespace {

constexpr std::uint64_t kVersion = 1;

// JSON, or else a bare number or word.
Json parse_value(std::string_view text) {
  if (text.find_first_of("{[\"") == 0 || text == "true" || text == "false") return parse_json(text);
  return {.kind = parse_integer(text) ? Json::Kind::kNumber : Json::Kind::kString,
          .text = std::string(text)};
}

std::uint64_t take_count(Words& words) {
  const std::string word = words.take("a count");
  const std::optional<std::uint64_t> count = parse_unsigned(word);
  if (!count || *count > UINT32_MAX) fail("\"{}\" is not a count", word);
  return *count;
}

std::uint64_t parse_result(std::string_view word) {
  const std::optional<Integer> number = parse_integer(word);
  if (!number || (!number->fits(64, true) && !number->fits(64, false)))
    fail("\"{}\" is not a 64-bit number", word);
  return number->bits();
}

std::uint64_t parse_time(std::string_view word) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, std::uint64_t>>(
      {{"ns", 1}, {"us", 1000}, {"ms", 1'000'000}, {"s", 1'000'000'000}, {"", 1}});
  for (const auto& [unit, ns] : kUnits) {
    if (!word.ends_with(unit)) continue;
    const std::optional<std::uint64_t> count =
        parse_unsigned(word.substr(0, word.size() - unit.size()));
    if (count && *count <= UINT64_MAX / ns) return *count * ns;
  }
  fail("\"{}\" is not a time, such as 5s, 20ms, 3us or 100ns", word);
}

std::vector<std::uint64_t> take_list(Words& words, std::uint64_t (*parse)(std::string_view)) {
  std::vector<std::uint64_t> numbers;
  do {
    if (numbers.size() == limits::kStubResults)
      fail("a helper may have at most {} results", limits::kStubResults);
    numbers.push_back(parse(words.take("a number")));
  } while (words.accept(","));
  return numbers;
}

HelperId take_helper(Words& words) {
  const std::string word = words.take("a helper's name");
  const std::optional<HelperId> found =
      find_helper_id(std::string_view(word).substr(word.starts_with("bpf_") ? 4 : 0));
  if (!found) fail("there is no helper {}", word);
  return *found;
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
    if (script_.cases.empty()) fail("{}: it has no line that starts with \"test\"", script_.path);
    for (const Case& each : script_.cases) {
      if (std::ranges::none_of(each.statements, &Statement::is_expectation))
        fail("{}:{}: this test expects nothing", script_.path, each.line);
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
    if (verb == Verb::kRun || added.is_expectation()) turns_.clear();
    return added;
  }

  void take_turns(Statement& statement, std::size_t count) {
    std::size_t& taken = turns_[{statement.verb, statement.helper}];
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
    if (verb == Verb::kExpectEvent) {
      words.accept("struct");
      statement.type = words.take("the record's type");
    }
    words.require("=");
    take_value(words, statement);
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

  void add_clock(Words& words) {
    std::vector<std::uint64_t> times = take_list(words, parse_time);
    const auto stub = [&](HelperId helper) {
      Statement& statement = add(Verb::kHelperReturns);
      statement.helper = helper;
      statement.numbers = times;
      turns_.erase({Verb::kHelperReturns, helper});
    };
    for (const HelperId helper : {helper_id("ktime_get_ns"), helper_id("ktime_get_boot_ns"),
                                  helper_id("ktime_get_coarse_ns"), helper_id("ktime_get_tai_ns")})
      stub(helper);
    for (std::uint64_t& time : times) time /= 1'000'000;
    stub(helper_id("jiffies64"));
  }

  void add_helper(Words& words) {
    const HelperId helper = take_helper(words);
    const bool writes = words.accept("writes");
    Statement& statement = add(writes ? Verb::kHelperWrites : Verb::kHelperReturns);
    statement.helper = helper;
    if (!writes) {
      words.require("returns");
      statement.numbers = take_list(words, parse_result);
      return take_turns(statement, statement.numbers.size());
    }
    take_turns(statement, 1);
    const std::string argument = words.take("an argument, such as arg1");
    if (argument.size() != 4 || argument < "arg1" || argument > "arg5")
      fail("expected arg1 to arg5, found \"{}\"", argument);
    statement.numbers = {static_cast<std::uint64_t>(argument.back() - '0')};
    if (!words.accept("=")) {
      words.accept("struct");
      statement.type = words.take("a type or \"=\"");
      words.require("=");
    }
    take_value(words, statement);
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
    if (what == "packet" && words.accept("unchanged")) {
      add(Verb::kExpectUnchanged);
    } else if (what == "packet") {
      add_packet(Verb::kExpectPacket, words);
    } else if (what == "calls") {
      Statement& statement = add(Verb::kExpectCalls);
      statement.helper = take_helper(words);
      words.require("=");
      statement.numbers = {take_count(words)};
    } else {
      fail(
          "cannot expect \"{}\"; choose return, packet, context, map, global, event, printk, calls "
          "or fault",
          what);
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
    if (verb == "helper") return add_helper(words);
    if (verb == "object" || verb == "library") {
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
      if (take_count(words) != kVersion)
        fail("this skep reads only version {} of the format", kVersion);
    } else {
      fail(
          "{} is not a statement; choose test, object, library, program, set, map, packet, "
          "context, clock, helper, run or expect",
          Json::string(verb).describe());
    }
  }

  Script script_;
  std::set<std::string> names_;
  std::map<std::pair<Verb, HelperId>, std::size_t> turns_;
  std::size_t line_ = 0;
  std::size_t next_line_ = 1;
  std::size_t packet_bytes_ = 0;
};

}  // namespace

Script parse_script(std::string_view text, const std::string& path) {
  return Parser(path).parse(text);
}

Script read_script(const std::string& path) {
  return parse_script(as_text(read_file(path, limits::kTestFileBytes)), path);
}

}  // namespace skep::testing
