#include "profiler/symbols/symbolizer.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "profiler/cursor.h"
#include "profiler/languages/language.h"
#include "profiler/symbols/debug_files.h"
#include "profiler/symbols/dwarf/debug_info.h"
#include "profiler/symbols/pclntab.h"
#include "profiler/unwind/cfi_entries.h"
#include "profiler/unwind/trace.h"

namespace skep::profiler {
namespace {

using dwarf::has_dwarf;

std::string name_by_address(std::string_view path, std::uint64_t address) {
  if (path.empty()) return "[generated code]";
  if (path.starts_with('[')) path = path.substr(1, path.size() - 2);
  return fmt::format("[{}+{:#x}]", file_name(path), address);
}

// A frame of kBetween is hidden where it only leads from one of the language's frames to another,
// or is what a dispatcher with a core has called.
enum class Role : std::uint8_t { kShown, kSource, kBetween, kDispatch, kDispatcherWithCore };

Role find_role(const Profile& profile, const Location& location) {
  if (!location.module)
    return location.kind == kKernel || location.kind == kNote ? Role::kShown : Role::kSource;
  const Language* language = profile.modules[*location.module].runs;
  if (language == nullptr || language->is_dispatch == nullptr) return Role::kShown;
  const std::string& name = location.lines.back().function;
  if (location.is_dispatcher && language->names_builtins) return Role::kDispatcherWithCore;
  if (location.is_dispatcher || language->is_dispatch(name)) return Role::kDispatch;
  return name.starts_with('[') || language->names_builtins ? Role::kBetween : Role::kShown;
}

}  // namespace

class Symbolizer::File : Pinned {
 public:
  File(std::shared_ptr<const Binary> binary, Debuginfod& debuginfod,
       const SymbolizerOptions& options)
      : binary_(std::move(binary)), debuginfod_(debuginfod), options_(options) {
    const elf::NativeFile& file = binary_->file;
    ignoring_damage([&] { go_ = Pclntab::read(file); });
    ignoring_damage([&] { symbols_.add(file); });
    ignoring_damage([&] {
      if (!has_dwarf(file)) debug_file_ = find_debug_file(*binary_);
      if (!has_dwarf(file) && !debug_file_)
        debug_file_ = debuginfod_.fetch(file.build_id(), binary_->path);
      if (!debug_file_) debug_file_ = unpack_mini_debug_info(file);
      if (debug_file_) symbols_.add(*debug_file_);
    });
  }

  void symbolize(Location& location) {
    if (go_) ignoring_damage([&] { location.lines = go_->lines_at(location.address); });
    if (!location.lines.empty()) {
      location.kind = "go";
      return;
    }
    location.lines = find_lines(location.address);
    for (Line& line : location.lines) line.function = readable_name(line.function);
    if (location.lines.empty()) location.lines.emplace_back();
    // The symbol is what callers know it by, whatever its source calls it.
    std::string& outermost = location.lines.back().function;
    const std::string symbol = symbols_.find(location.address);
    if (!symbol.empty()) outermost = readable_name(symbol);
    if (outermost.empty() && returns_from_signal(location.address)) {
      location.lines = {{"[signal frame]"}};
    } else if (outermost.empty()) {
      outermost = readable_name(find_label(location.address));
    }
    for (Line& line : location.lines) {
      if (line.function.empty())
        line.function = name_by_address(binary_->path, find_start(location.address));
    }
  }

  // An estimate. DWARF stays in its file unless it is compressed, which is mostly to a third.
  std::uint64_t held_bytes() const {
    constexpr std::uint64_t kOverheadBytes = 64 << 10;
    std::uint64_t bytes = kOverheadBytes + symbols_.held_bytes() + (go_ ? go_->held_bytes() : 0) +
                          (functions_ ? functions_->capacity() * sizeof(AddressRange) : 0);
    for (const elf::NativeSection& section :
         (debug_file_ ? *debug_file_ : binary_->file).sections())
      bytes += dwarf_ && section.is_compressed() ? 3 * section.bytes : 0;
    return bytes;
  }

  std::uint64_t last_round = 0;

