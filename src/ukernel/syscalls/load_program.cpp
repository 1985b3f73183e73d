// BPF_PROG_LOAD. It undoes what a loader does to a linked Program: descriptors become indices into
// the program's maps again, func info and line info become its functions and lines, and the ids of
// kfuncs and of what it traces become names, by the target kernel's BTF. Then our verifier judges
// it as the chosen kernel would, and it is loaded as any other.

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/text.h"
#include "link/indirect_jumps.h"
#include "link/relocate.h"
#include "link/relocate_core.h"
#include "linux/features.h"
#include "linux/syscall_history.h"
#include "ukernel/maps/code_maps.h"
#include "ukernel/objects.h"
#include "ukernel/syscalls/command.h"
#include "verifier/kernel_log.h"
#include "verifier/memory/special_fields.h"
#include "verifier/rejection.h"
#include "verifier/verify.h"

namespace skep::ukernel {
namespace {

using verifier::invalid;
using verifier::reject;

constexpr std::string_view kNoSuchKfunc = "the kernel has no such kfunc";

class ProgramLoad {
 public:
  explicit ProgramLoad(const Command& command)
      : command_(command),
        given_(command.attributes_through(&uapi::prog_load_attr::fd_array_cnt)),
        log_{given_.log_buf, given_.log_size, given_.log_level},
        target_(command.target()) {}

  int answer() {
    log_.check(command_.kernel());
    require((given_.prog_flags & ~known_program_flags(command_.kernel())) == 0, EINVAL);
    require(given_.insn_cnt != 0 && given_.insn_cnt <= verifier::kBudget, E2BIG);
    find_traced_program();
    try {
      read_program();
      hold_listed_maps();
      read_functions();
      read_lines();
      relocate();
      bind_instructions();
      name_traced();
      return finish(load());
    } catch (const Error& error) {
      return finish(refuse({.cause = error.what(), .diagnostic = {.error = EINVAL}}));
    } catch (const verifier::Rejection& rejection) {
      return finish(refuse({.cause = rejection.cause, .diagnostic = rejection.diagnostic}));
    }
  }

 private:
  ProgramType type() const { return static_cast<ProgramType>(given_.prog_type); }

  void find_traced_program() {
    const bool may_trace_program = type() == ProgramType::kTracing || type() == ProgramType::kExt;
    require(given_.attach_btf_id == 0 || may_trace_program || type() == ProgramType::kLsm ||
                type() == ProgramType::kStructOps,
            EINVAL);
    if (given_.attach_prog_fd == 0) return;
    require(may_trace_program && command_.process().find(given_.attach_prog_fd), EINVAL);
    traced_ = command_.object<UserProgram>(given_.attach_prog_fd);
  }

  void read_program() {
    constexpr std::size_t kLongestLicense = 127;
    Code code = decode_instructions(command_.read(given_.insns, given_.insn_cnt * kSlotBytes));
    std::string license = command_.read_string(given_.license, kLongestLicense);
    require(type() != ProgramType::kUnspec && type() <= ProgramType::kNetfilter, EINVAL);
    require(command_.kernel().has(type()), EINVAL);
    for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
      if (code[slot].names_function() &&
          static_cast<std::size_t>(code[slot].target(slot)) >= code.size())
        reject(invalid("call to invalid destination"), "instruction {} calls past the end", slot);
    }
    require(given_.prog_ifindex == 0, EINVAL);
    program_ = make_program(checked_name(given_.prog_name), type(), std::move(code));
    program_.license = std::move(license);
    program_.kind.attach_type = static_cast<AttachType>(given_.expected_attach_type);
    program_.kind.flags = given_.prog_flags;
    if (given_.func_info_cnt != 0 || given_.line_info_cnt != 0) {
      types_ = command_.object<const btf::Btf>(given_.prog_btf_fd);
      program_.btf = std::get_deleter<BtfRecord>(types_)->types;
    }
  }

