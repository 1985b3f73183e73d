#include "vm/jit/compile.h"

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "vm/jit/emit/generator.h"
#include "vm/jit/lift.h"
#include "vm/jit/optimise.h"

namespace skep::jit {
namespace {

class Compilation final : asmjit::ErrorHandler, Pinned {
 public:
  explicit Compilation(asmjit::Logger* logger = nullptr) {
    code_.init(asmjit::Environment::host());
    code_.setErrorHandler(this);
    code_.setLogger(logger);
    generator_ = code_.arch() == asmjit::Arch::kX64 ? x86::make_generator(code_)
                                                    : arm64::make_generator(code_);
  }

  void add_executor() {
    add_symbol("skep_enter_bpf", [&] { return generator_->emit_executor(); });
  }

  // Returns where each one starts.
  std::vector<std::size_t> add_gates(vm::Executor target, std::span<Gate* const> gates) {
    const Label entry = generator_->assembler().newLabel();
    std::vector<std::size_t> offsets;
    add_symbol("skep_interpret_bpf", [&] {
      for (const Gate* gate : gates) {
        offsets.push_back(code_.textSection()->buffer().size());
        generator_->emit_gate(gate, entry);
      }
      generator_->assembler().bind(entry);
      return generator_->emit_gate_entry(target);
    });
    add_symbol("skep_check_bpf", [&] { return generator_->emit_stubs(); });
    return offsets;
  }

  // With a pause, only the rest of that function and what it calls.
  void add_program(Unit& unit, const vm::Pause* pause = nullptr) {
    const FindCallee require = [&](std::size_t function) {
      const auto [place, is_new] = labels_.try_emplace(function);
      if (is_new) {
        place->second = generator_->assembler().newLabel();
        waiting_.push_back(function);
      }
      return place->second;
    };
    const std::vector<Subprogram>& sources = unit.program().functions;
    if (pause != nullptr) {
      const std::size_t slot = pause->site - unit.bound().site_of(0);
      Function function = lift_rest(unit, slot, pause->registers);
      optimise(function, unit);
      add_symbol(sources[unit.program().function_at(slot)].name,
                 [&] { return generator_->emit_function(function, require); });
    } else {
      // The entry point goes first, to have first call on the budget for inlining.
      require(unit.bound().is_replacement() ? 0 : kEntryPoint);
      for (std::size_t function = 1; function < sources.size(); ++function) {
        if (unit.bound().is_callback(function)) require(function);
      }
    }
    for (std::size_t done = 0; done < waiting_.size();) {
      const std::size_t index = waiting_[done++];
      Function function = lift(unit, index);
      optimise(function, unit);
      add_symbol(sources[index == kEntryPoint ? 0 : index].name, [&] {
        generator_->assembler().bind(labels_.at(index));
        return generator_->emit_function(function, require);
      });
    }
    add_symbol("skep_check_bpf", [&] { return generator_->emit_stubs(); });
  }

  Image seal(const EngineOptions& options) const {
    if (!first_error_.empty())
      fail("internal error: the JIT cannot encode its code: {}", first_error_);
    const asmjit::CodeBuffer& text = code_.textSection()->buffer();
    return {{text.data(), text.size()}, symbols_, options.writes_perf_map};
  }

  std::size_t offset_of(std::size_t function) const {
    return code_.labelOffset(labels_.at(function));
  }

  // Empty for a function that has no code of its own.
  ByteView code_of(std::size_t function, const std::uint8_t* start) const {
    if (function != 0 && !labels_.contains(function)) return {start, 0};
    const Symbol& symbol = *std::ranges::lower_bound(
        symbols_, function == 0 ? 0 : offset_of(function), {}, &Symbol::begin);
    return {start + symbol.begin, start + symbol.end};
  }
  const std::vector<Symbol>& symbols() const { return symbols_; }

 private:
  void add_symbol(std::string name, const auto& emit) {
    asmjit::BaseAssembler& a = generator_->assembler();
    a.align(asmjit::AlignMode::kCode, 64);
    if (a.hasLogger()) a.comment(":");
    const std::size_t begin = a.offset();
    CfiRows rows = emit();
    symbols_.push_back({std::move(name), begin, a.offset(), std::move(rows)});
  }

  void handleError(asmjit::Error /*error*/, const char* message,
                   asmjit::BaseEmitter* /*origin*/) override {
    if (first_error_.empty()) first_error_ = message;
  }

  asmjit::CodeHolder code_;
  std::unique_ptr<Generator> generator_;
  std::map<std::size_t, Label> labels_;
  std::vector<std::size_t> waiting_;
  std::vector<Symbol> symbols_;
  std::string first_error_;
};

struct CompiledProgram final : vm::Translation {
  explicit CompiledProgram(Image given) : image(std::move(given)) {}
  std::vector<ByteView> machine_code() override { return functions; }

  Image image;
  std::vector<ByteView> functions;
};

}  // namespace

std::unique_ptr<vm::Translation> compile(Unit& unit) {
  Compilation compilation;
  compilation.add_program(unit);
  auto compiled = std::make_unique<CompiledProgram>(compilation.seal(unit.options()));
  const std::uint8_t* code = compiled->image.code();
  compiled->entries.push_back(code);
  for (std::size_t function = 1; function < unit.program().functions.size(); ++function)
    compiled->entries.push_back(
        unit.bound().is_callback(function) ? code + compilation.offset_of(function) : nullptr);
  for (std::size_t function = 0; function < unit.program().functions.size(); ++function)
    compiled->functions.push_back(compilation.code_of(function, code));
  return compiled;
}

std::unique_ptr<vm::Translation> compile_rest(Unit& unit, const vm::Pause& pause) {
  Compilation compilation;
  compilation.add_program(unit, &pause);
  auto compiled = std::make_unique<CompiledProgram>(compilation.seal(unit.options()));
  compiled->entries.push_back(compiled->image.code());
  return compiled;
}

// In the log, a colon starts each function, and a number is the site of what follows.
std::vector<MachineLine> list_code(Unit& unit) {
  asmjit::StringLogger logger;
  logger.addFlags(asmjit::FormatFlags::kHexImms);
  Compilation compilation(&logger);
  compilation.add_program(unit);
  std::vector<MachineLine> lines;
  MachineLine line;
  auto symbol = compilation.symbols().begin();
  for (const std::string_view whole : split({logger.data(), logger.dataSize()}, '\n')) {
    line.text = trim(whole);
    if (line.text == ":") {
      if (std::next(symbol) == compilation.symbols().end()) break;
      line = {symbol++->name};
    } else if (const std::optional<std::uint64_t> site = parse_unsigned(line.text)) {
      line.slot = *site - unit.bound().site_of(0);
    } else if (!line.function.empty() && !line.text.empty() && !line.text.starts_with("align")) {
      lines.push_back(line);
    }
  }
  return lines;
}

Image make_executor(const EngineOptions& options) {
  Compilation compilation;
  compilation.add_executor();
  return compilation.seal(options);
}

Image make_gates(vm::Executor target, std::span<Gate* const> gates) {
  Compilation compilation;
  const std::vector<std::size_t> offsets = compilation.add_gates(target, gates);
  Image image = compilation.seal({});
  for (std::size_t i = 0; i < gates.size(); ++i) gates[i]->code = image.code() + offsets[i];
  return image;
}

}  // namespace skep::jit
