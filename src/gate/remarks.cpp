#include "gate/remarks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"

namespace skep::gate {
namespace {

using Trouble = Assessment::Trouble;

std::string describe_borrowing(const Prediction& prediction) {
  return prediction.borrows_types
             ? "the answer rests on another kernel's types, from " + prediction.types_used
             : "the answer rests on another kernel's configuration";
}

std::string describe_trouble(const VerifyReport& report, const Prediction& prediction,
                             Trouble trouble, const Wording& wording) {
  const std::uint32_t processed = prediction.verdict.statistics.processed;
  switch (trouble) {
    case Trouble::kNone: return "";
    case Trouble::kOverBudget:
      return fmt::format("over the budget of {}%: it uses {}",
                         report.demands.most_percent.value_or(0),
                         as_percent(processed, verifier::kBudget));
    case Trouble::kGrown:
      return fmt::format("it grew by more than {}%, from {} processed instructions to {}",
                         report.demands.most_growth_percent.value_or(0),
                         prediction.processed_before.value_or(0), processed);
    case Trouble::kBorrowed: return describe_borrowing(prediction);
    default: break;
  }
  std::string text = prediction.verdict.message.text(wording);
  if (text.empty() && prediction.real)
    text = "the real kernel says: " + prediction.real->message.text(wording);
  if (prediction.answer_before == verifier::Answer::kAccept)
    text += "\n  the baseline has it as accepted";
  if (prediction.borrows()) text += "\n  " + describe_borrowing(prediction);
  return text;
}

struct Totals {
  const AskedKernel* kernel = nullptr;
  std::size_t programs = 0;
  std::size_t accepted = 0;
  std::size_t failures = 0;
  bool borrows = false;
  const Prediction* dearest = nullptr;
};

// In the order in which the kernels were asked for.
std::vector<Totals> add_up(const VerifyReport& report) {
  std::vector<Totals> all;
  const auto totals_of = [&](const AskedKernel& kernel) -> Totals& {
    const auto found =
        std::ranges::find(all, kernel.name, [](const Totals& each) { return each.kernel->name; });
    return found != all.end() ? *found : all.emplace_back(Totals{&kernel});
  };
  for (const Prediction& each : report.verification.predictions) {
    Totals& totals = totals_of(each.kernel);
    ++totals.programs;
    totals.accepted += each.verdict.answer == verifier::Answer::kAccept ? 1 : 0;
    totals.failures += report.assess(each).has_failed() ? 1 : 0;
    totals.borrows = totals.borrows || each.borrows();
    if (totals.dearest == nullptr ||
        each.verdict.statistics.processed > totals.dearest->verdict.statistics.processed)
      totals.dearest = &each;
  }
  for (const Finding& each : report.verification.findings)
    totals_of(each.kernel).failures += has_failed(each) ? 1 : 0;
  return all;
}

std::string name_kernel(const AskedKernel& kernel) {
  const Architecture architecture = kernel.profile.architecture();
  const std::string& name = kernel.profile.name();
  const bool is_plain = architecture == Architecture::kX86 || name.ends_with(name_of(architecture));
  return is_plain ? name : fmt::format("{}/{}", name, name_of(architecture));
}

}  // namespace

std::string Remark::heading() const {
  return fmt::format("{} on {}{}", is_of_program ? subject : "the object", join(kernels, ", "),
                     excuse.empty() ? "" : fmt::format(" ({})", excuse));
}

Remark remark_on(const VerifyReport& report, const Prediction& prediction, const Wording& wording) {
  constexpr std::array kRules{"", "reject", "unknown", "budget", "growth", "borrowed"};
  const Assessment assessment = report.assess(prediction);
  Remark remark{.subject = prediction.name,
                .rule = kRules.at(static_cast<std::size_t>(assessment.trouble)),
                .excuse = assessment.excuse,
                .is_of_program = true,
                .message = describe_trouble(report, prediction, assessment.trouble, wording),
                .source = prediction.verdict.source,
                .kernels = {name_kernel(prediction.kernel)}};
  if (assessment.trouble != Trouble::kNone)
    remark.weight = assessment.has_failed() ? Remark::Weight::kFailure : Remark::Weight::kExcused;
  return remark;
}

Remark remark_on(const Finding& finding, const Wording& wording) {
  Remark remark{.subject = finding.subject,
                .rule = name_of(finding.kind),
                .excuse = finding.is_known ? "known" : "",
                .message = finding.message.text(wording),
                .source = finding.source,
                .kernels = {name_kernel(finding.kernel)}};
  if (finding.is_fault)
    remark.weight = finding.is_known ? Remark::Weight::kExcused : Remark::Weight::kFailure;
  return remark;
}

std::vector<Remark> gather_remarks(std::span<const VerifyReport> reports, const Wording& wording) {
  std::vector<Remark> remarks;
  for (std::size_t index = 0; index < reports.size(); ++index) {
    std::map<std::tuple<std::string, std::string, std::string_view>, std::size_t> places;
    const auto add = [&](Remark remark) {
      if (remark.message.empty()) return;
      remark.report = index;
      const auto [place, is_new] =
          places.try_emplace({remark.subject, remark.message, remark.excuse}, remarks.size());
      if (is_new) {
        remarks.push_back(std::move(remark));
      } else {
        remarks[place->second].kernels.push_back(remark.kernels.front());
      }
    };
    const VerifyReport& report = reports[index];
    for (const Prediction& each : report.verification.predictions)
      add(remark_on(report, each, wording));
    for (const Finding& each : report.verification.findings) add(remark_on(each, wording));
  }
  return remarks;
}

std::vector<Remark> fold_remarks(std::vector<Remark> remarks) {
  using Likeness = std::tuple<std::size_t, std::string, std::vector<std::string>, std::string_view>;
  std::map<Likeness, std::size_t> firsts;
  std::map<std::size_t, std::vector<std::string>> others;
  std::vector<Remark> folded;
  for (Remark& each : remarks) {
    const Likeness likeness{each.report, each.message.substr(0, each.message.find('\n')),
                            each.kernels, each.excuse};
    const auto [first, is_new] = firsts.try_emplace(likeness, folded.size());
    if (is_new || !each.is_of_program) {
      folded.push_back(std::move(each));
    } else {
      others[first->second].push_back(each.subject);
    }
  }
  for (const auto& [index, names] : others)
    folded[index].message += "\n  the same goes for " + list_some(names);
  return folded;
}

std::string mark_kernel(const AskedKernel& kernel) {
  if (kernel.profile.is_estimate()) return name_kernel(kernel) + '~';
  return name_kernel(kernel) + (kernel.profile.is_checked() ? "" : "*");
}

std::vector<std::string> list_caveats(std::span<const VerifyReport> reports) {
  std::set<std::string> caveats;
  std::map<std::string, std::vector<std::string>> borrowers;
  for (const VerifyReport& report : reports) {
    for (const Prediction& each : report.verification.predictions) {
      const std::string kernel = mark_kernel(each.kernel);
      if (kernel.ends_with('*')) caveats.insert("* not checked against a real kernel");
      if (kernel.ends_with('~'))
        caveats.insert(
            "~ an estimate from what is public; for exact answers, run skep kernel capture there");
      const auto note = [&](const std::string& what) {
        if (std::ranges::count(borrowers[what], kernel) == 0) borrowers[what].push_back(kernel);
      };
      if (each.borrows_types) note("the types in " + each.types_used);
      if (each.borrows_config) note("this machine's configuration");
    }
  }
  std::vector<std::string> lines(caveats.begin(), caveats.end());
  for (const auto& [what, kernels] : borrowers)
    lines.push_back(
        fmt::format("For {}, the answers marked \"borrowed\" rest on {}, and may be wrong.",
                    join(kernels, ", "), what));
  return lines;
}

std::string as_percent(std::uint64_t part, std::uint64_t whole) {
  return fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) /
                                    static_cast<double>(std::max<std::uint64_t>(whole, 1)));
}

