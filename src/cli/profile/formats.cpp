#include "cli/profile/formats.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "profiler/export/measure.h"

namespace skep::cli {
namespace {

struct FormatRow {
  std::string_view name;
  ProfileFormat format;
  std::string_view usual_path;  // Empty for standard output.
  bool has_one_event = false;
};

constexpr auto kProfileFormats = std::to_array<FormatRow>({
    {"html", ProfileFormat::kHtml, "profile.html"},
    {"svg", ProfileFormat::kSvg, "profile.svg", true},
    {"text", ProfileFormat::kText, ""},
    {"folded", ProfileFormat::kFolded, "", true},
    {"pprof", ProfileFormat::kPprof, "profile.pprof"},
    {"speedscope", ProfileFormat::kSpeedscope, "profile.speedscope.json"},
    {"firefox", ProfileFormat::kFirefox, "profile.firefox.json", true},
});

const FormatRow& row_of(ProfileFormat format) {
  return *std::ranges::find(kProfileFormats, format, &FormatRow::format);
}

// In lower case, and without its dot. What has no letter, such as a date, is no ending.
std::string ending_of(std::string_view path) {
  const std::string_view name = file_name(path);
  const std::size_t dot = name.rfind('.');
  std::string ending(dot == std::string_view::npos || dot == 0 ? "" : name.substr(dot + 1));
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending.find_first_not_of("0123456789-_") == std::string::npos ? "" : ending;
}

// Endings that promise what we do not write. Others, such as those of mktemp(1), promise nothing.
bool is_of_another_format(std::string_view ending) {
  const auto others = {"png",        "jpg",       "jpeg", "gif", "pdf", "json", "xml",
                       "csv",        "tsv",       "yaml", "md",  "dot", "jfr",  "data",
                       "cpuprofile", "callgrind", "gz",   "xz",  "zst", "bz2",  "zip"};
  return std::ranges::find(others, ending) != others.end();
}

ProfileFormat choose_format(const OutputFlags& flags, ProfileFormat usual) {
  if (!flags.format.empty()) {
    const auto* row = std::ranges::find(kProfileFormats, flags.format, &FormatRow::name);
    if (row != kProfileFormats.end()) return row->format;
    fail("--format {}: the formats are html, svg, text, folded, pprof, speedscope and firefox",
         flags.format);
  }
  if (flags.path.empty() || flags.path == "-") return usual;
  const std::optional<ProfileFormat> format = format_of_path(flags.path);
  if (!format && is_of_another_format(ending_of(flags.path)))
    fail(
        "{}: end the name in .html, .svg, .folded, .pprof, .speedscope.json or .firefox.json, or "
        "choose with --format",
        flags.path);
  return format.value_or(ProfileFormat::kHtml);
}

profiler::SourceFolders choose_sources(const OutputFlags& flags) {
  std::error_code error;
  for (const std::string& folder : flags.source_folders) {
    if (!std::filesystem::is_directory(folder, error))
      fail("--source-dir {}: no such folder", folder);
  }
  if (!flags.source_folders.empty()) return {flags.source_folders, true};
  // Every file is under the root, so being there chooses none.
  if (flags.has_no_source || std::filesystem::current_path(error) == "/") return {};
  return {{"."}};
}

}  // namespace

std::optional<ProfileFormat> format_of_path(std::string_view path) {
  const auto is_among = [](std::string_view ending, std::initializer_list<std::string_view> all) {
    return std::ranges::find(all, ending) != all.end();
  };
  const std::string ending = ending_of(path);
  if (is_among(ending, {"", "html", "htm"})) return ProfileFormat::kHtml;
  if (is_among(ending, {"folded", "txt", "collapsed"})) return ProfileFormat::kFolded;
  if (is_among(ending, {"pprof", "prof", "pb", "pgo"})) return ProfileFormat::kPprof;
  if (ending == "svg") return ProfileFormat::kSvg;
  const std::string inner = ending_of(path.substr(0, path.rfind('.')));
  const std::string& viewer = ending == "json" ? inner : ending;
  if (viewer == "speedscope") return ProfileFormat::kSpeedscope;
  if (viewer == "firefox") return ProfileFormat::kFirefox;
  // Of our formats only pprof is compressed.
  if (ending == "gz" &&
      !is_among(inner, {"html", "htm", "folded", "txt", "collapsed", "svg", "json"}))
    return ProfileFormat::kPprof;
  return std::nullopt;
}

ProfileOutput::ProfileOutput(const OutputFlags& flags, ProfileFormat usual)
    : format_(choose_format(flags, usual)),
      options_{flags.with_lines, choose_sources(flags), flags.most_functions},
      path_(flags.path.empty() ? row_of(format_).usual_path : flags.path) {
  if (path_ == "-") path_.clear();
  if (!path_.empty()) file_.emplace(path_);
}

void ProfileOutput::write(const profiler::Profile& profile, const std::string& title) {
  const profiler::Measure first = measures_of(profile).front();
  if (row_of(format_).has_one_event && first.events.size() < profile.events.size())
    write_notice(fmt::format(
        "{} holds one event, and has {}; skep report --event chooses another from a pprof file",
        row_of(format_).name, first.name));
  const std::string contents = as_format(profile, format_, title, options_);
  if (file_) {
    file_->write(bytes_in(contents));
    file_->commit();
  } else {
    write_output(contents);
    flush_output();
  }
}

}  // namespace skep::cli
