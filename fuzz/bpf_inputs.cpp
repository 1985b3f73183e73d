// Objects, their types, and their code.

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "btf/c_syntax.h"
#include "btf/decode.h"
#include "btf/encode.h"
#include "cli/inspect/report.h"
#include "elf/native_file.h"
#include "isa/assemble.h"
#include "isa/print.h"
#include "link/link_objects.h"
#include "object/read_object.h"
#include "targets.h"
#include "testing/report.h"
#include "testing/run_case.h"
#include "verifier/verify.h"
#include "vm/program_generator.h"

namespace skep::fuzz {
namespace {

constexpr std::int64_t kSteps = 20'000;

void attempt(const auto& step) {
  try {
    step();
  } catch (const Error&) {
    return;
  }
}

void run_on_packet(LoadedProgram& program) {
  const Bytes packet(80, 0x45);
  program.make_runner({})->run({.packet = packet, .repeat = 2});
}

}  // namespace

void use_object(ByteView input) {
  const Object object = parse_object(input, "fuzzed.o");
  attempt([&] { cli::inspect_as_json(object, {.disassemble = true, .types = true}); });
  attempt([&] { parse_object(link_objects({object}, {}), "linked.o"); });
  Target target({});
  const std::unique_ptr<Engine> engine =
      make_engine(EngineKind::kInterpreter, {.max_steps = kSteps});
  LoadedObject loaded(*engine, target, object, {.link = {.runs_in_kernel = false}});
  for (std::uint32_t index = 0; index < object.functions.size(); ++index) {
    if (!object.functions[index].is_program()) continue;
    attempt([&] {
      LoadedProgram& program = loaded.program(index);
      run_on_packet(program);
      verifier::verify_program(program.program(), loaded.plans(), target,
                               {.kernel = newest_kernel()});
    });
  }
}

void use_btf(ByteView input) {
  const btf::Btf types = btf::Btf::parse(input);
  for (std::uint32_t id = types.first_id(); id < std::min(types.end_id(), 200U); ++id) {
    attempt([&] { btf::define(types.type(id)); });
    attempt([&] {
      const btf::Type type = types.type(id);
      Bytes value(std::min(type.size_bytes(), 256U), 0x81);
      JsonWriter out;
      btf::decode_value(out, type, value);
      btf::encode_value(parse_json(out.take()), type, value);
    });
  }
  types.validate();
  btf::Btf::parse(types.serialize());
}

// The object's own records are mutated by use_object(), and the kernel's side here.
void use_as_kernel_types(ByteView input) {
  static const Object object = read_object(SKEP_TEST_OBJECTS "/relocations.o");
  const UniqueFd file = elf::make_memory_file(input);
  Target target({.types = fmt::format("/proc/self/fd/{}", file.get())});
  link_program(object, 0, target);
}

// What is assembled must print as something that assembles to the same.
void use_assembly(ByteView input) {
  const Code code = assemble(as_text(input));
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    if (assemble(print_instruction(code, slot)).front() != code[slot]) std::abort();
  }
}

// No program may get out of a checked engine.
void use_bytecode(ByteView input) {
  const Code code = decode_instructions(input.first(input.size() / kSlotBytes * kSlotBytes));
  const ProgramType type = input.size() % 2 == 0 ? ProgramType::kXdp : ProgramType::kSchedCls;
  for (const EngineKind kind : {EngineKind::kInterpreter, EngineKind::kJit}) {
    const std::unique_ptr<Engine> engine =
        make_engine(kind, {.max_steps = kSteps, .compile_after_steps = 0});
    std::vector<Map*> maps;
    for (const MapSpec& spec : test::generated_maps()) maps.push_back(&engine->create_map(spec));
    maps.push_back(&engine->create_map({"ring", MapType::kRingbuf, 0, 0, 4096}));
    maps.push_back(&engine->create_map({"jumps", MapType::kProgArray, 4, 4, 2}));
    LoadedProgram& program = engine->load(make_program("fuzzed", type, code), maps, {});
    maps.back()->update(bytes_of(std::uint32_t{0}), bytes_of(program.handle()), update_flag::kAny);
    run_on_packet(program);
  }
}

void use_test_file(ByteView input) {
  // It must not name this machine's files.
  for (const std::string_view word : {"file", "library"}) {
    if (as_text(input).find(word) != std::string_view::npos) return;
  }
  const testing::Script script = testing::parse_script(as_text(input), "fuzzed.skep");
  testing::Bench bench{{.objects = {SKEP_TEST_OBJECTS "/../examples/firewall.o"},
                        .engine = EngineKind::kInterpreter},
                       false};
  const testing::Case& last = script.cases.back();
  const auto is_long = [](const testing::Statement& each) {
    return each.verb == testing::Verb::kRun && each.numbers[0] > 100;
  };
  if (std::ranges::any_of(last.statements, is_long) || std::ranges::any_of(script.set_up, is_long))
    return;
  outcomes_as_junit(std::array{run_case(script, last, bench)});
}

}  // namespace skep::fuzz
