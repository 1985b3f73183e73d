#include "ukernel/hooks/context.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ukernel/hooks/registers.h"
#include "ukernel/hooks/signature.h"
#include "ukernel/world/scene.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/values.h"

namespace skep::ukernel {
namespace {

using Words = std::vector<std::uint64_t>;

// Far more than any hook has, since a program may declare a longer record than it gets.
constexpr std::size_t kRecordWords = 512;
constexpr std::size_t kMostHookArguments = 12;

// The task's own registers, as a system call finds or leaves them.
std::uint64_t save_syscall_registers(World& world, const HookInput& input) {
  const Registers& layout = registers_of(world);
  auto& tasks = world.part<Tasks>();
  const std::uint64_t address = tasks.registers_of(tasks.current()).address();
  const std::size_t count = split(layout.names, ' ').size();
  auto* words =
      pointer_to<std::uint64_t>(address_of(world.objects.bytes_at(address, count * 8).data()));
  if (&layout == &kArm64Registers) words[layout.syscall_number - 1] = input.syscall->arguments[0];
  if (&layout == &kX86Registers) words[layout.result] = std::int64_t{-ENOSYS};
  for (std::size_t i = 0; i < layout.syscall_arguments.size(); ++i)
    words[layout.syscall_arguments.at(i)] = input.syscall->arguments.at(i);
  words[layout.syscall_number] = input.syscall->number;
  if (input.side == SyscallSide::kExit) words[layout.result] = input.syscall->result;
  return address;
}

std::uint64_t make_argument(World& world, HookArgument& argument, std::optional<btf::Type> type,
                            bool is_users = false) {
  if (argument.word) return *argument.word;
  const std::uint64_t word = make_word(world, argument.value, type, is_users);
  const bool is_pointer = type && type->resolved().is(btf::Kind::kPointer);
  if (is_pointer) argument.pointee = type->resolved().target();
  if (const Json* stated = argument.value.find("@type"))
    argument.pointee = world.objects.find_type(stated->text);
  if (is_pointer || !type) argument.word = word;
  return word;
}

class ArgumentList {
 public:
  ArgumentList(World& world, const ProgramKind& kind, const HookInput& input)
      : world_(world), kind_(kind), signature_(find_signature(world, kind)), words_(kRecordWords) {
    std::size_t word = 0;
    for (const Signature::Parameter& parameter : signature_.parameters) {
      if (word < kMostHookArguments) words_[word] = make_default(parameter.type.resolved());
      word += parameter.words();
    }
    if (!input.side) return;
    words_[0] = save_syscall_registers(world, input);
    result_ =
        input.side == SyscallSide::kExit ? std::optional(input.syscall->result) : std::nullopt;
    if (kind.hook == Hook::kRawTracepoint || kind.attach_type == AttachType::kTraceRawTp)
      words_[1] = std::exchange(result_, std::nullopt).value_or(input.syscall->number);
    least_words_ = 1;
  }

  bool has_parameter(std::string_view name) const {
    return std::ranges::count(signature_.parameters, name, &Signature::Parameter::name) != 0;
  }

  void set(HookArgument& argument) {
    const Json& value = argument.value;
    const std::vector<Signature::Parameter>& parameters = signature_.parameters;
    const auto named = std::ranges::find(parameters, value.name, &Signature::Parameter::name);
    if (named == parameters.end() && value.name == "ret") {
      result_ = make_argument(world_, argument, signature_.result, is_in_user_space(kind_));
      return;
    }
    const std::size_t index = named != parameters.end()
                                  ? named - parameters.begin()
                                  : parse_unsigned(value.name).value_or(0) - 1;
    if (index >= (signature_.is_known ? parameters.size() : kMostHookArguments)) {
      if (argument.is_optional) return;
      report_unknown();
    }
    least_words_ = std::max(least_words_, index + 1);
    if (!signature_.is_known) {
      words_[index] = make_argument(world_, argument, std::nullopt, is_in_user_space(kind_));
      return;
    }
    std::size_t word = 0;
    for (std::size_t i = 0; i < index; ++i) word += parameters[i].words();
    if (word + parameters[index].words() > kMostHookArguments) fail("no hook passes that many");
    if (parameters[index].words() <= 1) {
      words_[word] = make_argument(world_, argument, parameters[index].type);
      return;
    }
    const KernelObject copy = world_.objects.make(parameters[index].type);
    fill(world_, copy, value);
    std::memcpy(&words_[word], copy.bytes().data(), copy.bytes().size());
  }