 private:
  dwarf::Companions find_companions(const elf::NativeFile& file) {
    dwarf::Companions companions{.package = find_package(*binary_)};
    companions.find_split = [this](const std::string& folder, const std::string& name) {
      return find_split_files(*binary_, folder, name);
    };
    std::optional<SupplementLink> link;
    ignoring_damage([&] { link = read_supplement_link(file); });
    if (!link) return companions;
    companions.supplement = find_supplement(*binary_, file, *link);
    if (!companions.supplement) companions.supplement = debuginfod_.fetch(link->id, link->path);
    if (!companions.supplement)
      options_.notify(
          fmt::format("{} is missing, so some of the functions inlined in {} have no names",
                      link->path, binary_->path));
    return companions;
  }

  std::vector<Line> find_lines(std::uint64_t address) {
    const elf::NativeFile& file =
        debug_file_ && has_dwarf(*debug_file_) ? *debug_file_ : binary_->file;
    if (!std::exchange(has_tried_dwarf_, true) && has_dwarf(file))
      dwarf_.emplace(file, find_companions(file));
    return dwarf_ ? dwarf_->find(address) : std::vector<Line>();
  }

  // The code after a label may be stripped functions, whose starts the unwind tables still show.
  std::string find_label(std::uint64_t address) {
    const std::optional<SymbolTable::Label> label = symbols_.find_label(address);
    if (!label) return "";
    const auto after = std::ranges::upper_bound(functions(), address, {}, &AddressRange::start);
    if (after == functions().begin()) return label->name;
    const AddressRange last = *std::prev(after);
    const bool is_same =
        last.start <= label->start && last.holds(label->start) == last.holds(address);
    return is_same ? label->name : "";
  }

