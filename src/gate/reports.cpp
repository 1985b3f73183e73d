#include "gate/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "formats/junit.h"
#include "formats/markdown.h"
#include "formats/sarif.h"
#include "gate/remarks.h"

namespace skep::gate {
namespace {

using Weight = Remark::Weight;

constexpr auto kSarifRules = std::to_array<SarifRule>({
    {"reject", "A kernel rejects the program",
     "The kernel's verifier refuses this program, or the kernel lacks a map or a target that it "
     "needs."},
    {"unknown", "The verdict is not known",
     "The program uses something that skep does not model, or that it was not told of."},
    {"budget", "The program uses too much of the verifier's budget",
     "A kernel gives up after processing a million instructions. skep verify can explain what "
     "uses them."},
    {"growth", "The program costs more than in the baseline",
     "The verifier processes more instructions than max-growth allows. Reduce them, or update the "
     "baseline."},
    {"borrowed", "The verdict rests on another kernel's types",
     "The kernel's own BTF or configuration could not be had, and strict checking is on."},
    {"map", "A map needs attention",
     "A loader creates every map of an object, whether or not a program uses it."},
    {"btf", "A kernel refuses the object's BTF",
     "Without BTF, maps cannot hold locks, timers or kptrs, and functions cannot be global or "
     "callbacks."},
    {"shared_map", "Programs cannot share a map",
     "All programs that use one program array, device map or CPU map must be of one kind."},
    {"one_of", "No alternative loads",
     "The project file lists programs of which one must load on each kernel."},
});

JunitCase as_case(const VerifyReport& report, const Remark& remark, std::string name) {
  using enum JunitCase::Result;
  JunitCase made{.name = std::move(name), .path = report.verification.object};
  if (remark.weight == Weight::kNote) return made;
  made.result = remark.weight == Weight::kExcused ? kSkipped : kFailure;
  made.summary = remark.message.substr(0, remark.message.find('\n'));
  if (!remark.excuse.empty()) made.summary = fmt::format("{}: {}", remark.excuse, made.summary);
  made.details = remark.message;
  return made;
}

// The working directory, unless that lies inside the project.
std::filesystem::path find_source_root(const Project& project) {
  const std::filesystem::path here = std::filesystem::current_path();
  const std::filesystem::path folder = std::filesystem::weakly_canonical(here / project.folder);
  return here.lexically_relative(folder).string().starts_with("..") ? here : folder;
}

// An object may have been built elsewhere, as in a container, so the end of its path will do.
std::string locate_source(const std::filesystem::path& root, const std::filesystem::path& file) {
  std::string path = file.lexically_normal();
  if (file.is_absolute()) {
    std::string inside = std::filesystem::path(path).lexically_relative(root);
    if (!inside.starts_with("..")) return inside;
  }
  for (std::string_view end = path;; end.remove_prefix(end.find('/') + 1)) {
    if (!end.starts_with('/') && !end.starts_with("..") && file_exists(root / end))
      return std::string(end);
    if (end.find('/') == std::string_view::npos) return path;
  }
}

std::string tell_in_markdown(std::span<const VerifyReport> reports, std::span<const Remark> remarks,
                             Weight weight) {
  // GitHub takes a summary of at most 1 MiB.
  constexpr std::size_t kMostBytes = 200'000;
  std::string text;
  std::size_t left_out = 0;
  for (const Remark& each : remarks) {
    if (each.weight != weight) continue;
    const std::string heading =
        markdown::text(reports[each.report].verification.object + ": " + each.heading());
    if (text.size() > kMostBytes) {
      ++left_out;
    } else if (weight == Weight::kNote) {
      text += fmt::format("- {}: {}\n", heading, markdown::text(each.message));
    } else {
      text += fmt::format("**{}**\n\n{}", heading, markdown::code_block(each.message));
    }
  }
  return left_out == 0 ? text : text + fmt::format("\nThere are {} more.\n\n", left_out);
}

}  // namespace

std::string as_junit(std::span<const VerifyReport> reports, const Wording& wording) {
  std::vector<JunitCase> cases;
  for (const VerifyReport& report : reports) {
    for (const Prediction& each : report.verification.predictions) {
      cases.push_back(as_case(report, remark_on(report, each, wording),
                              fmt::format("{} on {}", each.name, each.kernel.name)));
      const std::uint32_t processed = each.verdict.statistics.processed;
      cases.back().output = fmt::format("{} on {}: {} processed instructions, {} of the budget{}",
                                        name_of(each.verdict.answer), mark_kernel(each.kernel),
                                        processed, as_percent(processed, verifier::kBudget),
                                        each.borrows() ? " (borrowed)" : "");
    }
    for (const Finding& each : report.verification.findings) {
      if (!each.is_fault) continue;
      cases.push_back(
          as_case(report, remark_on(each, wording),
                  fmt::format("{} {} on {}", name_of(each.kind), each.subject, each.kernel.name)));
    }
  }
  return write_junit(cases);
}

std::string as_sarif(const Project& project, std::span<const VerifyReport> reports,
                     const Wording& wording) {
  using enum SarifResult::Level;
  constexpr std::array kLevels{kNote, kWarning, kError};
  const std::filesystem::path root = find_source_root(project);
  std::vector<SarifResult> results;
  for (const Remark& each : gather_remarks(reports, wording)) {
    const GatedObject& object = project.objects[each.report];
    const SourceLine source = each.source.value_or(
        SourceLine{std::filesystem::absolute(object.options.workspace.objects.front())});
    results.push_back(
        {.rule = each.rule,
         .level = kLevels.at(static_cast<std::size_t>(each.weight)),
         .message = fmt::format("{}: {}: {}", object.name, each.heading(), each.message),
         .path = locate_source(root, source.file),
         .line = source.line,
         .column = source.column,
         .subject = fmt::format("{}/{}", object.name, each.subject)});
  }
  return write_sarif({"skep", SKEP_VERSION, root, kSarifRules, results});
}

std::string as_markdown(std::span<const VerifyReport> reports, const Wording& wording) {
  const Tally tally = count_checks(reports);
  std::string text =
      tally.failures == 0
          ? fmt::format("## skep verify: {} passed\n\n", count_of(tally.checks, "check"))
          : fmt::format("## skep verify: {} of {} failed\n\n", tally.failures,
                        count_of(tally.checks, "check"));
  text += markdown::table(summarise(reports));
  for (const std::string& caveat : list_caveats(reports)) text += markdown::text(caveat) + "\n\n";

  const std::vector<Remark> remarks = fold_remarks(gather_remarks(reports, wording));
  if (tally.failures != 0)
    text += "### Failures\n\n" + tell_in_markdown(reports, remarks, Weight::kFailure);
  if (const std::vector<Row> changes = list_changes(reports); changes.size() > 1)
    text += "### Changes since the baseline\n\n" + markdown::table(changes);
  for (const auto& [weight, title] : {std::pair{Weight::kExcused, "Optional or known failures"},
                                      std::pair{Weight::kNote, "Notes"}}) {
    const auto count = std::ranges::count(remarks, weight, &Remark::weight);
    if (count == 0) continue;
    text += fmt::format("<details><summary>{} ({})</summary>\n\n{}\n</details>\n\n", title, count,
                        tell_in_markdown(reports, remarks, weight));
  }
  return text;
}

}  // namespace skep::gate
