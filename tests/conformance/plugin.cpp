// A plugin for the bpf_conformance suite:
//
//   skep-conformance-plugin [MEMORY] [--engine jit|interp] [--unchecked] [--elf] < PROGRAM
//
// Both inputs are hex. It prints r0 in hex.

#include <iostream>
#include <iterator>

#include "base/error.h"
#include "base/output.h"
#include "loader/engines.h"
#include "object/read_object.h"

namespace skep {
namespace {

struct Request {
  Bytes memory;
  EngineKind engine = EngineKind::kJit;
  EngineOptions options{.compile_after_steps = 0};
  bool is_elf = false;
};

Request parse_arguments(std::span<char*> arguments) {
  Request request;
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (argument == "--engine" && i + 1 < arguments.size()) {
      request.engine = find_engine(arguments[++i]);
    } else if (argument == "--unchecked") {
      request.options.checked = false;
    } else if (argument == "--elf") {
      request.is_elf = true;
    } else {
      request.memory = with_context("the memory", [&] { return from_hex(argument); });
    }
  }
  return request;
}

// The suite's files have one section of code, and calls within it.
Code read_code(ByteView image) {
  Code code;
  for (const Function& function : parse_object(image, "the program").functions)
    code.insert(code.end(), function.code.begin(), function.code.end());
  return code;
}

void run(const Request& request) {
  const std::string hex(std::istreambuf_iterator<char>(std::cin), {});
  const Bytes bytes = with_context("the program", [&] { return from_hex(hex); });
  const std::unique_ptr<Engine> engine = make_engine(request.engine, request.options);
  LoadedProgram& program =
      engine->load(make_program("main", ProgramType::kUnspec,
                                request.is_elf ? read_code(bytes) : decode_instructions(bytes)),
                   {}, {});
  const RunResult result = program.make_runner({})->run({.context = request.memory});
  if (result.fault) refuse(result.fault->message);
  write_output(fmt::format("{:x}\n", result.value));
  flush_output();
}

}  // namespace
}  // namespace skep

int main(int argc, char** argv) {
  try {
    skep::run(skep::parse_arguments({argv, static_cast<std::size_t>(argc)}));
    return 0;
  } catch (const std::exception& error) {
    skep::write_notice(error.what());
    return 1;
  }
}
