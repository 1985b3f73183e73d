#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace skep {

// Something that the user can change to get past an error. The library says which, and each front
// end has its own words for it: a flag, a C function or a test file's statement.
enum class Remedy : std::uint8_t {
  // These stand for a noun in the sentence.
  kKernelEngine,
  kJitEngine,
  kInterpreter,
  kSetting,    // The given value of the subject, a global variable.
  kMapSize,    // The given size of the subject, a map.
  kInnerMaps,  // The given description of the inner maps of the subject, a pattern.

  // These are clauses, with their own punctuation. The sentence is whole without them.
  kChooseProgram,
  kGiveProgramType,
  kGiveBtf,
  kGiveKconfig,
  kRaiseMaxSteps,
  kRaiseMapSize,
  kGiveMapSize,         // The subject is the map.
  kGiveInnerMap,        // So that it can be verified.
  kDescribeInnerMap,    // So that it can be created. The subject is the outer map.
  kGiveAttachTarget,    // The subject is the program.
  kGiveTracedFunction,  // Likewise.
  kGiveCpus,
  kGiveInterface,
  kGiveCgroup,
  kAttachToFunction,  // The program was to run by itself.
  kRunAttached,       // The program was to go into the kernel by itself.
  kPairWithFunction,  // No program's section names a function to attach to.
  kSkipVerification,
  kExplainBudget,
};

// A front end's words for a remedy, if it has any.
using Wording = std::function<std::optional<std::string>(Remedy, const std::string& subject)>;

// Text for the user, in which remedies stay values until a front end shows it.
class Message {
 public:
  Message() = default;
  // NOLINTBEGIN(*-explicit-*): most messages are plain text.
  Message(std::string text);
  Message(std::string_view text);
  Message(const char* text);
  // NOLINTEND(*-explicit-*)
  explicit Message(Remedy remedy, std::string subject = "");

  Message& operator+=(const Message& more);
  friend Message operator+(Message start, const Message& rest) { return std::move(start += rest); }

  bool empty() const { return parts_.empty(); }
  Message first_line() const;

  // Where `wording` has none, a noun gets plain words and a clause is left out.
  std::string text(const Wording& wording = {}) const;

 private:
  struct Part {
    std::string text;  // Or the remedy's subject.
    std::optional<Remedy> remedy;
  };

  std::vector<Part> parts_;
};

// Hears of things that work less well than asked.
using Notify = std::function<void(const Message& notice)>;

}  // namespace skep