std::vector<Row> summarise(std::span<const VerifyReport> reports) {
  std::vector<Row> rows{{"OBJECT", "KERNEL", "RESULT", "ACCEPTED", "BUDGET", "COSTLIEST"}};
  for (const VerifyReport& report : reports) {
    for (const Totals& each : add_up(report)) {
      const std::uint32_t processed = each.dearest->verdict.statistics.processed;
      rows.push_back({report.verification.object, mark_kernel(*each.kernel),
                      fmt::format("{}{}", each.failures == 0 ? "pass" : "FAIL",
                                  each.borrows ? " (borrowed)" : ""),
                      fmt::format("{} of {}", each.accepted, each.programs),
                      as_percent(processed, verifier::kBudget),
                      processed == 0 ? "" : each.dearest->name});
    }
  }
  return rows;
}

std::vector<Row> list_changes(std::span<const VerifyReport> reports) {
  constexpr std::size_t kMostRows = 20;
  std::multimap<std::int64_t, Row, std::greater<>> by_size;
  for (const VerifyReport& report : reports) {
    for (const Prediction& each : report.verification.predictions) {
      if (!each.answer_before) continue;
      const std::int64_t before = each.processed_before.value_or(0);
      const std::int64_t now = each.verdict.statistics.processed;
      const bool is_same = each.answer_before == each.verdict.answer;
      if (is_same && (now == before || each.verdict.answer != verifier::Answer::kAccept)) continue;
      by_size.emplace(
          is_same ? std::abs(now - before) : INT64_MAX,
          Row{report.verification.object, each.name, mark_kernel(each.kernel),
              is_same ? std::to_string(before) : std::string(name_of(*each.answer_before)),
              is_same ? std::to_string(now) : std::string(name_of(each.verdict.answer)),
              is_same ? fmt::format("{}{}", now > before ? '+' : '-',
                                    as_percent(std::abs(now - before), before))
                      : ""});
    }
  }
  std::vector<Row> rows{{"OBJECT", "PROGRAM", "KERNEL", "BASELINE", "NOW", "CHANGE"}};
  for (auto& [size, row] : by_size) {
    if (rows.size() <= kMostRows) rows.push_back(std::move(row));
  }
  if (by_size.size() > kMostRows)
    rows.push_back({fmt::format("and {} more", by_size.size() - kMostRows), "", "", "", "", ""});
  return rows;
}

}  // namespace skep::gate
