#include "link/target.h"

#include <unistd.h>
#include <zlib.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "elf/executable.h"
#include "link/kernel_bundle.h"

namespace skep {
namespace {

std::shared_ptr<const btf::Btf> parse_types(ByteView bytes, std::shared_ptr<const btf::Btf> base,
                                            std::shared_ptr<const void> owner = nullptr) {
  if (bytes.empty()) fail("the file is empty");
  if (as_text(bytes).starts_with("\177ELF")) bytes = elf::find_section(bytes, ".BTF");
  return std::make_shared<const btf::Btf>(
      btf::Btf::borrow(bytes, std::move(owner), std::move(base)));
}

bool is_bundle(const std::string& path) {
  std::array<std::uint8_t, 32> start{};
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         pread(open_for_reading(path).get(), start.data(), start.size(), 0) > 0 &&
         KernelBundle::starts(start);
}

std::string read_maybe_gzipped(const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(
      gzdopen(open_for_reading(path).release(), "rb"), gzclose);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  for (int bytes = 0; (bytes = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    text.append(chunk.data(), bytes);
    if (text.size() > limits::kConfigFileBytes)
      fail("{}: it is past the limit of {} bytes", path, limits::kConfigFileBytes);
  }
  int status = Z_OK;
  const std::string_view cause = gzerror(file.get(), &status);
  if (status != Z_OK) fail("{}{}", path, cause.substr(std::min(cause.find(": "), cause.size())));
  return text;
}

std::map<std::string, std::string, std::less<>> parse_options(std::string_view text) {
  constexpr std::string_view kUnsetEnding = " is not set";
  text = without_byte_order_mark(text);
  std::map<std::string, std::string, std::less<>> options;
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trim(raw);
    const std::size_t equals = line.find('=');
    if (line.starts_with("CONFIG_") && equals != std::string_view::npos) {
      options[std::string(line.substr(0, equals))] = line.substr(equals + 1);
    } else if (line.starts_with("# CONFIG_") && line.ends_with(kUnsetEnding)) {
      options[std::string(line.substr(2, line.size() - 2 - kUnsetEnding.size()))] = "";
    }
  }
  return options;
}

}  // namespace

std::string read_kernel_config(const std::string& path) {
  if (!is_bundle(path)) return read_maybe_gzipped(path);
  const FileContents file(path, limits::kObjectFileBytes);
  return with_context(path, [&] { return KernelBundle(file.bytes()).config(); });
}

// What has been read, for all the Targets of one kernel. Nothing changes once it is there.
class Target::Contents {
 public:
  using Module = std::pair<const std::string, btf::NameIndex>;

  Contents(TargetFiles files, LateFiles late) : files_(std::move(files)), late_(std::move(late)) {}

  TargetFiles files() {
    const std::scoped_lock lock(mutex_);
    return files_;
  }

  bool has_types() {
    if (has_read_types_) return true;
    const std::scoped_lock lock(mutex_);
    seek(late_.types, files_.types, files_.types_are_borrowed);
    return !files_.types.empty();
  }

  const btf::NameIndex& kernel_types() {
    if (has_read_types_) return *kernel_types_;
    const std::scoped_lock lock(mutex_);
    if (!kernel_types_) {
      auto file = std::make_shared<const FileContents>(files_.types, limits::kObjectFileBytes);
      with_context(files_.types, [&] {
        if (!KernelBundle::starts(file->bytes())) {
          kernel_types_.emplace(parse_types(file->bytes(), nullptr, file));
          return;
        }
        bundle_file_ = std::move(file);
        if (!bundle_.emplace(bundle_file_->bytes()).has_types()) fail("it has no BTF");
        kernel_types_.emplace(parse_types(bundle_->types(), nullptr));
      });
      has_read_types_ = true;
    }
    return *kernel_types_;
  }

  // Those in which to look for a name: only `module`, if that is given.
  std::vector<const Module*> modules_for(std::string_view name, std::string_view module) {
    kernel_types();
    const std::scoped_lock lock(mutex_);
    std::vector<const Module*> found;
    if (bundle_) {
      with_context(files_.types, [&] {
        for (const std::string& each :
             module.empty() ? bundle_->modules_with(name) : std::vector{std::string(module)}) {
          if (const Module* unpacked = unpack_module(each)) found.push_back(unpacked);
        }
      });
      return found;
    }
    read_module_folder();
    for (const Module& each : modules_) {
      if (module.empty() || each.first == module) found.push_back(&each);
    }
    return found;
  }

  const std::map<std::string, std::string, std::less<>>& options() {
    const std::scoped_lock lock(mutex_);
    seek(late_.config, files_.config, files_.config_is_borrowed);
    if (!options_)
      options_ = parse_options(files_.config.empty() ? "" : read_kernel_config(files_.config));
    return *options_;
  }

  std::string_view symbols() {
    const std::scoped_lock lock(mutex_);
    if (!symbols_)
      symbols_ =
          files_.symbols.empty() ? Bytes() : read_file(files_.symbols, limits::kObjectFileBytes);
    return as_text(*symbols_);
  }

