#include "profile/symbols/namer.h"

#include <algorithm>

#include "base/text.h"
#include "elf/debug_info.h"
#include "profile/cursor.h"
#include "profile/languages/language.h"
#include "profile/symbols/debug_files.h"
#include "profile/symbols/go_table.h"
#include "profile/unwind/frame_entries.h"
#include "profile/unwind/trace.h"

namespace skep::profile {
namespace {

bool has_dwarf(const elf::NativeFile& file) {
  return file.find_section(".debug_info") != nullptr ||
         file.find_section(".zdebug_info") != nullptr;
}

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

class Namer::File : Pinned {
 public:
  explicit File(std::shared_ptr<const Binary> binary) : binary_(std::move(binary)) {
    const elf::NativeFile& file = binary_->file;
    ignoring_damage([&] { go_ = GoTable::read(file); });
    ignoring_damage([&] { symbols_.add(file); });
    ignoring_damage([&] {
      if (!has_dwarf(file)) debug_file_ = find_debug_file(*binary_);
      if (!has_dwarf(file) && !debug_file_) debug_file_ = fetch_debug_file(*binary_);
      if (!debug_file_) debug_file_ = unpack_mini_debug_info(file);
      if (debug_file_) symbols_.add(*debug_file_);
    });
  }

  void name(Location& location) {
    if (go_) ignoring_damage([&] { location.lines = go_->lines_at(location.address); });
    if (!location.lines.empty()) {
      location.kind = "go";
      return;
    }
    ignoring_damage([&] {
      for (elf::SourcePlace& place : find_places(location.address))
        location.lines.push_back(
            {readable_name(place.function), std::move(place.file), place.line});
    });
    if (location.lines.empty()) location.lines.emplace_back();
    // The symbol is what callers know it by, whatever its source calls it.
    const std::string_view symbol = symbols_.find(location.address);
    if (!symbol.empty()) location.lines.back().function = readable_name(symbol);
    if (location.lines.back().function.empty() && returns_from_signal(location.address))
      location.lines = {{"[signal frame]"}};
    for (Line& line : location.lines) {
      if (line.function.empty())
        line.function = name_by_address(binary_->path, find_start(location.address));
    }
  }

  std::uint64_t last_round = 0;

 private:
  std::vector<elf::SourcePlace> find_places(std::uint64_t address) {
    const elf::NativeFile& file =
        debug_file_ && has_dwarf(*debug_file_) ? *debug_file_ : binary_->file;
    if (!std::exchange(has_tried_dwarf_, true) && has_dwarf(file)) dwarf_.emplace(file);
    return dwarf_ ? dwarf_->find(address) : std::vector<elf::SourcePlace>();
  }

  bool returns_from_signal(std::uint64_t address) const {
    constexpr std::string_view kCode("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);  // rt_sigreturn
    Bytes code;
    ignoring_damage([&] { code = binary_->file.read_at(address, kCode.size() + 1); });
    return as_text(code).starts_with(kCode) || as_text(code).ends_with(kCode);
  }

  // So that all samples in one nameless function add up.
  std::uint64_t find_start(std::uint64_t address) {
    if (!functions_) ignoring_damage([&] { functions_.emplace() = list_functions(binary_->file); });
    const AddressRange* function = functions_ ? find_range(*functions_, address) : nullptr;
    return function == nullptr ? address : function->start;
  }

  std::shared_ptr<const Binary> binary_;
  std::optional<elf::NativeFile> debug_file_;
  std::optional<GoTable> go_;
  SymbolTable symbols_;
  std::optional<elf::DebugInfo> dwarf_;
  bool has_tried_dwarf_ = false;
  std::optional<std::vector<AddressRange>> functions_;
};

Namer::Namer() = default;
Namer::~Namer() = default;

std::vector<Line> Namer::name_in_kernel(std::uint64_t address) {
  if (!kernel_) ignoring_damage([&] { kernel_.emplace().add_kernel(); });
  const std::string_view symbol = kernel_->find(address);
  return {{symbol.empty() ? "[kernel]" : readable_name(symbol)}};
}

void Namer::name(Profile& profile) {
  constexpr std::uint64_t kRoundsKept = 12;
  // Modules come and go.
  if (++rounds_ % (10 * kRoundsKept) == 0) kernel_.reset();
  for (Location& location : profile.locations.edit()) {
    if (location.kind == kKernel) location.lines = name_in_kernel(location.address);
    if (!location.module) continue;
    const Module& module = profile.modules[*location.module];
    if (!module.binary) {
      location.lines = {{name_by_address(module.path, location.address)}};
      continue;
    }
    std::unique_ptr<File>& file = files_[module.binary.get()];
    if (!file) file = std::make_unique<File>(module.binary);
    file->last_round = rounds_;
    file->name(location);
  }
  std::erase_if(files_,
                [&](const auto& each) { return each.second->last_round + kRoundsKept < rounds_; });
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

}  // namespace skep::profile
