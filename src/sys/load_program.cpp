// BPF_PROG_LOAD. A linked program names maps and modules by index, so a copy of its code gets their
// descriptors, and func info and line info are added if the kernel took the object's BTF.
//
// The first attempt asks only for the verifier's statistics, since a trace of each instruction is
// slow. A refused program is submitted again with the trace, whose last instruction is the one at
// fault, and which we map to its source line. Where the kernel is simply too old for the program's
// type, a helper or an instruction, the message says so.

#include "sys/load_program.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/mapping.h"
#include "link/instruction_features.h"
#include "linux/helpers.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"
#include "sys/instruction_arrays.h"
#include "sys/modules.h"
#include "sys/verifier_log.h"

namespace skep::sys {
namespace {

constexpr std::uint32_t kLogInstructions = 1;
constexpr std::uint32_t kLogStatistics = 4;
constexpr std::size_t kStatisticsBytes = 64 << 10;
constexpr std::size_t kFirstLogBytes = 16 << 20;
constexpr std::size_t kMostLogBytes = (1U << 30) - 1;

// A request, and all that it points to.
class Submission : Pinned {
 public:
  Submission(const Program& program, std::span<Map* const> maps, TracedFunction traced,
             BtfUploads& uploads)
      : kernel_(uploads.kernel()),
        code_(program.code),
        context_type_(program.kind.type == ProgramType::kExt && traced.program != nullptr
                          ? traced.program->program().kind.type
                          : program.kind.type) {
    descriptors_.push_back(0);
    for (const std::string& name : program.modules) {
      descriptors_.push_back(modules_.emplace_back(open_module_types(kernel_, name)).get());
    }
    bind_descriptors(maps);
    for (const InstructionArray& table : program.jump_tables) {
      jump_tables_.push_back(
          with_context("its jump table", [&] { return create_instruction_array(table, uploads); }));
      for (const std::uint32_t slot : table.loads) code_[slot].imm = jump_tables_.back().get();
    }
    request_ = {.prog_type = static_cast<std::uint32_t>(program.kind.type),
                .insn_cnt = static_cast<std::uint32_t>(code_.size()),
                .insns = address_of(code_.data()),
                .license = address_of(program.license.c_str()),
                .prog_flags = program.kind.flags,
                .prog_name = make_name(program.name),
                .expected_attach_type = static_cast<std::uint32_t>(program.kind.attach_type)};
    if (calls_module_) request_.fd_array = address_of(descriptors_.data());
    if (const BtfUploads::Upload& types = uploads.find(program.btf); types.fd)
      describe_source(program, types);
    if (traced.program != nullptr) {
      request_.attach_prog_fd = traced.program->handle();
      const Program& target = traced.program->program();
      request_.attach_btf_id =
          index_of(uploads.find(target.btf)
                       .context_arguments.choose(
                           target.functions[traced.function].declaration.value_or(TypeId::kVoid),
                           target.kind.type));
    } else if (program.traced) {
      request_.attach_btf_obj_fd = descriptors_[program.traced->module];
      if (program.kind.hook != Hook::kTracingMulti)
        request_.attach_btf_id = index_of(program.traced->id);
    }
  }

  // These return a descriptor, or a negative error number.
  int submit_once(std::uint32_t log_level, MutableByteView log) const {
    uapi::prog_load_attr request = request_;
    request.log_level = log_level;
    request.log_size = log.size();
    request.log_buf = address_of(log.data());
    return kernel_.call(uapi::BPF_PROG_LOAD, request);
  }

  // Mapping a large log costs as much as loading a small program, and these few lines need none.
  int submit_for_statistics(VerifierLog& log) const {
    const auto text = std::make_unique_for_overwrite<std::array<std::uint8_t, kStatisticsBytes>>();
    text->front() = 0;
    const int status = submit_once(kLogStatistics, *text);
    if (status == -ENOSPC || status == -EAGAIN) return submit(kLogStatistics, log);
    log = read_verifier_log(as_c_string(*text));
    return status;
  }

