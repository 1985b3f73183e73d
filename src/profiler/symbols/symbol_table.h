#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "profiler/binary.h"
#include "profiler/symbols/dwarf/section.h"

namespace skep::profiler {

// Functions by address. A file's names stay in it until they are asked for.
class SymbolTable {
 public:
  // A symbol without a size, as assembly often has.
  struct Label {
    std::uint64_t start;
    std::string name;
  };

  // The file must outlive the table.
  void add(const elf::NativeFile& file);
  void add_kernel();

  std::uint64_t held_bytes() const { return (functions_.size() + labels_.size()) * sizeof(Symbol); }

  // Empty unless a function holds the address.
  std::string find(std::uint64_t address);

  // The one before the address, unless a function or its section's end is between them.
  std::optional<Label> find_label(std::uint64_t address);

 private:
  // Of several names for one address, that of the first kind is shown.
  enum class Kind : std::uint8_t { kGlobal, kLocal, kUntypedGlobal, kUntypedLocal };

  struct Symbol {
    std::uint64_t start;
    std::uint32_t bytes;  // For a label, to its section's end.
    std::uint32_t name_at;
    std::uint16_t strings;  // Which of strings_ has its name, counted from 1; 0 for the kernel's.
    Kind kind;
  };

  // Deques grow without a second copy, and a kernel has 100,000 functions.
  using Symbols = std::deque<Symbol>;

  void add(const elf::NativeFile& file, ByteView entries);
  std::string name_of(const Symbol& symbol);
  const Symbol& choose_alias(const Symbols& symbols, std::uint64_t start);
  void drop_inner_labels();
  void settle();

  Symbols functions_;
  Symbols labels_;
  std::vector<dwarf::Section> strings_;
  std::deque<char> kernel_names_;
  std::optional<Label> last_found_;
  bool is_settled_ = true;
};

// As people write it: demangled, and without parameters or what a compiler adds for its copies.
std::string readable_name(std::string_view symbol);

}  // namespace skep::profiler
