#pragma once

#include <map>
#include <vector>

#include "engine/engine.h"

namespace skep::cases {

// Stand-ins for helpers. Each call becomes bytecode that takes its result from a map, so a stub
// works on every engine, and can change between runs.
class Stubs : Pinned {
 public:
  // All of these come before any program is prepared.
  void plan_results(HelperId helper, std::size_t count);
  void plan_write(HelperId helper, std::uint64_t argument, std::size_t bytes);

  void prepare(Engine& engine, Program& program, std::vector<Map*>& maps);

  // The last result is then repeated. Until the first of these, a stub returns 0.
  void set_results(HelperId helper, std::span<const std::uint64_t> results);
  void set_write(HelperId helper, ByteView bytes);

  // Each run lies between these two.
  void begin_run();
  void end_run();

  // In the last run.
  std::uint64_t count_calls(HelperId helper) const;

 private:
  struct Stub {
    std::size_t most_results = 1;  // A power of two.
    std::uint64_t argument = 0;
    std::size_t write_bytes = 0;
    std::size_t offset = 0;  // Of its part of the map's value.
  };

  void lay_out();
  static Code make_code(const Stub& stub, std::size_t map);

  std::map<HelperId, Stub> stubs_;
  Bytes image_;
  Map* map_ = nullptr;
};

}  // namespace skep::cases