  // Returns its index among the program's.
  std::uint32_t use_map(std::shared_ptr<UserMap> map) {
    constexpr std::size_t kMostMaps = 64;
    const auto index = static_cast<std::uint32_t>(std::ranges::find(maps_, map) - maps_.begin());
    if (index == maps_.size()) {
      require(index < kMostMaps, E2BIG);
      maps_.push_back(std::move(map));
      program_.maps.push_back(index);
    }
    return index;
  }

  std::uint32_t listed_descriptor(std::uint32_t index) const {
    std::uint32_t fd = 0;
    command_.read_into(given_.fd_array + (index * sizeof fd), mutable_bytes_of(fd));
    return fd;
  }

  void hold_listed_maps() {
    for (std::uint32_t index = 0; index < given_.fd_array_cnt; ++index) {
      const OpenFile file = command_.file(listed_descriptor(index));
      if (!std::holds_alternative<std::shared_ptr<const btf::Btf>>(file.object))
        use_map(Command::object_in<UserMap>(file));
    }
  }

  template <Plain Record>
  std::vector<Record> read_records(std::uint64_t address, std::uint32_t count,
                                   std::uint32_t record_bytes) const {
    constexpr std::uint32_t kLargest = 252;
    std::vector<Record> records;
    if (count == 0) return records;
    require(record_bytes >= sizeof(Record) && record_bytes <= kLargest && record_bytes % 4 == 0,
            EINVAL);
    require(count <= verifier::kBudget && program_.btf != nullptr, EINVAL);
    for (std::uint64_t i = 0; i < count; ++i)
      records.push_back(command_.read_growing<Record>(address + (i * record_bytes), record_bytes));
    return records;
  }

  // No call leads to the exception callback, so only a tag on the entry point shows that it is one.
  void add_exception_callback(std::span<const btf::FuncInfo> records) {
    constexpr std::string_view kTag = "exception_callback:";
    for (const std::string_view tag : verifier::find_tags(program_.btf->type(records[0].type))) {
      const auto named = std::ranges::find_if(records.subspan(1), [&](const btf::FuncInfo& record) {
        return tag.starts_with(kTag) &&
               program_.btf->type(record.type).name() == tag.substr(kTag.size());
      });
      if (named == records.end() || named->position >= program_.code.size()) continue;
      const std::size_t index = program_.function_at(named->position);
      Subprogram& around = program_.functions[index];
      const std::uint32_t before = named->position - around.first_slot;
      program_.exception_callback = index + (before == 0 ? 0 : 1);
      if (before == 0) continue;
      const Subprogram rest{.first_slot = named->position,
                            .slot_count = std::exchange(around.slot_count, before) - before};
      program_.functions.insert(program_.functions.begin() + static_cast<int>(index) + 1, rest);
    }
  }

  void read_functions() {
    const auto records = read_records<btf::FuncInfo>(given_.func_info, given_.func_info_cnt,
                                                     given_.func_info_rec_size);
    if (records.empty()) return;
    add_exception_callback(records);
    if (records.size() != program_.functions.size())
      fail("there are {} functions, but func info for {}", program_.functions.size(),
           records.size());
    for (std::size_t i = 0; i < records.size(); ++i) {
      Subprogram& function = program_.functions[i];
      const btf::Type declaration = program_.btf->type(records[i].type);
      if (records[i].position != function.first_slot || !declaration.is(btf::Kind::kFunction))
        fail("func info {} is not that of the function at instruction {}", i, function.first_slot);
      function.name = declaration.name();
      function.declaration = declaration.id();
    }
  }

  void read_lines() {
    program_.lines = read_records<btf::LineInfo>(given_.line_info, given_.line_info_cnt,
                                                 given_.line_info_rec_size);
    if (program_.lines.empty()) return;
    std::uint32_t least = 0;
    for (const btf::LineInfo& line : program_.lines) {
      if (line.position < least || line.position >= program_.code.size())
        fail("the line info for instruction {} is out of place", line.position);
      least = line.position + 1;
      for (const std::uint32_t offset : {line.file, line.text}) program_.btf->string(offset);
    }
    for (const Subprogram& function : program_.functions) {
      if (!std::ranges::binary_search(program_.lines, function.first_slot, {},
                                      &btf::LineInfo::position))
        fail("the start of {} has no line info", function.name);
    }
  }

