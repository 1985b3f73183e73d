#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/verify/report.h"
#include "cli/wording.h"
#include "formats/table.h"
#include "gate/remarks.h"

namespace skep::cli {
namespace {

using gate::as_percent;
using gate::Remark;

std::string explain_briefly(const VerifyReport& report, const Prediction& prediction) {
  const Remark remark = gate::remark_on(report, prediction, word_as_flag);
  std::string reason = prediction.verdict.statistics.processed > verifier::kBudget
                           ? "too many instructions to process"
                           : prediction.verdict.cause.text(word_as_flag);
  if (remark.rule == "budget" || remark.rule == "growth") reason = remark.message;
  if (!remark.excuse.empty()) reason = fmt::format("({}) {}", remark.excuse, reason);
  return prediction.borrows() ? "(borrowed) " + reason : reason;
}

std::string tabulate(const VerifyReport& report) {
  const std::vector<Prediction>& predictions = report.verification.predictions;
  const bool compares = std::ranges::any_of(
      predictions, [](const Prediction& each) { return each.processed_before.has_value(); });
  std::vector<Row> rows{{"PROGRAM", "SIZE", "KERNEL", "VERDICT", "PROCESSED", "BUDGET",
                         compares ? "CHANGE" : "", predictions.front().real ? "REAL KERNEL" : "",
                         ""}};
  for (const Prediction& each : predictions) {
    const std::uint32_t processed = each.verdict.statistics.processed;
    std::string change = compares ? "new" : "";
    if (each.processed_before)
      change = fmt::format("{:+}", std::int64_t{processed} - *each.processed_before);
    const std::string real =
        each.real ? fmt::format("{}: {} {}", each.real->kernel, name_of(each.real->answer),
                                each.real->processed ? std::to_string(*each.real->processed) : "")
                  : "";
    rows.push_back({each.name, each.program ? std::to_string(each.program->code.size()) : "-",
                    gate::mark_kernel(each.kernel), std::string(name_of(each.verdict.answer)),
                    std::to_string(processed), as_percent(processed, verifier::kBudget), change,
                    real, explain_briefly(report, each)});
  }
  return lay_out(rows).substr(1);
}

std::string tell_caveats(std::span<const VerifyReport> reports) {
  std::string text;
  for (const std::string& line : gate::list_caveats(reports)) text += line + '\n';
  return text;
}

// It is worth a line only if there is one file.
std::string tell_types_used(const VerifyReport& report) {
  std::set<std::string> files;
  for (const Prediction& each : report.verification.predictions) {
    if (!each.types_used.empty() && !each.borrows_types) files.insert(each.types_used);
  }
  return files.size() == 1 ? fmt::format("The kernel's types came from {}.\n", *files.begin()) : "";
}

std::string tell_remarks(const VerifyReport& report) {
  std::string text;
  std::string notes;
  for (const Remark& each : gate::gather_remarks({&report, 1}, word_as_flag)) {
    if (each.weight == Remark::Weight::kNote) {
      notes += fmt::format("note, on {}: {}\n", join(each.kernels, ", "), each.message);
    } else if (each.rule != "budget" && each.rule != "growth") {
      text += fmt::format("\n{}:\n{}\n", each.heading(), each.message);
    }
  }
  for (const Prediction& each : report.verification.predictions) {
    if (!each.real || each.real->message.empty()) continue;
    const bool is_told =
        each.verdict.message.empty() && each.real->answer == sys::KernelVerdict::Answer::kReject;
    if (!is_told)
      text += fmt::format("\n{} on the real {}:\n{}\n", each.name, each.real->kernel,
                          each.real->message.text(word_as_flag));
  }
  return notes.empty() ? text : text + '\n' + notes;
}

std::string explain_budget(const Prediction& prediction, const verifier::Budget& budget) {
  const std::uint32_t total = prediction.verdict.statistics.processed;
  std::vector<Row> rows{{"CAUSED", "SHARE", "VISITS", "KIND", "WHAT"}};
  for (const verifier::Consumer& each : budget.consumers)
    rows.push_back({std::to_string(each.caused), as_percent(each.caused, total),
                    std::to_string(each.visits), each.kind, each.name});
  std::string text =
      fmt::format("\nWhat made {} process {} instructions of {}:\n{}",
                  prediction.kernel.profile.name(), total, prediction.name, lay_out(rows));
  if (!budget.blockers.empty()) text += "\nWhat kept paths from being pruned:\n";
  for (const verifier::Blocker& each : budget.blockers) {
    text += fmt::format("\n  {}, {} at {}\n    it was {}\n", each.holder,
                        count_of(each.count, "time"), each.place, each.example);
    if (!each.origin.empty()) text += fmt::format("    it comes from {}\n", each.origin);
  }
  return text;
}

}  // namespace

std::string verdicts_as_text(std::span<const VerifyReport> reports, bool explains) {
  std::string text;
  for (const VerifyReport& report : reports) {
    if (reports.size() > 1)
      text += fmt::format("{}== {}\n", text.empty() ? "" : "\n", report.verification.object);
    text += tabulate(report) + tell_caveats({&report, 1}) + tell_types_used(report) +
            tell_remarks(report);
    for (std::size_t i = 0; explains && i < report.budgets.size(); ++i)
      text += explain_budget(report.verification.predictions[i], report.budgets[i]);
  }
  return printable(text);
}

std::string summary_as_text(std::span<const VerifyReport> reports) {
  std::string text = lay_out(gate::summarise(reports)).substr(1) + tell_caveats(reports) +
                     lay_out(gate::list_changes(reports));
  std::size_t excused = 0;
  std::size_t notes = 0;
  for (const Remark& each : gate::fold_remarks(gate::gather_remarks(reports, word_as_flag))) {
    if (each.weight == Remark::Weight::kFailure) {
      text += fmt::format("\n{}: {}:\n{}\n", reports[each.report].verification.object,
                          each.heading(), each.message);
    } else {
      ++(each.weight == Remark::Weight::kNote ? notes : excused);
    }
  }
  std::vector<std::string> hidden;
  if (excused != 0) hidden.push_back(count_of(excused, "optional or known failure"));
  if (notes != 0) hidden.push_back(count_of(notes, "note"));
  if (!hidden.empty()) text += fmt::format("\n--verbose shows {}.\n", join(hidden, " and "));
  return printable(text);
}

}  // namespace skep::cli
