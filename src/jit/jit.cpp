#include "jit/jit.h"

#include <utility>

#include "base/error.h"
#include "jit/x86/compile.h"

namespace skep {
namespace {

class Jit final : public runtime::Backend {
 public:
  explicit Jit(EngineOptions options) : options_(std::move(options)) {}

  runtime::Executor executor() const override {
    return reinterpret_cast<runtime::Executor>(executor_.data<void>());
  }

  std::unique_ptr<runtime::Translation> translate(const runtime::BoundProgram& program) override {
    jit::Unit unit(program, options_);
    return jit::x86::compile(unit);
  }

 private:
  EngineOptions options_;
  Mapping executor_ = jit::x86::make_executor();
};

}  // namespace

std::unique_ptr<Engine> make_jit(EngineOptions options) {
#ifndef __x86_64__
  refuse("the JIT needs an x86-64 processor; use --engine interp");
#endif
  auto backend = std::make_unique<Jit>(options);
  return runtime::make_user_engine(std::move(backend), std::move(options));
}

}  // namespace skep
