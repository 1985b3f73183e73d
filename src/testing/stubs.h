#pragma once

#include <map>
#include <vector>

#include "base/limits.h"
#include "engine/engine.h"

namespace skep::testing {

// What a stub's code depends on. Its results and what it writes are data.
struct StubShape {
  std::size_t most_results = 1;  // A power of two.
  std::size_t most_writes = 1;   // Likewise.
  std::uint64_t argument = 0;
  std::size_t shortest_write = limits::kStubWriteBytes;
  std::size_t longest_write = 0;
  bool has_size = false;  // Whether the argument after the written one is its size.
  bool returns_pointer = false;

  // The first calls of each run keep their arguments, and this much of what each points to.
  std::size_t watched_calls = 0;
  std::size_t passed_arguments = 0;
  std::array<std::size_t, kArgumentCount> watched_bytes{};

  bool operator==(const StubShape&) const = default;
};

// Room for all that one test tells its stubs. `turn` is as in Statement.
struct StubPlan {
  void add_results(const std::string& callee, std::size_t turn, std::size_t count);
  void add_write(const std::string& callee, std::size_t turn, std::uint64_t argument,
                 std::size_t bytes);
  void add_watch(const std::string& callee, std::size_t turn, std::uint64_t argument,
                 std::size_t bytes);

  bool operator==(const StubPlan&) const = default;

  std::map<std::string, StubShape> shapes;
};

// Stand-ins for helpers and kfuncs, by name. Each call becomes bytecode that takes its result from
// a map, so a stub works on every engine, and can change between runs.
class Stubs : Pinned {
 public:
  // Forgets all results and writes. Once a program is prepared, the plan must stay the same.
  void start(const StubPlan& plan);

  void prepare(Engine& engine, Program& program, std::vector<Map*>& maps);

  // Turn 0 starts a new list, whose last item is repeated. Until then a stub returns 0, and writes
  // zeroes.
  void set_results(const std::string& callee, std::size_t turn,
                   std::span<const std::uint64_t> results);
  void set_write(const std::string& callee, std::size_t turn, ByteView bytes);

  // Each run lies between these two.
  void begin_run();
  void end_run();

  // In the last run.
  std::uint64_t count_calls(const std::string& callee) const;

  // Of a watched call: the argument, and what it pointed to.
  std::pair<std::uint64_t, ByteView> find_argument(const std::string& callee, std::size_t turn,
                                                   std::size_t argument) const;

 private:
  // A list in the map's value: the number of its current item, and then the items. Each starts
  // with the number of the next.
  struct List {
    std::size_t offset = 0;
    std::size_t count = 0;
    std::size_t item_bytes = 0;
  };

  struct Stub {
    StubShape shape;
    std::size_t calls = 0;  // The offset of their count.
    List results;
    List writes;
    std::size_t sight = 0;  // The offset of the current call's arguments and their bytes.
    List sights;
  };

  List add_list(std::size_t count, std::size_t value_bytes);
  MutableByteView set_item(const List& list, std::size_t turn);
  static std::string take_item(const List& list, std::size_t map);
  static std::string make_write(const Stub& stub, std::size_t map);
  static std::string make_sight(const Stub& stub, std::size_t map);
  static Code make_code(const Stub& stub, std::size_t map);

  std::map<std::string, Stub> stubs_;
  Bytes image_;
  Map* map_ = nullptr;
};

}  // namespace skep::testing
