#pragma once

#include <string>
#include <vector>

#include "btf/parts.h"
#include "loader/workspace.h"
#include "object/dwarf/locals.h"

// What a trace calls the program's memory and variables, and how it shows their values.
namespace skep::testing {

// One call of a function.
struct TraceFrame {
  // The bytes that a local was last seen to have, where it has been seen.
  using Known = std::vector<std::optional<std::uint8_t>>;

  std::uint64_t base = 0;  // Its r10.
  std::span<const dwarf::Local> locals;
  std::vector<Known> known;  // By local.
  std::size_t slot = 0;      // In the object's function.
};

struct TraceChange {
  std::string name;
  std::string value;
  bool is_raw = false;  // A register or a stack slot, with no name in the source.
};

// Valid for one step.
class TraceValues {
 public:
  // The frames are the running function's and its callers'. `workspace` may be null.
  TraceValues(const StepSight& step, Workspace* workspace, std::span<TraceFrame> frames)
      : step_(step), workspace_(workspace), frames_(frames) {}

  // A number, or what it points to.
  std::string show(std::uint64_t value) const;

  // The variables or members that these bytes of memory are, with what they now hold.
  std::vector<TraceChange> describe_write(std::uint64_t address, std::size_t bytes) const;

  // What is new in a local of the running function, which is then no longer new.
  std::vector<TraceChange> update_local(std::size_t index, const dwarf::Location& location) const;

  // Returns false unless all of it lies in one thing that the program has.
  bool read(std::uint64_t address, MutableByteView bytes) const;

 private:
  // A variable or a map's value, and an offset in it.
  struct Owner {
    std::string name;
    btf::Type type;
    std::uint64_t offset = 0;
    bool is_pointer = false;  // `name` points to it.

    std::string name_of(const btf::Part& part) const;
  };

  std::optional<Owner> find_owner(std::uint64_t address, const Place& place) const;
  std::optional<Owner> find_global_or_value(const Place& place) const;
  std::optional<Owner> find_pointer_to(std::uint64_t address) const;
  TraceChange describe_part(std::string name, const btf::Part& part, ByteView bytes) const;

  const StepSight& step_;
  Workspace* workspace_;
  std::span<TraceFrame> frames_;
};

}  // namespace skep::testing
