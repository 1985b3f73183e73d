#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>
#include "base/numbered.h"
#include "base/stack_tree.h"

namespace skep {

// Weighted stacks, as viewers show them. All text must be UTF-8.
struct Flame {
  struct Function {
    std::string name;
    std::string kind;  // It chooses the colour.
    std::string file;  // It tells functions of one name apart.
    auto operator<=>(const Function&) const = default;
  };

  struct Frame {
    std::uint32_t function = 0;
    std::uint32_t source = 0;
    std::uint32_t line = 0;  // 0 if it is not known.
    auto operator<=>(const Frame&) const = default;
  };

  // A thread, or whatever else stacks belong to.
  struct Group {
    std::string name;
    std::string process;  // Empty if it is no thread.
    std::int32_t pid = 0;
    std::int32_t tid = 0;
    auto operator<=>(const Group&) const = default;

    std::string describe() const;
  };

  struct Sample {
    std::uint32_t group = 0;
    std::uint32_t stack = 0;
    std::uint64_t value = 0;
    std::uint64_t time_us = 0;
  };

  // The samples of one measure.
  struct Series {
    std::string name;
    std::string unit;    // kMicroseconds, kBytes, or what is counted.
    bool lasts = false;  // A sample goes on for its value from its time.
    std::vector<Sample> samples;

    // By group, and in order of time.
    std::map<std::uint32_t, std::vector<Sample>> tracks() const;
  };

  enum class Groups : std::uint8_t { kTogether, kOneAtATime, kBeforeAndAfter };

  static constexpr std::string_view kMicroseconds = "µs";
  static constexpr std::string_view kBytes = "bytes";

  std::string title;
  std::string summary;
  Groups shown = Groups::kTogether;
  std::uint64_t start_us = 0;     // Since the epoch.
  std::uint64_t duration_us = 0;  // 0 if samples have no times.
  std::uint64_t period_us = 0;

  Numbered<Function> functions;
  Numbered<std::string> sources;                                       // Paths.
  std::map<std::uint32_t, std::map<std::uint32_t, std::string>> text;  // By source and line.
  Numbered<Frame> frames;
  Numbered<Group> groups;
  StackTree stacks;            // Of frames.
  std::vector<Series> series;  // At least one.

  // Its text need not be UTF-8.
  std::uint32_t add_frame(const Function& function, std::string_view source = "",
                          std::uint32_t line = 0);
};

// One page that needs no other file.
std::string as_page(const Flame& flame);

std::string as_speedscope(const Flame& flame);

// These two show the first series.
std::string as_svg(const Flame& flame);
std::string as_firefox_profile(const Flame& flame);

}  // namespace skep
