#include "profiler/unwind/inferred_rules.h"

#include <elf.h>

#include <algorithm>
#include <ranges>

#include "profiler/arch/frame_rules.h"

namespace skep::profiler {
namespace {

std::vector<AddressRange> find_code(const elf::NativeFile& file) {
  std::vector<AddressRange> code;
  for (const elf::NativeSection& section : file.sections()) {
    if ((section.flags & SHF_EXECINSTR) != 0)
      code.push_back({section.address, section.address + section.bytes});
  }
  for (const elf::Segment& segment : file.segments()) {
    if (file.sections().empty() && segment.type == PT_LOAD && (segment.flags & PF_X) != 0)
      code.push_back({segment.address, segment.address + segment.file_bytes});
  }
  return code;
}

std::vector<AddressRange> find_gaps(const elf::NativeFile& file, const Rows& rows) {
  constexpr std::uint64_t kLongestPadding = 15;
  std::uint64_t bytes_left = 4 << 20;
  std::vector<AddressRange> gaps;
  for (const AddressRange code : find_code(file)) {
    const std::vector<std::uint64_t>& all = rows.rows();
    for (auto row = std::ranges::upper_bound(all, code.start, {}, key_of) - 1;
         row != all.end() && key_of(*row) < code.end; ++row) {
      if (value_of(*row) != 0) continue;
      const AddressRange gap{std::max(code.start, key_of(*row)),
                             row + 1 == all.end() ? code.end : std::min(code.end, key_of(row[1]))};
      if (gap.end - gap.start <= kLongestPadding || gap.end - gap.start > bytes_left) continue;
      bytes_left -= gap.end - gap.start;
      gaps.push_back(gap);
    }
  }
  return gaps;
}

}  // namespace

void add_inferred_rules(const elf::NativeFile& file, Rows& rows) {
  constexpr int kMostSignalReturns = 8;
  Rows inferred;
  std::vector<AddressRange> signal_returns;
  for (const AddressRange gap : find_gaps(file, rows)) {
    const Bytes code = file.read_at(gap.start, gap.end - gap.start);
    std::ranges::copy(infer_rules(gap.start, code, rows, inferred),
                      std::back_inserter(signal_returns));
  }
  for (const std::uint64_t row : inferred.rows() | std::views::drop(1))  // The first says nothing.
    rows.add(key_of(row), inferred.rules().all()[value_of(row)]);
  if (inferred.rows().size() > 1) rows.settle();
  // It is returned to without a call, and so is looked for one byte early.
  for (const AddressRange code : signal_returns | std::views::take(kMostSignalReturns))
    rows.replace({code.start - 1, code.end}, {.kind = bpf::RULE_SIGNAL});
}

}  // namespace skep::profiler