  // A trampoline puts the result after the arguments.
  Words as_array() {
    const std::size_t count = signature_.is_known ? signature_.words() : least_words_;
    if (result_) words_.at(std::min(count, kMostHookArguments)) = *result_;
    return words_;
  }

  Words as_registers() {
    const Registers& layout = registers_of(world_);
    Words registers(kRecordWords);
    for (std::size_t i = 0; i < layout.argument_count; ++i)
      registers[layout.arguments.at(i)] = words_[i];
    if (result_) registers[layout.result] = *result_;
    if (signature_.function.empty() && least_words_ <= layout.argument_count) return registers;
    // The rest lie on the stack: on x86-64, after the return address.
    Words stack(layout.trap_bytes);
    stack.insert(stack.end(), &words_[layout.argument_count], &words_[kMostHookArguments]);
    registers[layout.stack] = is_in_user_space(kind_)
                                  ? world_.part<UserMemory>().add(bytes_in(stack))
                                  : world_.objects.make_copy(bytes_in(stack));
    if (!signature_.function.empty())
      registers[layout.ip] = world_.symbols.function(signature_.function) + layout.trap_bytes;
    return registers;
  }

 private:
  std::uint64_t make_default(btf::Type type) {
    if (!type.is(btf::Kind::kPointer) || type.target().resolved().is(btf::Kind::kPrototype))
      return 0;
    const KernelObject made = world_.objects.make(type.target());
    if (type.target().resolved().name() == "bpf_iter_meta") made["seq"].target(true);
    return made.address();
  }

  [[noreturn]] void report_unknown() const {
    if (!signature_.is_known) {
      fail(
          "the kernel's types do not show what {} is passed, so give a number from 1 to {}, or ret",
          kind_.target.empty() ? "this program" : kind_.target, kMostHookArguments);
    }
    std::vector<std::string> names;
    names.reserve(signature_.parameters.size() + 1);
    for (const Signature::Parameter& each : signature_.parameters)
      names.push_back(each.name.empty() ? std::to_string(names.size() + 1) : each.name);
    if (signature_.result) names.emplace_back("ret");
    fail("{} has no such argument; it has: {}", kind_.target, list_some(names));
  }