  void relocate() {
    CoreRelocator core(program_,
                       [&](std::string_view name) { return target_->find_flavours(name); });
    for (btf::CoreRelocation record : read_records<btf::CoreRelocation>(
             given_.core_relos, given_.core_relo_cnt, given_.core_relo_rec_size)) {
      if (record.position % kSlotBytes != 0 || record.position / kSlotBytes >= program_.code.size())
        fail("a CO-RE relocation is for byte {}, which starts no instruction", record.position);
      record.position /= kSlotBytes;
      core.apply(record);
    }
  }

  void name_ksym(std::int32_t id, std::int32_t module) {
    if (module != 0) fail("our kernel has no modules");
    const btf::Type found = target_->types_of("").type(id);
    if (!found.is(btf::Kind::kFunction) && !found.is(btf::Kind::kVariable))
      fail("the kernel's type {} is no function or variable", id);
    program_.ksyms.push_back({.name = std::string(found.name()),
                              .id = {found.id()},
                              .is_function = found.is(btf::Kind::kFunction)});
  }

  void bind_map(Instruction& load, bool is_by_index, bool is_value) {
    require(!is_by_index || given_.fd_array != 0, EPROTO);
    const std::uint32_t fd = is_by_index ? listed_descriptor(load.imm) : load.imm;
    if (const auto file = command_.process().find(fd);
        !file || !std::holds_alternative<std::shared_ptr<UserMap>>(file->object)) {
      reject(verifier::with_error(command_.process().has(fd) ? EINVAL : EBADF,
                                  "fd {} is not pointing to valid bpf_map", static_cast<int>(fd)),
             "descriptor {} is not a map", static_cast<int>(fd));
    }
    load.imm = static_cast<std::int32_t>(use_map(command_.object<UserMap>(fd)));
    load.src =
        static_cast<std::uint8_t>(is_value ? WideKind::kMapValueByIndex : WideKind::kMapByIndex);
  }

  void bind_instructions() {
    using enum WideKind;
    Code& code = program_.code;
    for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
      Instruction& instruction = code[slot];
      if (instruction.is_call(CallKind::kKfunc) && program_.ksym_at(slot) == nullptr) {
        // A loader leaves 0 for a weak kfunc that the kernel lacks.
        if (instruction.imm == 0)
          poison(program_, slot, kNoSuchKfunc);
        else
          name_ksym(instruction.imm, instruction.offset);
      }
      if (!instruction.is_wide()) continue;
      if (slot + 1 == code.size() || code[slot + 1] != Instruction{.imm = code[slot + 1].imm})
        reject(invalid("invalid bpf_ld_imm64 insn"), "instruction {} has no valid second half",
               slot);
      const WideKind kind = instruction.wide_kind();
      if ((kind == kMapByFd || kind == kMapByIndex) && code[slot + 1].imm != 0)
        reject(invalid("unrecognized bpf_ld_imm64 insn"), "instruction {} adds an offset to a map",
               slot);
      if (kind == kKsym && program_.ksym_at(slot) == nullptr)
        name_ksym(instruction.imm, code[slot + 1].imm);
      const bool is_by_index = kind == kMapByIndex || kind == kMapValueByIndex;
      if (is_by_index || kind == kMapByFd || kind == kMapValueByFd)
        bind_map(instruction, is_by_index, kind == kMapValueByFd || kind == kMapValueByIndex);
    }
  }

