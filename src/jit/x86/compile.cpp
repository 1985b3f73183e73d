#include "jit/x86/compile.h"

#include <map>

#include "base/error.h"
#include "jit/lift.h"
#include "jit/optimise.h"
#include "jit/x86/emitter.h"

namespace skep::jit::x86 {
namespace {

// Code is written to ordinary memory, and so is never writable and executable at once.
class CodeBuffer final : asmjit::ErrorHandler, Pinned {
 public:
  CodeBuffer() {
    code_.init(asmjit::Environment(asmjit::Arch::kX64));
    code_.setErrorHandler(this);
    code_.attach(&assembler_);
    assembler_.addEncodingOptions(asmjit::EncodingOptions::kOptimizedAlign);
  }

  as::Assembler& assembler() { return assembler_; }
  std::size_t offset_of(const Label& label) const { return code_.labelOffset(label); }

  Mapping seal() const {
    if (!first_error_.empty())
      fail("internal error: the JIT cannot encode its code: {}", first_error_);
    const asmjit::CodeBuffer& text = code_.textSection()->buffer();
    Mapping pages = Mapping::zeroed(text.size());
    std::memcpy(pages.data(), text.data(), text.size());
    pages.make_executable();
    return pages;
  }

 private:
  void handleError(asmjit::Error /*error*/, const char* message,
                   asmjit::BaseEmitter* /*origin*/) override {
    if (first_error_.empty()) first_error_ = message;
  }

  asmjit::CodeHolder code_;
  as::Assembler assembler_;
  std::string first_error_;
};

struct CompiledProgram final : runtime::Translation {
  Mapping pages;
};

}  // namespace

std::unique_ptr<runtime::Translation> compile(Unit& unit) {
  CodeBuffer buffer;
  as::Assembler& a = buffer.assembler();
  const Stubs stubs(a);

  std::map<std::size_t, Label> labels;
  std::vector<std::size_t> waiting;
  const auto require = [&](std::size_t function) {
    const auto [place, is_new] = labels.try_emplace(function);
    if (is_new) {
      place->second = a.newLabel();
      waiting.push_back(function);
    }
    return place->second;
  };
  const std::size_t count = unit.program().functions.size();
  // The entry point goes first, to have first call on the budget for inlining.
  const std::size_t entry = unit.bound().is_replacement() ? 0 : kEntryPoint;
  require(entry);
  for (std::size_t function = 1; function < count; ++function) {
    if (unit.is_callback(function)) require(function);
  }
  for (std::size_t done = 0; done < waiting.size(); ++done) {
    const std::size_t index = waiting[done];
    Function function = lift(unit, index);
    optimise(function, unit, index == kEntryPoint);
    a.align(asmjit::AlignMode::kCode, 64);
    a.bind(labels.at(index));
    Emitter(a, stubs, require, function).emit();
  }
  stubs.emit(a);

  auto compiled = std::make_unique<CompiledProgram>();
  compiled->pages = buffer.seal();
  const auto address = [&](std::size_t index) {
    return compiled->pages.data() + buffer.offset_of(labels.at(index));
  };
  compiled->entries.push_back(address(entry));
  for (std::size_t function = 1; function < count; ++function) {
    compiled->entries.push_back(unit.is_callback(function) ? address(function) : nullptr);
  }
  return compiled;
}

Mapping make_executor() {
  CodeBuffer buffer;
  emit_executor(buffer.assembler());
  return buffer.seal();
}

}  // namespace skep::jit::x86