 private:
  const Module* unpack_module(const std::string& name) {
    if (const auto found = modules_.find(name); found != modules_.end()) return &*found;
    const std::optional<Bytes> bytes = bundle_->module_types(name);
    return bytes ? &*modules_.emplace(name, parse_types(*bytes, kernel_types_->btf())).first
                 : nullptr;
  }

  void read_module_folder() {
    if (has_read_modules_) return;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(files_.modules, ignored)) {
      if (entry.path() == files_.types) continue;
      const FileContents file(entry.path(), limits::kObjectFileBytes);
      with_context(entry.path().string(), [&] {
        modules_.emplace(entry.path().filename(), parse_types(file.bytes(), kernel_types_->btf()));
      });
    }
    has_read_modules_ = true;
  }

  static void seek(LateFiles::Finder& finder, std::string& path, bool& is_borrowed) {
    if (!finder) return;
    if (const std::optional<LateFiles::File> found = finder()) {
      path = found->path;
      is_borrowed = found->is_borrowed;
    }
    finder = nullptr;
  }

  std::mutex mutex_;
  TargetFiles files_;
  LateFiles late_;
  std::atomic<bool> has_read_types_ = false;  // Spares each look-up the lock.
  std::optional<btf::NameIndex> kernel_types_;
  std::shared_ptr<const FileContents> bundle_file_;
  std::optional<KernelBundle> bundle_;
  std::map<std::string, btf::NameIndex> modules_;
  bool has_read_modules_ = false;
  std::optional<std::map<std::string, std::string, std::less<>>> options_;
  std::optional<Bytes> symbols_;
};

Target::Target(TargetFiles files, LateFiles late)
    : contents_(std::make_shared<Contents>(std::move(files), std::move(late))) {}

Target::Target(std::shared_ptr<Contents> contents, std::shared_ptr<const KernelDescription> kernel)
    : contents_(std::move(contents)), kernel_(std::move(kernel)) {}

std::unique_ptr<Target> Target::share() const {
  return std::unique_ptr<Target>(new Target(contents_, kernel_));
}

TargetFiles Target::files() const { return contents_->files(); }

template <typename Read>
decltype(auto) Target::reading(Read read) {
  try {
    return read();
  } catch (const Error&) {
    is_broken_ = true;
    throw;
  }
}

bool Target::has_types() {
  return reading([&] { return contents_->has_types(); });
}

const KernelDescription& Target::kernel() {
  if (!kernel_) set_kernel(describe_release(files().version));
  return *kernel_;
}

void Target::set_kernel(const KernelDescription& description) {
  kernel_ = std::make_shared<const KernelDescription>(description);
}

void Target::need_types() {
  was_asked_for_types_ = true;
  if (!has_types()) refuse(Remedy::kGiveBtf, "this needs the kernel's BTF, and there is none");
}

std::vector<btf::Type> Target::find_flavours(std::string_view name) {
  need_types();
  return reading([&] {
    std::vector<btf::Type> found = contents_->kernel_types().find_flavours(name);
    if (!found.empty()) return found;
    for (const Contents::Module* module : contents_->modules_for(name, "")) {
      for (const btf::Type type : module->second.find_flavours(name)) found.push_back(type);
    }
    return found;
  });
}

std::optional<Target::Found> Target::find(btf::Kind kind, std::string_view name,
                                          std::string_view module) {
  need_types();
  return reading([&]() -> std::optional<Found> {
    if (module.empty() || module == "vmlinux") {
      if (const std::optional<btf::Type> type = contents_->kernel_types().find(kind, name))
        return Found{*type, ""};
    }
    if (module == "vmlinux") return std::nullopt;
    for (const Contents::Module* owner : contents_->modules_for(name, module)) {
      if (const std::optional<btf::Type> type = owner->second.find(kind, name))
        return Found{*type, owner->first};
    }
    return std::nullopt;
  });
}

const btf::Btf& Target::types_of(const std::string& module) {
  need_types();
  return *reading([&] {
    if (module.empty()) return contents_->kernel_types().btf().get();
    const std::vector<const Contents::Module*> found = contents_->modules_for("", module);
    if (found.empty()) fail("the kernel has no module {}", module);
    return found.front()->second.btf().get();
  });
}

std::optional<std::string_view> Target::find_option(std::string_view name) {
  was_asked_for_config_ = true;
  const auto& options = *reading([&] { return &contents_->options(); });
  const auto found = options.find(name);
  return found == options.end() ? std::nullopt : std::optional<std::string_view>(found->second);
}

// A line is "ADDRESS KIND NAME", and then a tab and the module, if there is one.
std::optional<std::uint64_t> Target::find_address(std::string_view symbol) {
  const std::string_view text = contents_->symbols();
  for (const char after : {'\n', '\t'}) {
    const std::size_t name = text.find(fmt::format(" {}{}", symbol, after));
    if (name == std::string_view::npos) continue;
    const std::string_view line = text.substr(text.rfind('\n', name) + 1);
    return parse_unsigned(fmt::format("0x{}", line.substr(0, line.find(' '))));
  }
  return std::nullopt;
}

}  // namespace skep
