#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/json.h"
#include "linux/helpers.h"
#include "testing/packets/pattern.h"

// A file of test cases, as plain data. docs/unit-tests.md has the format.
namespace skep::testing {

enum class Verb : std::uint8_t {
  kObject,
  kLibrary,
  kProgram,
  kSet,
  kMap,
  kPacket,
  kContext,
  kHelperReturns,
  kHelperWrites,
  kRun,
  // From here on, expectations.
  kExpectReturn,
  kExpectPacket,
  kExpectUnchanged,
  kExpectContext,
  kExpectMap,
  kExpectGlobal,
  kExpectEvent,
  kExpectPrint,
  kExpectCalls,
  kExpectFault,
};

struct Statement {
  Verb verb{};
  std::size_t line = 0;
  std::string name;  // Of a file, program, variable or map.
  std::string type;  // Of the value, where nothing else says.
  std::string text;  // The value, as it was written.
  std::optional<Json> key;
  std::optional<Json> value;  // Absent for "absent".
  Bytes bytes;                // A packet.
  PacketPattern pattern;      // An expected one.
  HelperId helper{};
  std::vector<std::uint64_t> numbers;  // Results; or one count, or one argument's number.

  // Of a stub's results or write: how many calls are served by earlier statements of the same kind,
  // since the test's start or the last run.
  std::size_t turn = 0;

  bool is_expectation() const { return verb >= Verb::kExpectReturn; }
};

struct Case {
  std::string name;
  std::size_t line = 0;
  std::vector<Statement> statements;
};

struct Script {
  std::string path;
  std::vector<Statement> set_up;  // What comes before the first case, and so before each.
  std::vector<Case> cases;
};

// Errors start with `path` and a line. Other files are found from its folder.
Script parse_script(std::string_view text, const std::string& path);
Script read_script(const std::string& path);

}  // namespace skep::testing
