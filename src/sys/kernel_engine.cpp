#include "sys/kernel_engine.h"

#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "sys/attach.h"
#include "sys/foreign_map.h"
#include "sys/host_kernel.h"
#include "sys/kernel_map.h"
#include "sys/load_program.h"
#include "sys/pins.h"
#include "sys/print_reader.h"
#include "sys/test_run.h"
#include "sys/token.h"

namespace skep {
namespace sys {
namespace {

struct Shared {
  EngineOptions options;
  bool any_prints = false;  // A run may reach any program, by a tail call or a trampoline.
};

class KernelProgram final : public LoadedProgram,
                            public std::enable_shared_from_this<KernelProgram> {
 public:
  KernelProgram(const Shared& shared, Program given, std::span<Map* const> maps,
                LoadResult accepted)
      : LoadedProgram(std::move(given)),
        shared_(shared),
        maps_(maps.begin(), maps.end()),
        accepted_(std::move(accepted)) {}

  std::uint32_t handle() const override { return accepted_.fd.get(); }
  std::uint32_t id() const override { return id_of<uapi::bpf_prog_info>(accepted_.fd); }
  std::optional<std::uint32_t> processed_instructions() const override {
    return accepted_.verdict.log.processed_instructions;
  }

  std::unique_ptr<Runner> make_runner(RunnerOptions options) override {
    if (!shared_.any_prints) options.print = nullptr;
    return make_test_runner(accepted_.fd.kernel(), shared_from_this(), std::move(options),
                            shared_.options);
  }

  std::unique_ptr<Link> attach(const AttachPoint& point) override {
    return attach_program(accepted_.fd.kernel(), *this, maps_, point);
  }

 private:
  const Shared& shared_;
  std::vector<Map*> maps_;
  LoadResult accepted_;
};

class SyscallEngine final : public KernelEngine {
 public:
  SyscallEngine(EngineOptions options, KernelOptions kernel)
      : shared_{.options = std::move(options)},
        kernel_(std::move(kernel)),
        delegated_(kernel_.kernel == nullptr ? use_token(kernel_.token_folder) : nullptr),
        uploads_(kernel_.kernel != nullptr ? *kernel_.kernel
                 : delegated_ != nullptr   ? *delegated_
                                           : linux_kernel()) {
    if (is_linux(uploads_.kernel())) allow_locked_memory();
  }

  Map& create_map(const MapSpec& spec) override {
    const std::scoped_lock lock(mutex_);
    auto made = std::make_unique<KernelMap>(spec, create_or_reuse(spec));
    KernelMap& map = *made;
    maps_[&map] = std::move(made);
    try {
      if (kernel_.reads_events) map.listen(shared_.options.notify);
    } catch (const Error& error) {
      shared_.options.notify(
          fmt::format("the events of map {} are not shown: {}", spec.name, error.what()));
    }
    return map;
  }

  Map& open_map(const MapSpec& like, int fd) override {
    Descriptor own(kernel(), kernel().dup(fd));
    if (!own) fail_with_errno("cannot duplicate its descriptor");
    std::optional<MapSpec> spec = read_map_shape(own);
    if (!spec) refuse("the descriptor is not a map's");
    spec->name = like.name;
    spec->inner = like.inner;
    spec->btf = like.btf;
    if (spec->key_bytes == like.key_bytes) spec->key_type = like.key_type;
    if (spec->value_bytes == like.value_bytes) spec->value_type = like.value_type;
    auto made = std::make_unique<KernelMap>(std::move(*spec), std::move(own));
    KernelMap& map = *made;
    map.listen_on_demand();
    const std::scoped_lock lock(mutex_);
    maps_[&map] = std::move(made);
    return map;
  }

  LoadedProgram& load(Program program, std::span<Map* const> maps, TracedFunction traced) override {
    const std::scoped_lock lock(mutex_);
    LoadResult accepted = load_program(program, maps, traced, uploads_);
    if (!accepted.fd && kernel_.on_rejection) kernel_.on_rejection(accepted.verdict.log.text);
    if (!accepted.fd) refuse(accepted.verdict.message);
    shared_.any_prints = shared_.any_prints || prints(program);
    const auto loaded =
        std::make_shared<KernelProgram>(shared_, std::move(program), maps, std::move(accepted));
    return *(programs_[loaded.get()] = loaded);
  }

  void close(Map& map) override {
    const std::scoped_lock lock(mutex_);
    uploads_.forget(map.spec().btf);
    maps_.erase(&map);
  }

  void close(LoadedProgram& program) override {
    const std::scoped_lock lock(mutex_);
    uploads_.forget(program.program().btf);
    programs_.erase(&program);
  }

  BpfKernel& kernel() override { return uploads_.kernel(); }

  KernelVerdict verify(const Program& program, std::span<Map* const> maps) override {
    const std::scoped_lock lock(mutex_);
    return load_program(program, maps, {}, uploads_).verdict;
  }

  LoadAttempt attempt(const Program& program, std::span<Map* const> maps,
                      LogRequest request) override {
    const std::scoped_lock lock(mutex_);
    return attempt_load(program, maps, uploads_, request);
  }

 private:
  Descriptor create_or_reuse(const MapSpec& spec) {
    if (!spec.pinned_by_name || kernel_.pin_folder.empty() || !is_linux(kernel()))
      return sys::create_map(spec, uploads_);
    const std::string path = pin_path(kernel_.pin_folder, spec.name);
    if (file_exists(path)) return open_pinned_map(path, spec);
    Descriptor fd = sys::create_map(spec, uploads_);
    pin(fd.get(), path);
    return fd;
  }

  Shared shared_;
  KernelOptions kernel_;
  std::unique_ptr<BpfKernel> delegated_;
  std::mutex mutex_;
  BtfUploads uploads_;
  std::map<const Map*, std::unique_ptr<KernelMap>> maps_;
  std::map<const LoadedProgram*, std::shared_ptr<KernelProgram>> programs_;
};

}  // namespace
}  // namespace sys

std::unique_ptr<KernelEngine> make_kernel_engine(EngineOptions options, KernelOptions kernel) {
  return std::make_unique<sys::SyscallEngine>(std::move(options), std::move(kernel));
}

}  // namespace skep
