#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/message.h"
#include "btf/ext.h"
#include "isa/instruction.h"
#include "linux/helpers.h"
#include "linux/sections.h"
#include "object/source_line.h"

namespace skep {

inline constexpr HelperId kUnresolvedHelper{0xbad2310};

// Our own engines' way for a stub to say that a number is an address in the kernel's memory.
inline constexpr HelperId kKernelPointerHelper{0x7a3b0001};

// A function's place in a linked program. As in Linux, the entry point counts as the first.
struct Subprogram {
  std::string name;
  std::uint32_t first_slot = 0;
  std::uint32_t slot_count = 0;
  std::optional<TypeId> declaration;
};

// A type, function or variable in the kernel's BTF.
struct KernelType {
  TypeId id{};
  std::uint32_t module = 0;  // 0 for the kernel itself, or one more than an index into `modules`.
};

// A kfunc or a variable of the kernel's that a program names.
struct Ksym {
  std::string name;
  KernelType id;  // As its instructions give it. On our own engines it is only a serial number.
  std::optional<TypeId> type;  // In the program's own BTF.
  bool is_function = false;
  bool is_weak = false;
  bool is_missing = false;  // The target kernel lacks it. That is known only of a weak one.
};

// A jump table as Linux takes it: a map of slots, which belongs to one program.
struct InstructionArray {
  std::vector<std::uint32_t> loads;  // The slots that load its address.
  std::vector<std::uint32_t> targets;
};

// An entry point and every subprogram that it reaches, in one run of instructions.
struct Program {
  std::string name;
  ProgramKind kind;
  std::string license;

  // Maps and globals are loaded by index (WideKind::kMapByIndex, kMapValueByIndex) into `maps`.
  Code code;
  std::vector<Subprogram> functions;  // In order, the entry point first.
  std::vector<std::uint32_t> maps;    // Indices into what plan_maps() returns.

  std::shared_ptr<const btf::Btf> btf;
  std::vector<btf::LineInfo> lines;

  // The kernel modules that it names: a kfunc's call by its offset, and a ksym's load by its
  // second immediate.
  std::vector<std::string> modules;
  std::vector<Ksym> ksyms;
  std::optional<KernelType> traced;  // What an fentry, LSM or similar program is loaded for.

  // By slot: what the target kernel lacks. Each stands as a call of kUnresolvedHelper, which is a
  // fault only if it is reached.
  std::map<std::size_t, Message> unresolved;

  std::optional<std::size_t> exception_callback;  // The function that bpf_throw leads to.

  std::vector<InstructionArray> jump_tables;  // None on our own engines, which search instead.

  // By slot as it was linked, and one more: where that is now. Empty if nothing was spliced in.
  std::vector<std::uint32_t> spliced_slots;

  // Null unless the instruction calls a kfunc, or loads a ksym's address.
  const Ksym* ksym_at(std::size_t slot) const;
  std::size_t function_at(std::size_t slot) const;
  CodeView code_of(const Subprogram& function) const {
    return CodeView(code).subspan(function.first_slot, function.slot_count);
  }
  std::optional<SourceLine> source_of(std::size_t slot) const;

  // A message about one instruction, laid out as a compiler would: place, cause, source line.
  Message annotate(std::size_t slot, const Message& message) const;
};

// A program from bare instructions. Its functions start wherever a call leads.
Program make_program(std::string name, ProgramType type, Code code);

}  // namespace skep