  void name_traced() {
    ProgramKind& kind = program_.kind;
    const TypeId id{given_.attach_btf_id};
    if (traced_ != nullptr) {
      const std::vector<Subprogram>& functions = traced_->program().functions;
      const auto found = std::ranges::find(functions, id, &Subprogram::declaration);
      if (found == functions.end()) fail("{} has no such function", traced_->program().name);
      traced_function_ = found - functions.begin();
      kind.hook = Hook::kTrampoline;
      kind.target = found->name;
    } else if (id != TypeId::kVoid) {
      if (type() == ProgramType::kExt)
        reject(invalid("Cannot replace kernel functions"),
               "only a program's function can be replaced");
      const btf::Type traced = target_->types_of("").type(id);
      program_.traced = {id};
      kind.target = traced.name();
      if (kind.type == ProgramType::kStructOps) {
        if (!traced.is(btf::Kind::kStruct) || given_.expected_attach_type >= traced.count())
          fail("{} has no such operation", traced.name());
        kind.target += fmt::format(".{}", traced.member(given_.expected_attach_type).name);
        return;
      }
      kind.hook = Hook::kTrampoline;
      const std::string_view prefix = traced_prefix();
      const bool is_tracepoint = kind.attach_type == AttachType::kTraceRawTp;
      if (!traced.is(is_tracepoint ? btf::Kind::kTypedef : btf::Kind::kFunction))
        reject(invalid("attach_btf_id {} is not a {}", given_.attach_btf_id,
                       is_tracepoint ? "typedef" : "function"),
               "this kind of program cannot be loaded for {}", traced.name());
      if (!kind.target.starts_with(prefix))
        fail("this kind of program cannot be loaded for {}", traced.name());
      kind.target.erase(0, prefix.size());
    } else if (type() == ProgramType::kTracing || type() == ProgramType::kLsm ||
               type() == ProgramType::kExt || type() == ProgramType::kStructOps) {
      reject(type() == ProgramType::kStructOps
                 ? verifier::with_error(kNotSupported, "attach_btf_id 0 is not a supported struct")
                 : invalid("Tracing programs must provide btf_id"),
             "a program of type {} needs an attach_btf_id", info(type()).name);
    }
  }

  std::string_view traced_prefix() const {
    if (type() == ProgramType::kLsm) return "bpf_lsm_";
    if (program_.kind.attach_type == AttachType::kTraceRawTp) return "btf_trace_";
    return program_.kind.attach_type == AttachType::kTraceIter ? "bpf_iter_" : "";
  }

  // Our verifier does not know another program's functions, so there the run's checks must do.
  verifier::Verdict verify() {
    if (traced_ != nullptr) return {verifier::Answer::kUnknown, "it traces another program"};
    std::vector<MapPlan> plans;
    for (const std::shared_ptr<UserMap>& map : maps_) {
      MapPlan& plan =
          plans.emplace_back(MapPlan{.spec = map->spec(), .frozen = map->is_constant()});
      if (plan.frozen && plan.spec.type == MapType::kArray)
        plan.contents = to_bytes(map->memory().first(plan.spec.value_bytes));
    }
    verifier::Options options{.kernel = command_.kernel(), .cpus = possible_cpus()};
    if ((log_.level & verifier::log_level::kEveryPath) != 0)
      options.log = [this](std::string_view line) { log_line(line); };
    verifier::Verdict verdict = verifier::verify_program(program_, plans, *target_, options);
    if (command_.tables().on_verdict) command_.tables().on_verdict(program_, plans, verdict);
    return verdict;
  }

  // Where Linux has the address of each label's machine code, our program reads its slot.
  void use_jump_tables() {
    Labels labels;
    for (std::shared_ptr<UserMap>& map : maps_) {
      auto* table = dynamic_cast<InstructionArray*>(map.get());
      if (table == nullptr) continue;
      require(table->is_frozen() && table->spec().max_entries <= verifier::kBudget, EINVAL);
      std::vector<std::uint64_t> slots;
      for (std::uint32_t index = 0; index < table->spec().max_entries; ++index) {
        const std::uint32_t slot = slots.emplace_back(table->slot_at(index));
        require(slot < program_.code.size() && program_.code[slot].opcode != 0, EINVAL);
        labels[slot] = static_cast<std::int32_t>(slot);
      }
      require(!table->is_claimed.exchange(true), EBUSY);
      const ByteView contents = bytes_in(slots);
      map =
          create_map(command_.shared(), {.name = table->spec().name,
                                         .type = MapType::kArray,
                                         .key_bytes = 4,
                                         .value_bytes = static_cast<std::uint32_t>(contents.size()),
                                         .max_entries = 1,
                                         .flags = map_flag::kProgramReadOnly});
      map->update(bytes_of(std::uint32_t{0}), contents, update_flag::kAny);
    }
    lower_indirect_jumps(program_, labels);
  }

