#include "vm/jit/jit.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "vm/jit/compile.h"
#include "vm/jit/tiered_program.h"

namespace skep::jit {
namespace {

std::optional<std::int64_t> read_compile_after() {
  const char* text = secure_getenv("SKEP_COMPILE_AFTER");
  if (text == nullptr || *text == 0) return std::nullopt;
  const std::optional<std::uint64_t> steps = parse_unsigned(text);
  if (!steps) fail("SKEP_COMPILE_AFTER is \"{}\", which is not a number of steps", printable(text));
  return std::min<std::uint64_t>(*steps, INT64_MAX / 4);
}

class Jit final : public vm::Backend {
 public:
  explicit Jit(EngineOptions options) : options_(std::move(options)) {
    if (options_.writes_perf_map) options_.compile_after_steps = 0;
    if (!options_.compile_after_steps) options_.compile_after_steps = read_compile_after();
  }

  vm::Executor executor() const override {
    return pointer_to<std::remove_pointer_t<vm::Executor>>(address_of(executor_.code()));
  }

  std::unique_ptr<vm::Translation> translate(const vm::BoundProgram& program) override {
    if (const std::int64_t steps = choose_patience(program.program()); steps > 0)
      return std::make_unique<TieredProgram>(tiers_, program, steps);
    Unit unit(program, options_, describe_host(options_.is_portable));
    return compile(unit);
  }

  std::vector<MachineLine> list_code(const vm::BoundProgram& program) const override {
    Unit unit(program, options_, describe_host(options_.is_portable));
    return jit::list_code(unit);
  }

 private:
  // Interprets for about as long as compiling would take. The tiers count steps differently, so
  // the interpreter gets only a small share of the limit, or none if one pass could use that up.
  std::int64_t choose_patience(const Program& program) const {
    if (options_.compile_after_steps) return *options_.compile_after_steps;
    const std::int64_t slots = std::ssize(program.code);
    const std::int64_t steps = std::min(100'000 + 1000 * slots, options_.max_steps / 64);
    return steps < 16 * slots ? 0 : steps;
  }

  EngineOptions options_;
  Image executor_ = make_executor(options_);
  Tiers tiers_{options_};
};

}  // namespace

std::unique_ptr<vm::Backend> make_jit(const EngineOptions& options) {
#if !defined(__x86_64__) && !defined(__aarch64__)
  refuse(Remedy::kInterpreter, "the JIT needs an x86-64 or arm64 processor; use ");
#endif
  return std::make_unique<Jit>(options);
}

}  // namespace skep::jit
