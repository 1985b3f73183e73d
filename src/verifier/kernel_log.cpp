#include "verifier/kernel_log.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "isa/print.h"
#include "verifier/describe.h"

namespace skep::verifier {
namespace {

// libbpf finds the relocation that it could not make by the text of the call that stands for it.
std::string spell_as_kernel(const Code& code, std::uint32_t slot) {
  const Instruction instruction = code[slot];
  if (instruction.is_call(CallKind::kSubprogram))
    return fmt::format("call pc{:+}", instruction.imm);
  if (instruction.is_call(CallKind::kHelper)) {
    const auto helper = static_cast<HelperId>(instruction.imm);
    return fmt::format("call {}#{}", find_proto(helper) == nullptr ? "unknown" : name_of(helper),
                       instruction.imm);
  }
  if (instruction.is_wide() && instruction.src == 0 && slot + 1 < code.size())
    return fmt::format("r{} = {:#x}", +instruction.dst, wide_immediate(code, slot));
  return print_instruction(code, slot);
}

// A loader's own remark has a text, but no line.
std::optional<SourceLine> find_logged_source(const Program& program, std::uint32_t slot) {
  const auto record = std::ranges::lower_bound(program.lines, slot, {}, &btf::LineInfo::position);
  if (record == program.lines.end() || record->position != slot || record->line() != 0 ||
      program.btf->string(record->text).empty())
    return program.source_of(slot);
  return SourceLine{.file = std::string(program.btf->string(record->file)),
                    .text = std::string(program.btf->string(record->text))};
}

std::string list_steps(const Program& program, const Verdict& verdict) {
  std::string text;
  std::string last_line;
  for (const std::uint32_t slot : verdict.steps) {
    if (const std::optional<SourceLine> source = find_logged_source(program, slot)) {
      const std::string line = log_source_line(*source);
      if (line != std::exchange(last_line, line)) text += line + "\n";
    }
    text += fmt::format("{}: ({:02x}) {}\n", slot, program.code[slot].opcode,
                        spell_as_kernel(program.code, slot));
  }
  return text;
}

}  // namespace

int error_number_of(const Verdict& verdict) {
  if (verdict.diagnostic.error != 0) return verdict.diagnostic.error;
  return verdict.statistics.processed == 0 ? EINVAL : EACCES;
}

std::string format_kernel_log(const Program& program, const Verdict& verdict, std::uint32_t level,
                              std::chrono::microseconds spent) {
  std::string text;
  if (verdict.answer != Answer::kAccept) {
    if ((level & (log_level::kRejectedPath | log_level::kEveryPath)) == log_level::kRejectedPath)
      text = list_steps(program, verdict);
    text +=
        (verdict.diagnostic.text.empty() ? verdict.cause.text() : verdict.diagnostic.text) + "\n";
  }
  if ((level & log_level::kStatistics) != 0) {
    text += fmt::format("verification time {} usec\nstack depth ", spent.count());
    for (std::size_t i = 0; i < verdict.stack_depths.size(); ++i)
      text += fmt::format("{}{}", i == 0 ? "" : "+", verdict.stack_depths[i]);
    text += "\n";
  }
  return text + describe(verdict.statistics) + "\n";
}

}  // namespace skep::verifier