  // The caller gets only one end of a long log, so its middle need not be kept.
  void log_line(std::string_view line) {
    (text_ += line) += '\n';
    const std::size_t kept = log_.bytes;
    if (text_.size() <= 4 * kept) return;
    dropped_bytes_ += text_.size() - (2 * kept);
    text_.erase(kept, text_.size() - (2 * kept));
  }

  void log(const verifier::Verdict& verdict) {
    if (log_.level == 0) return;
    const auto spent = std::chrono::duration_cast<std::chrono::microseconds>(
        std::chrono::steady_clock::now() - start_);
    text_ += verifier::format_kernel_log(program_, verdict, log_.level, spent);
  }

  int refuse(verifier::Verdict verdict) {
    verdict.answer = verifier::Answer::kReject;
    if (verdict.cause.text() == kNoSuchKfunc)
      verdict.diagnostic = invalid("invalid kernel function call not eliminated in verifier pass");
    log(verdict);
    return -verifier::error_number_of(verdict);
  }

  // Each loader has its own invalid instruction for what the kernel lacks. The verifier has not
  // reached those, but our engines translate the whole program.
  void poison_leftovers() {
    const Code& code = program_.code;
    for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
      const Instruction each = code[slot];
      const auto helper = static_cast<HelperId>(each.imm);
      if ((each.is_wide() && each.dst == kFrameRegister) ||
          (each.is_call(CallKind::kHelper) && helper != kUnresolvedHelper &&
           find_proto(helper) == nullptr))
        poison(program_, slot, "the loader could not resolve this instruction");
    }
  }

  int load() {
    verifier::Verdict verdict = verify();
    const std::uint32_t processed = verdict.statistics.processed;
    if (verdict.answer == verifier::Answer::kReject ||
        (verdict.answer == verifier::Answer::kUnknown && !command_.shared().options.checked))
      return refuse(std::move(verdict));
    verdict.answer = verifier::Answer::kAccept;
    log(verdict);
    const std::vector<std::shared_ptr<UserMap>> given = maps_;
    poison_leftovers();
    use_jump_tables();
    std::vector<Map*> maps(maps_.size());
    std::ranges::transform(maps_, maps.begin(), &std::shared_ptr<UserMap>::get);
    Shared& shared = command_.shared();
    loaded_ =
        hold_for_user(shared, load_program(shared, std::move(program_), maps,
                                           {traced_.get(), traced_function_}, {types_, processed}));
    for (const std::shared_ptr<UserMap>& map : given) {
      if (map->spec().type == MapType::kInsnArray) loaded_->bind(map->shared_from_this());
    }
    return 0;
  }

  int finish(int status) const {
    if (command_.kernel().has(Feature::kRotatingLog))
      command_.reply(&uapi::prog_load_attr::log_true_size,
                     log_.level == 0 ? 0 : dropped_bytes_ + text_.size() + 1);
    if (!log_.write(command_, text_)) return -ENOSPC;
    return status == 0 ? command_.open({loaded_}) : status;
  }

  const Command& command_;
  uapi::prog_load_attr given_;
  LogBuffer log_;
  std::unique_ptr<Target> target_;
  Program program_;
  std::shared_ptr<const btf::Btf> types_;
  std::vector<std::shared_ptr<UserMap>> maps_;
  std::shared_ptr<UserProgram> traced_;
  std::size_t traced_function_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::size_t dropped_bytes_ = 0;
  std::string text_;  // For the log.
  std::shared_ptr<UserProgram> loaded_;
};

}  // namespace

int commands::prog_load(const Command& command) { return ProgramLoad(command).answer(); }

int commands::prog_bind_map(const Command& command) {
  const auto given = command.attributes<uapi::prog_bind_map_attr>();
  require(given.flags == 0, EINVAL);
  const std::shared_ptr<UserProgram> program = command.object<UserProgram>(given.prog_fd);
  // A program is not one of a map's users.
  program->bind(command.object<UserMap>(given.map_fd)->shared_from_this());
  return 0;
}

}  // namespace skep::ukernel