  int submit(std::uint32_t log_level, VerifierLog& log) const {
    // The verifier gives up with EAGAIN whenever a signal is pending.
    int tries_left = 8;
    for (std::size_t bytes = kFirstLogBytes;;) {
      const Mapping text = Mapping::zeroed(bytes);
      const int status = submit_once(log_level, {text.data(), bytes});
      if (status == -EAGAIN && --tries_left > 0) continue;
      // A newer kernel keeps the end of a log that overflows, and an older one only the start.
      log = read_verifier_log(log_tail(as_c_string({text.data(), bytes})));
      if (status != -ENOSPC || log.processed_instructions || bytes == kMostLogBytes) return status;
      bytes = std::min(bytes * 8, kMostLogBytes);
    }
  }

 private:
  static std::string_view log_tail(std::string_view text) {
    constexpr std::size_t kTailBytes = 1 << 20;
    return text.substr(text.size() - std::min(text.size(), kTailBytes));
  }

  void bind_descriptors(std::span<Map* const> maps) {
    for (std::size_t slot = 0; slot + code_[slot].slots() < code_.size();
         slot += code_[slot].slots()) {
      Instruction& instruction = code_[slot];
      if (instruction.is_call(CallKind::kKfunc) && instruction.offset != 0) calls_module_ = true;
      if (!instruction.is_wide()) continue;
      const WideKind kind = instruction.wide_kind();
      if (kind == WideKind::kMapByIndex || kind == WideKind::kMapValueByIndex) {
        if (static_cast<std::uint32_t>(instruction.imm) >= maps.size())
          refuse("instruction {}: there is no such map", slot);
        instruction.src = static_cast<std::uint8_t>(
            kind == WideKind::kMapByIndex ? WideKind::kMapByFd : WideKind::kMapValueByFd);
        instruction.imm = static_cast<std::int32_t>(maps[instruction.imm]->handle());
      } else if (kind == WideKind::kKsym) {
        const auto module = static_cast<std::uint32_t>(code_[slot + 1].imm);
        code_[slot + 1].imm = module < descriptors_.size() ? descriptors_[module] : -1;
      } else if (kind != WideKind::kNumber && kind != WideKind::kSubprogram) {
        refuse("instruction {}: an object cannot name a map by its descriptor", slot);
      }
    }
  }

  // The kernel wants a record for every function, or none at all.
  void describe_source(const Program& program, const BtfUploads::Upload& types) {
    bool all_have_lines = true;
    for (const Subprogram& function : program.functions) {
      if (!function.declaration) return;
      functions_.push_back({function.first_slot,
                            types.context_arguments.choose(*function.declaration, context_type_)});
      all_have_lines =
          all_have_lines && std::ranges::binary_search(program.lines, function.first_slot, {},
                                                       &btf::LineInfo::position);
    }
    request_.prog_btf_fd = types.fd.get();
    request_.func_info_rec_size = sizeof(btf::FuncInfo);
    request_.func_info = address_of(functions_.data());
    request_.func_info_cnt = functions_.size();
    if (!all_have_lines) return;
    request_.line_info_rec_size = sizeof(btf::LineInfo);
    request_.line_info = address_of(program.lines.data());
    request_.line_info_cnt = program.lines.size();
  }

