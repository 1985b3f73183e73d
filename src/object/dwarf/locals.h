#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "btf/btf.h"
#include "isa/instruction.h"

// A function's parameters and local variables, and where they are at each of its instructions.
namespace skep::dwarf {

// One step of a DWARF expression. The frame is always named as DW_OP_breg10, by its true offset.
struct Operation {
  std::uint8_t code = 0;
  std::uint64_t operand = 0;  // For DW_OP_convert: a width in bits.
  bool is_signed = false;     // For DW_OP_convert.
};

// Counted from the function's start.
struct SlotRange {
  std::size_t first = 0;
  std::size_t end = 0;

  bool holds(std::size_t slot) const { return slot >= first && slot < end; }
};

struct PieceLocation {
  std::size_t offset = 0;  // In the variable.
  std::size_t bytes = 0;
  std::span<const Operation> expression;
};

struct Location {
  SlotRange slots;
  std::vector<Operation> expression;

  // One for all of a variable, unless the optimiser has taken it apart.
  std::vector<PieceLocation> pieces(std::size_t size_bytes) const;

  // The register that holds the whole variable, if one does.
  std::optional<std::uint8_t> whole_register() const;

  // Its offset from r10, if the whole variable is in the frame.
  std::optional<std::int32_t> whole_frame_offset() const;
};

// Each copy of an inlined function has locals of its own.
struct Local {
  std::string name;
  btf::Type type;
  std::vector<SlotRange> scope;
  std::vector<Location> locations;
  std::optional<std::int32_t> frame_offset;  // From r10, if it lives there and is not just spilled.

  bool is_in_scope(std::size_t slot) const;
  const Location* location_at(std::size_t slot) const;
};

struct PartOfLocal {
  const Local* local = nullptr;
  std::uint64_t offset = 0;
};

// The variable that has the byte at this offset from r10. Several may take turns there.
std::optional<PartOfLocal> find_in_frame(std::span<const Local> locals, std::size_t slot,
                                         std::int64_t offset);

// The optimiser may keep only some members of a struct.
struct Piece {
  std::size_t offset = 0;
  Bytes bytes;
};

// Returns false if the bytes may not be read.
using MemoryReader = std::function<bool(std::uint64_t address, MutableByteView bytes)>;

// What can be known of a variable of `size_bytes`, in order.
std::vector<Piece> evaluate(const Location& location, std::size_t size_bytes,
                            std::span<const std::uint64_t, kRegisterCount> registers,
                            const MemoryReader& read);

}  // namespace skep::dwarf
