#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "profiler/binary.h"
#include "profiler/profile.h"

namespace skep::profiler {

// The table of functions that every Go program keeps, stripped or not, as it is since Go 1.16.
class Pclntab {
 public:
  struct Function {
    std::string_view name;
    AddressRange code;
    std::uint64_t fields_at;  // Those after its entry address.
  };

  // Returns false to stop.
  using ValueVisitor = std::function<bool(AddressRange code, std::int32_t value)>;

  // Absent for any other file. The file must outlive the table.
  static std::optional<Pclntab> read(const elf::NativeFile& file);

  std::uint64_t size() const { return count_; }
  std::uint64_t held_bytes() const { return table_.capacity(); }
  Function function(std::uint64_t index) const;
  std::optional<Function> find(std::string_view name) const;

  // The pcsp table: how far the stack pointer is below where it was on entry.
  void for_each_sp_delta(const Function& function, const ValueVisitor& visit) const;

  // Innermost first; empty outside Go's code.
  std::vector<Line> lines_at(std::uint64_t address);

 private:
  enum class Layout : std::uint8_t { kGo116, kGo118, kGo120 };
  enum Field : std::uint8_t {
    kName = 0,
    kSpDeltas = 3,
    kFiles,
    kLines,
    kValueTables,
    kUnit,
    kStartLine
  };

  Pclntab(const elf::NativeFile& file, Bytes table, std::uint64_t address, Layout layout);

  std::uint64_t entry(std::uint64_t index) const;
  std::uint32_t field(const Function& function, unsigned index) const;
  std::string_view text_at(std::uint64_t offset) const;
  void for_each_value(const Function& function, std::uint32_t table,
                      const ValueVisitor& visit) const;
  std::int32_t value_at(const Function& function, std::uint32_t table, std::uint64_t address) const;
  Line line_at(const Function& function, std::uint64_t address) const;
  std::uint32_t find_start_line(const Function& function) const;
  std::uint64_t find_function_data();
  void add_inlined(const Function& function, std::uint64_t& address, std::vector<Line>& lines);

  const elf::NativeFile* file_;
  Bytes table_;
  std::uint64_t address_;
  Layout layout_;
  std::uint64_t count_ = 0;
  std::uint64_t code_start_ = 0;
  std::uint64_t names_at_ = 0;
  std::uint64_t units_at_ = 0;
  std::uint64_t files_at_ = 0;
  std::uint64_t values_at_ = 0;
  std::uint64_t functions_at_ = 0;
  std::optional<std::uint64_t> function_data_;  // An address; 0 if it was not found.
};

}  // namespace skep::profiler