  BpfKernel& kernel_;
  Code code_;
  ProgramType context_type_;  // An extension has the context of the program that it extends.
  std::vector<Descriptor> modules_;
  std::vector<Descriptor> jump_tables_;
  std::vector<int> descriptors_;  // By KernelType::module.
  bool calls_module_ = false;
  std::vector<btf::FuncInfo> functions_;
  uapi::prog_load_attr request_{};
};

std::optional<std::string> explain_missing_feature(Instruction instruction) {
  if (!instruction.is_call(CallKind::kHelper)) return std::nullopt;
  const auto helper = static_cast<HelperId>(instruction.imm);
  return explain_age(name_of(helper), helper);
}

// Some refusals come before the verifier has looked at any one instruction.
std::optional<std::size_t> find_newer_instruction(const Program& program) {
  for (std::size_t slot = 0; slot < program.code.size(); slot += program.code[slot].slots()) {
    const std::optional<Feature> needed = feature_needed_by(program.code[slot]);
    if (needed && !running_kernel().has(*needed)) return slot;
  }
  return std::nullopt;
}

KernelVerdict judge_refusal(const Program& program, int error, const VerifierLog& log) {
  const auto unloadable = [&](Message message) {
    return KernelVerdict{KernelVerdict::Answer::kUnloadable, error, std::move(message), log};
  };
  const auto rejected = [&](Message message) {
    return KernelVerdict{KernelVerdict::Answer::kReject, error, std::move(message), log};
  };
  const ProgramTypeInfo& type = info(program.kind.type);
  if (auto age = explain_age(fmt::format("the program type {}", type.name), program.kind.type))
    return unloadable(*age);
  if (auto lack = error == EINVAL ? explain_missing_kind(program.kind) : std::nullopt)
    return unloadable(*lack);
  if (log.complaint.empty()) {
    if (error == EINVAL && program.kind.type == ProgramType::kLircMode2)
      return unloadable("this kernel was built without CONFIG_BPF_LIRC_MODE2");
    return unloadable(error == EPERM ? explain_denial(program.kind.type)
                                     : "the kernel will not load it: " + describe_errno(error));
  }
  const std::string complaint = "the kernel's verifier rejects it: " + log.complaint;
  const auto rejected_at = [&](std::size_t slot, const std::optional<std::string>& age) {
    return rejected(
        program.annotate(slot, age ? fmt::format("{} ({})", complaint, *age) : complaint));
  };
  if (const std::optional<std::size_t> slot = find_newer_instruction(program))
    return rejected_at(*slot,
                       explain_age("this instruction", *feature_needed_by(program.code[*slot])));
  if (!log.slot || *log.slot >= program.code.size()) return rejected(complaint);
  if (const auto found = program.unresolved.find(*log.slot); found != program.unresolved.end())
    return unloadable(program.annotate(*log.slot, found->second));
  return rejected_at(*log.slot, explain_missing_feature(program.code[*log.slot]));
}

}  // namespace

LoadAttempt attempt_load(const Program& program, std::span<Map* const> maps, BtfUploads& uploads,
                         LogRequest request) {
  const Submission submission(program, maps, {}, uploads);
  const Mapping text = Mapping::zeroed(request.bytes);
  const int status = submission.submit_once(request.level, {text.data(), text.size()});
  const Descriptor if_accepted(uploads.kernel(), status);
  return {std::max(-status, 0), std::string(as_c_string({text.data(), request.bytes}))};
}

LoadResult load_program(const Program& program, std::span<Map* const> maps, TracedFunction traced,
                        BtfUploads& uploads) {
  const BtfUploads::Upload& types = uploads.find(program.btf);
  const Submission submission(program, maps, traced, uploads);
  VerifierLog log;
  const int status = submission.submit_for_statistics(log);
  if (status >= 0) return {Descriptor(uploads.kernel(), status), {.log = std::move(log)}};
  // These can follow a verdict, or cut it short, and the log's last line is then no complaint.
  check_descriptors(status);
  if (status == -EAGAIN) fail("signals kept interrupting the kernel's verifier");
  if (status == -ENOMEM) fail("the kernel ran out of memory while loading it");

  // Only a trace tells which instruction it was, and tracing is slow.
  VerifierLog trace;
  const Descriptor if_accepted(uploads.kernel(), submission.submit(kLogInstructions, trace));
  if (trace.processed_instructions && !trace.complaint.empty()) log = trace;
  KernelVerdict verdict = judge_refusal(program, -status, log);
  if (!types.complaint.empty() && status != -EPERM)
    verdict.message += "\n  the kernel also rejected the BTF: " + types.complaint;
  return {Descriptor(), std::move(verdict)};
}

}  // namespace skep::sys