  bool returns_from_signal(std::uint64_t address) const {
    constexpr std::string_view kCode("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);  // rt_sigreturn
    Bytes code;
    ignoring_damage([&] { code = binary_->file.read_at(address, kCode.size() + 1); });
    return as_text(code).starts_with(kCode) || as_text(code).ends_with(kCode);
  }

  const std::vector<AddressRange>& functions() {
    if (!functions_) {
      functions_.emplace();
      ignoring_damage([&] { functions_ = list_functions(binary_->file); });
    }
    return *functions_;
  }

  // So that all samples in one nameless function add up.
  std::uint64_t find_start(std::uint64_t address) {
    const AddressRange* function = find_range(functions(), address);
    return function == nullptr ? address : function->start;
  }

  std::shared_ptr<const Binary> binary_;
  Debuginfod& debuginfod_;
  const SymbolizerOptions& options_;
  std::optional<elf::NativeFile> debug_file_;
  std::optional<Pclntab> go_;
  SymbolTable symbols_;
  std::optional<dwarf::DebugInfo> dwarf_;
  bool has_tried_dwarf_ = false;
  std::optional<std::vector<AddressRange>> functions_;
};

bool is_end_pending() {
  sigset_t pending{};
  sigpending(&pending);
  return std::ranges::any_of(std::array{SIGINT, SIGTERM, SIGHUP, SIGQUIT},
                             [&](int number) { return sigismember(&pending, number) == 1; });
}

Symbolizer::Symbolizer(SymbolizerOptions options)
    : options_(std::move(options)), debuginfod_(options_.is_in_a_hurry, options_.notify) {}

Symbolizer::~Symbolizer() = default;

void Symbolizer::symbolize_kernel(const std::vector<Location*>& locations) {
  for (Location* location : locations) {
    if (!kernel_) kernel_.emplace().add_kernel();
    const std::string symbol = kernel_->find(location->address);
    location->lines = {{symbol.empty() ? "[kernel]" : readable_name(symbol)}};
  }
}

// Those that this profile does not need go first, and then the largest. To drop the least recently
// used would drop each just before its turn.
void Symbolizer::close_files_beyond(std::uint64_t most_bytes) {
  std::uint64_t bytes = 0;
  for (const auto& [binary, file] : files_) bytes += file->held_bytes();
  while (bytes > most_bytes) {
    const auto worst = std::ranges::max_element(files_, {}, [&](const auto& each) {
      return std::pair(rounds_ - each.second->last_round, each.second->held_bytes());
    });
    bytes -= worst->second->held_bytes();
    files_.erase(worst);
  }
}

void Symbolizer::symbolize(Profile& profile) {
  constexpr std::uint64_t kRoundsKept = 12;
  constexpr std::uint64_t kMostKeptBytes = 16 << 20;
  ++rounds_;
  std::vector<Location*> in_kernel;
  std::map<std::shared_ptr<const Binary>, std::vector<Location*>> by_binary;
  for (Location& location : profile.locations.edit()) {
    if (location.kind == kKernel && location.lines.empty()) in_kernel.push_back(&location);
    if (!location.module) continue;
    const Module& module = profile.modules[*location.module];
    if (module.binary) {
      by_binary[module.binary].push_back(&location);
    } else {
      location.lines = {{name_by_address(module.path, location.address)}};
    }
  }
  for (const auto& [binary, locations] : by_binary) {
    if (const auto known = files_.find(binary.get()); known != files_.end())
      known->second->last_round = rounds_;
  }
  for (auto& [binary, locations] : by_binary) {
    if (binary->is_overwritten()) {
      options_.notify(fmt::format("{} has been overwritten, so the code that it had has no names",
                                  binary->path));
      for (Location* location : locations)
        location->lines = {{name_by_address(binary->path, location->address)}};
      continue;
    }
    std::unique_ptr<File>& file = files_[binary.get()];
    if (!file) file = std::make_unique<File>(binary, debuginfod_, options_);
    file->last_round = rounds_;
    std::ranges::sort(locations, {}, &Location::address);
    for (Location* location : locations) file->symbolize(*location);
    close_files_beyond(options_.keeps_files ? kMostKeptBytes : 0);
  }
  std::erase_if(files_,
                [&](const auto& each) { return each.second->last_round + kRoundsKept < rounds_; });
  symbolize_kernel(in_kernel);
  // Modules come and go.
  if (!options_.keeps_files || rounds_ % (10 * kRoundsKept) == 0) kernel_.reset();
}

void hide_dispatch(Profile& profile) {
  std::vector<Role> roles;
  for (Location& location : profile.locations.edit()) {
    const Language* language = location.module ? profile.modules[*location.module].runs : nullptr;
    if (language == nullptr || language->is_dispatch == nullptr) continue;
    const auto inlined =
        std::remove_if(location.lines.begin(), location.lines.end() - 1,
                       [&](const Line& line) { return language->is_dispatch(line.function); });
    location.lines.erase(inlined, location.lines.end() - 1);
  }
  for (const Location& location : profile.locations.all())
    roles.push_back(find_role(profile, location));
  profile.rewrite_stacks([&](Frames& frames, Event /*event*/) {
    if (std::ranges::none_of(frames,
                             [&](std::uint32_t frame) { return roles[frame] == Role::kSource; }))
      return;
    Frames shown;
    for (auto frame = frames.begin(); frame != frames.end(); ++frame) {
      const Role role = roles[*frame];
      const bool calls_source = !shown.empty() && roles[shown.back()] == Role::kSource;
      const auto caller = std::find_if(frame + 1, frames.end(), [&](std::uint32_t each) {
        return roles[each] != Role::kSource;
      });
      const bool is_core = caller != frames.end() && roles[*caller] == Role::kDispatcherWithCore;
      if (role == Role::kBetween ? !calls_source && !is_core : role <= Role::kSource)
        shown.push_back(*frame);
    }
    frames = std::move(shown);
  });
}

void limit_depth(Profile& profile, ByEvent<std::uint32_t> most_frames) {
  profile.rewrite_stacks([&](Frames& frames, Event event) {
    std::uint32_t left = most_frames[static_cast<std::size_t>(event)];
    const auto first_cut = std::ranges::find_if(frames, [&](std::uint32_t frame) {
      const std::string& kind = profile.locations[frame].kind;
      return kind != kKernel && kind != kNote && left-- == 0;
    });
    if (first_cut == frames.end()) return;
    frames.erase(first_cut, frames.end());
    frames.push_back(profile.add_incomplete(explain_outcome(bpf::TOO_DEEP)));
  });
}

}  // namespace skep::profiler
