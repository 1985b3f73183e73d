#include "bpf/php.h"

#include "profiler/arch/operands.h"
#include "profiler/cursor.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kOffsets =
#include "php_offsets.inc"
    ;

using TlsLocator = std::function<tls_location(const RuntimeHome&)>;

struct Build {
  Offsets at;
  std::uint64_t globals;  // With threads, this holds their offset in each one's resources.
  FunctionCode executor;
  TlsLocator resources;  // Empty without threads.
};

class PhpRuntime final : public Runtime {
 public:
  PhpRuntime(std::shared_ptr<const Build> build, RuntimeHome home)
      : build_(std::move(build)), at_(build_->at), home_(std::move(home)) {}

  void describe(bpf::process& process) override {
    const TlsLocator& resources = build_->resources;
    std::uint64_t globals = home_.bias + build_->globals;
    if (resources) globals = home_.memory.word(globals);
    if (globals == 0) fail("its threads' resources have not been laid out yet");
    set_facts(process,
              php_facts{globals + at_["current_frame"], home_.bias + build_->executor.inside(),
                        resources ? resources(home_) : tls_location{}, resources ? 1U : 0U,
                        at_["frame_operation"], at_["frame_function"], at_["frame_flags"],
                        at_["frame_caller"], at_["function_name"], at_["function_class"],
                        at_["function_file"], at_["class_name"], at_["operation_line"],
                        at_["string_hash"]});
  }

  std::vector<Line> symbolize(const TraceFrame& frame) override {
    const std::string function = read_string(frame.words[0]);
    const std::string owner = read_string(frame.words[1]);
    const std::string file = read_string(frame.words[2]);
    if (function.empty() && file.empty()) return {};
    return {{function.empty() ? "{main}" : owner + (owner.empty() ? "" : "::") + function, file,
             file.empty() ? 0 : static_cast<std::uint32_t>(frame.address)}};
  }

  bool is_dispatcher(std::uint64_t address) const override {
    return build_->executor.holds(address);
  }

 private:
  std::string read_string(std::uint64_t marked) {
    const std::uint64_t string = marked & low_bits(bpf::FRAME_COUNT_SHIFT);
    return string == 0 ? "" : strings_.get(marked, [&] {
      if ((string | home_.memory.word(string + at_["string_hash"]) << bpf::FRAME_COUNT_SHIFT) !=
          marked)
        fail("the string has been freed");
      return home_.memory.c_string(string + at_["string_contents"]);
    });
  }

  std::shared_ptr<const Build> build_;
  const Offsets& at_;
  RuntimeHome home_;
  Cache<std::uint64_t, std::string> strings_;
};

std::string find_version(const Binary& binary) {
  constexpr std::string_view kHeader = "X-Powered-By: PHP/";
  const elf::NativeSection* section = binary.file.find_section(".rodata");
  const Bytes constants = section == nullptr ? Bytes() : binary.file.read(*section);
  const std::size_t at = as_text(constants).find(kHeader);
  if (at == std::string_view::npos) fail("this PHP does not say its version");
  const std::string_view version = Cursor(constants, at + kHeader.size()).c_string();
  return std::string(version.substr(0, version.find('.', 2)));
}

// A stripped PHP still has the function that tells its JIT where the variable is.
TlsLocator find_resources(const Binary& binary) {
  const std::optional<AddressRange> teller = find_exported(binary, "tsrm_get_ls_cache_tcb_offset");
  const auto told = teller ? find_returned_thread_offset(binary, *teller) : std::nullopt;
  if (!told) return std::bind_front(&ThreadLocal::locate, ThreadLocal(binary, "_tsrm_ls_cache"));
  return [offset = *told](const RuntimeHome& home) {
    return tls_location{offset.written_at == 0
                            ? offset.constant
                            : home.memory.read<std::int32_t>(home.bias + offset.written_at),
                        0};
  };
}

template <bool HasThreads>
RuntimeMaker recognise(const Binary& binary) {
  const std::optional<AddressRange> executor = find_exported(binary, "execute_ex");
  const std::optional<AddressRange> globals =
      executor ? find_exported(binary, HasThreads ? "executor_globals_offset" : "executor_globals")
               : std::nullopt;
  if (!executor || !globals) return nullptr;
  Offsets at(kOffsets, "PHP", find_version(binary));
  const auto build =
      std::make_shared<Build>(Build{std::move(at), globals->start, {binary, *executor}});
  if (HasThreads) build->resources = find_resources(binary);
  return [build](const RuntimeHome& home) { return std::make_unique<PhpRuntime>(build, home); };
}

bool is_dispatch(std::string_view function) {
  return starts_with_any(function, {"ZEND_", "zend_call_", "zend_execute", "zend_generator_resume",
                                    "execute_internal"});
}

}  // namespace

extern const Language kPhp{.name = "php",
                           .recognise = recognise<false>,
                           .heap_walker = "walk_php",
                           .stack_walker = "walk_php_jit",
                           .is_dispatch = is_dispatch};

extern const Language kThreadedPhp{.name = "php",
                                   .recognise = recognise<true>,
                                   .heap_walker = "walk_php",
                                   .stack_walker = "walk_php_jit",
                                   .needs_thread_pointer = true,
                                   .is_dispatch = is_dispatch};

}  // namespace skep::profiler
