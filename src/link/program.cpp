#include "link/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "isa/print.h"

namespace skep {

const Ksym* Program::ksym_at(std::size_t slot) const {
  const Instruction use = code[slot];
  const bool is_load =
      use.is_wide() && use.wide_kind() == WideKind::kKsym && slot + 1 < code.size();
  if (!is_load && !use.is_call(CallKind::kKfunc)) return nullptr;
  const auto found = std::ranges::find_if(ksyms, [&](const Ksym& each) {
    return std::cmp_equal(index_of(each.id.id), use.imm) &&
           std::cmp_equal(each.id.module, is_load ? code[slot + 1].imm : use.offset);
  });
  return found == ksyms.end() ? nullptr : &*found;
}

std::size_t Program::function_at(std::size_t slot) const {
  return std::ranges::upper_bound(functions, slot, {}, &Subprogram::first_slot) -
         functions.begin() - 1;
}

std::optional<SourceLine> Program::source_of(std::size_t slot) const {
  const auto first = std::ranges::lower_bound(lines, functions[function_at(slot)].first_slot, {},
                                              &btf::LineInfo::position);
  return find_source_line(btf.get(), {first, lines.end()}, slot);
}

Message Program::annotate(std::size_t slot, const Message& message) const {
  const std::optional<SourceLine> source = source_of(slot);
  Message text = source ? source->place() + ": " + message : message;
  if (source && !source->text.empty()) {
    text += fmt::format("\n{:>6} | {}", source->line, source->text);
  }
  const Subprogram& function = functions[function_at(slot)];
  return text + fmt::format("\n  in {}, instruction {}: {}", function.name,
                            slot - function.first_slot, print_instruction(code, slot));
}

Program make_program(std::string name, ProgramType type, Code code) {
  if (code.empty()) fail("the program has no instructions");
  std::set<std::uint32_t> starts{0};
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    if (!code[slot].names_function()) continue;
    const std::int64_t target = code[slot].target(slot);
    if (target < 0 || target >= std::ssize(code)) fail("instruction {} calls past the end", slot);
    starts.insert(target);
  }
  Program program{.name = std::move(name), .kind = {.type = type}, .license = "Dual MIT/GPL"};
  for (auto start = starts.begin(); start != starts.end(); ++start) {
    const std::uint32_t end = std::next(start) == starts.end() ? code.size() : *std::next(start);
    program.functions.push_back({.name = *start == 0 ? program.name : fmt::format("sub_{}", *start),
                                 .first_slot = *start,
                                 .slot_count = end - *start});
  }
  program.code = std::move(code);
  return program;
}

}  // namespace skep
