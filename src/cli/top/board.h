#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "cli/top/terminal.h"
#include "profiler/export/function_costs.h"

namespace skep::cli {

// The busiest functions or threads of the last few profiles, and the keys that choose the view.
class Board {
 public:
  Board(std::string target, std::size_t profiles_kept)
      : target_(std::move(target)), profiles_kept_(profiles_kept) {}

  void add(const profiler::Profile& profile);
  void press(char key);
  std::vector<std::string> lines(Terminal::Size size) const;

  static constexpr std::string_view kKeys =
      "q quit  s sort  t threads  e event  p pause  r reset  / search";

  // Whether keys are the letters of a search.
  bool is_typing() const { return is_typing_; }

 private:
  using Costs = std::map<std::string, profiler::Cost>;

  struct Tally {
    std::uint64_t total = 0;
    Costs functions;
    Costs threads;
  };

  struct Interval {
    std::uint64_t duration_ns = 0;
    std::uint64_t lost = 0;
    std::map<std::string, Tally> by_measure;
  };

  std::string target_;
  std::size_t profiles_kept_;
  std::vector<profiler::Measure> measures_;
  std::deque<Interval> intervals_;
  std::size_t measure_ = 0;
  std::string search_;
  bool is_typing_ = false;
  bool sorts_by_total_ = false;
  bool shows_threads_ = false;
  bool is_paused_ = false;
};

}  // namespace skep::cli