  World& world_;
  const ProgramKind& kind_;
  Signature signature_;
  Words words_;
  std::size_t least_words_ = 0;
  std::optional<std::uint64_t> result_;
};

Bytes make_probe_context(World& world, const ProgramKind& kind, HookInput& input) {
  ArgumentList list(world, kind, input);
  std::vector<std::pair<std::size_t, std::uint64_t>> given;
  for (HookArgument& argument : input.arguments) {
    const std::string& name = argument.value.name;
    with_context("arg", name, [&] {
      const std::vector<std::string_view> names = split(registers_of(world).names, ' ');
      const auto named = std::ranges::find(names, name);
      if (named == names.end() || list.has_parameter(name)) return list.set(argument);
      given.emplace_back(named - names.begin(),
                         make_argument(world, argument, std::nullopt, is_in_user_space(kind)));
    });
  }
  Words registers = list.as_registers();
  for (const auto& [index, value] : given) registers[index] = value;
  return to_bytes(bytes_in(registers));
}

// A program that was not relocated knows the record best, if it declares one of its own.
std::optional<btf::Type> find_record_type(World& world, const Program& program) {
  const std::optional<btf::Type> own = find_context_type(program);
  const std::string name = own ? std::string(btf::without_flavour(own->resolved().name()))
                               : fmt::format("trace_event_raw_{}", file_name(program.kind.target));
  if (name.starts_with("trace_event_raw_") || name.starts_with("syscall_trace_")) {
    if (auto kernels = world.objects.find_in_kernel(btf::Kind::kStruct, name)) return kernels;
  }
  return own;
}

// A string of any length lies after the record, which holds its length and its offset.
void fill_record(World& world, const Program& program, HookInput& input, Bytes& context) {
  const std::optional<btf::Type> type = find_record_type(world, program);
  if (!type && std::ranges::all_of(input.arguments, &HookArgument::is_optional)) return;
  if (!type)
    fail("neither the kernel's types nor the program show the record of {}", program.kind.target);
  const KernelObject record = world.objects.make(*type);
  const MutableByteView fixed = record.bytes();
  if (fixed.size() > context.size()) context.resize(fixed.size());
  std::copy_n(context.begin(), fixed.size(), fixed.begin());
  std::size_t end = round_up(fixed.size(), 8);
  for (const HookArgument& argument : input.arguments) {
    const Json& value = argument.value;
    const KernelObject place = record.find("__data_loc_" + value.name);
    if (!place && argument.is_optional && !record.find(value.name)) continue;
    if (!place) {
      fill(world, record, {.kind = Json::Kind::kObject, .items = {value}});
      continue;
    }
    if (end + value.text.size() >= context.size()) fail("arg {}: it is too long", value.name);
    place.set(((value.text.size() + 1) << 16) | end);
    std::ranges::copy(value.text, &context[end]);
    end += value.text.size() + 1;
  }
  std::ranges::copy(fixed, context.begin());
}

Bytes make_tracepoint_context(World& world, const Program& program, HookInput& input) {
  Words words(kRecordWords);
  if (input.side) {
    save_syscall_registers(world, input);
    words[1] = input.syscall->number;
    if (input.side == SyscallSide::kEntry) std::ranges::copy(input.syscall->arguments, &words[2]);
    if (input.side == SyscallSide::kExit) words[2] = input.syscall->result;
  }
  Bytes context = to_bytes(bytes_in(words));
  if (!input.arguments.empty()) fill_record(world, program, input, context);
  return context;
}

}  // namespace

bool takes_arguments(ProgramType type) {
  using enum ProgramType;
  constexpr std::array kTracers{
      kKprobe,  kTracepoint, kPerfEvent, kRawTracepoint, kRawTracepointWritable,
      kTracing, kLsm,        kStructOps, kCgroupSysctl};
  return std::ranges::count(kTracers, type) != 0;
}

Bytes make_context(World& world, const Program& program, HookInput& input) {
  const ProgramKind& kind = program.kind;
  if (!takes_arguments(kind.type))
    fail("a program of type {} has no arguments; give its context", info(kind.type).name);
  if (kind.type == ProgramType::kCgroupSysctl) {
    const std::array<std::uint32_t, 2> writes_at{world.part<Scene>().sysctl.written ? 1U : 0U, 0};
    return to_bytes(bytes_of(writes_at));
  }
  if (kind.type == ProgramType::kTracepoint) return make_tracepoint_context(world, program, input);
  if (kind.type == ProgramType::kKprobe || kind.type == ProgramType::kPerfEvent)
    return make_probe_context(world, kind, input);
  ArgumentList list(world, kind, input);
  for (HookArgument& argument : input.arguments)
    with_context("arg", argument.value.name, [&] { list.set(argument); });
  return to_bytes(bytes_in(list.as_array()));
}

std::optional<btf::Type> find_context_type(const Program& program) {
  const std::optional<TypeId> declaration = program.functions.front().declaration;
  if (!declaration) return std::nullopt;
  const btf::Type prototype = program.btf->type(*declaration).target();
  if (prototype.count() == 0) return std::nullopt;
  const btf::Type pointer = program.btf->type(prototype.parameter(0).type).resolved();
  if (!pointer.is(btf::Kind::kPointer) || !pointer.target().resolved().is_composite())
    return std::nullopt;
  return pointer.target();
}

}  // namespace skep::ukernel
