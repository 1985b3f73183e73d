#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/json.h"
#include "testing/packets/pattern.h"
#include "testing/world_statements.h"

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
  kStubReturns,
  kStubWrites,
  kWorld,
  kClock,
  kAdvance,
  kCpu,
  kArgument,
  kSyscall,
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
  kExpectCall,
  kExpectFault,
  kExpectEffect,
  kExpectUser,
  kExpectArgument,
};

struct Statement {
  Verb verb{};
  std::size_t line = 0;
  std::string name;  // Of a file, program, variable, map, stub, effect or system call.
  std::string type;  // Of the value, where nothing else says.
  std::string text;  // The value, as it was written.
  std::optional<Json> key;
  std::optional<Json> value;  // Absent for "absent" or "no". A list, for results or a system call.
  Bytes bytes;                // A packet.
  PacketPattern pattern;      // An expected one.
  WorldChange change;
  std::vector<std::uint64_t> numbers;  // Times; or one count, address, result or argument's number.

  // Of a stub's results or write: how many calls are served by earlier statements of the same kind,
  // since the test's start or the last run. Of an expected call: how many come before it.
  std::size_t turn = 0;
  bool is_for_clock = false;  // A stub's results that a "clock" line stands for.

  bool is_expectation() const { return verb >= Verb::kExpectReturn; }
};

struct Case {
  std::string name;
  std::size_t line = 0;
  std::vector<Statement> statements;
};

struct Script {
  std::string path;
  std::optional<std::uint64_t> version;  // If it states one.
  std::vector<Statement> set_up;         // What comes before the first case, and so before each.
  std::vector<Case> cases;
};

// Errors start with `path` and a line. Other files are found from its folder.
Script parse_script(std::string_view text, const std::string& path);
Script read_script(const std::string& path);

// The same, of text that has no tests.
std::vector<Statement> parse_statements(std::string_view text, const std::string& path);

}  // namespace skep::testing
