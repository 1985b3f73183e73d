#include <algorithm>

#include "base/json_writer.h"
#include "loader/verify_report.h"

namespace skep {
namespace {

void write_budget(JsonWriter& out, const verifier::Budget& budget) {
  out.key("costs").begin_array();
  for (const verifier::Consumer& each : budget.consumers)
    out.begin_object()
        .key("kind")
        .string(each.kind)
        .key("name")
        .string(each.name)
        .key("caused")
        .number(each.caused)
        .key("visits")
        .number(each.visits)
        .end_object();
  out.end_array().key("obstacles").begin_array();
  for (const verifier::Blocker& each : budget.blockers) {
    out.begin_object()
        .key("place")
        .string(each.place)
        .key("holder")
        .string(each.holder)
        .key("count")
        .number(each.count);
    out.key("example").string(each.example).key("origin").string(each.origin).end_object();
  }
  out.end_array();
}

void write_path(JsonWriter& out, const std::string& path) {
  path.empty() ? out.null() : out.string(path);
}

void write_prediction(JsonWriter& out, const Prediction& each, const Wording& wording) {
  const verifier::Statistics& statistics = each.verdict.statistics;
  const std::vector<std::uint32_t>& depths = each.verdict.stack_depths;
  out.key("name")
      .string(each.name)
      .key("kernel")
      .string(each.kernel.name)
      .key("profile")
      .string(each.kernel.profile.name());
  out.key("verdict")
      .string(name_of(each.verdict.answer))
      .key("insns")
      .number(each.program ? each.program->code.size() : 0);
  out.key("processed_insns")
      .number(statistics.processed)
      .key("total_states")
      .number(statistics.total_states);
  out.key("peak_states")
      .number(statistics.peak_states)
      .key("max_states_per_insn")
      .number(statistics.max_states_per_instruction);
  out.key("stack_depth")
      .number(depths.empty() ? 0 : std::ranges::max(depths))
      .key("stack_depths")
      .begin_array();
  for (const std::uint32_t depth : depths) out.number(depth);
  out.end_array().key("message").string(each.verdict.message.text(wording));
  write_path(out.key("btf"), each.types_used);
  out.key("borrowed_btf").boolean(each.borrows_types);
  out.key("borrowed_kconfig").boolean(each.borrows_config);
  out.key("estimated").boolean(each.kernel.profile.is_estimate());
  out.key("arch").string(name_of(each.kernel.profile.architecture()));
  out.key("optional").boolean(each.need != Need::kRequired);
  if (each.answer_before) out.key("verdict_before").string(name_of(*each.answer_before));
  if (each.processed_before) out.key("processed_insns_before").number(*each.processed_before);
  if (!each.real) return;
  out.key("real")
      .begin_object()
      .key("kernel")
      .string(each.real->kernel)
      .key("verdict")
      .string(name_of(each.real->answer));
  out.key("processed_insns")
      .literal(each.real->processed ? std::to_string(*each.real->processed) : "null");
  out.key("message").string(each.real->message.text(wording)).end_object();
}

void write_findings(JsonWriter& out, std::span<const VerifyReport> reports, bool wants_faults,
                    const Wording& wording) {
  out.begin_array();
  for (const VerifyReport& report : reports) {
    for (const Finding& each : report.verification.findings) {
      if (each.is_fault != wants_faults) continue;
      out.begin_object().key("object").string(report.verification.object);
      out.key("kernel").string(each.kernel.name).key("profile").string(each.kernel.profile.name());
      out.key("kind").string(name_of(each.kind)).key("subject").string(each.subject);
      out.key("message").string(each.message.text(wording));
      if (wants_faults) out.key("passed").boolean(!has_failed(each));
      out.end_object();
    }
  }
  out.end_array();
}

bool has_grown(const Prediction& prediction, std::optional<double> most_percent) {
  // Any change is a large share of a program that costs next to nothing.
  constexpr std::uint32_t kNegligible = 1000;
  const std::uint32_t processed = prediction.verdict.statistics.processed;
  return most_percent && prediction.answer_before == verifier::Answer::kAccept &&
         processed > kNegligible &&
         processed > prediction.processed_before.value_or(0) * (1 + (*most_percent / 100));
}

std::string_view find_excuse(const Prediction& prediction, bool is_strict) {
  // What loaded once is missed, even if it is optional.
  if (prediction.answer_before == verifier::Answer::kAccept) return "";
  if (prediction.need == Need::kDeclaredOptional ||
      (prediction.need == Need::kOptionalSection && !is_strict))
    return "optional";
  return prediction.answer_before == prediction.verdict.answer ? "known" : "";
}

}  // namespace

Assessment VerifyReport::assess(const Prediction& prediction) const {
  using enum Assessment::Trouble;
  const verifier::Answer answer = prediction.verdict.answer;
  Assessment found;
  if (answer != verifier::Answer::kAccept ||
      (prediction.real && prediction.real->answer == sys::KernelVerdict::Answer::kReject)) {
    found = {answer == verifier::Answer::kUnknown ? kUnknown : kRejected,
             find_excuse(prediction, demands.is_strict)};
  } else if (is_over_budget(prediction)) {
    found = {kOverBudget};
  } else if (has_grown(prediction, demands.most_growth_percent)) {
    found = {kGrown};
  }
  return !found.has_failed() && prediction.borrows() && demands.is_strict ? Assessment{kBorrowed}
                                                                          : found;
}

Tally count_checks(std::span<const VerifyReport> reports) {
  Tally tally;
  const auto count = [&](bool is_failure) {
    tally = {tally.checks + 1, tally.failures + (is_failure ? 1 : 0)};
  };
  for (const VerifyReport& report : reports) {
    for (const Prediction& each : report.verification.predictions)
      count(report.assess(each).has_failed());
    for (const Finding& each : report.verification.findings) {
      if (each.is_fault) count(has_failed(each));
    }
  }
  return tally;
}

void VerifyReport::add_budgets(const elf::SourceFunctions& functions) {
  for (const Prediction& each : verification.predictions) {
    budgets.push_back(each.program ? account_for(*each.program, each.verdict, functions)
                                   : verifier::Budget{});
  }
}

std::string as_json(std::span<const VerifyReport> reports, const Wording& wording) {
  JsonWriter out;
  std::string types_used;
  out.begin_object().key("programs").begin_array();
  for (const VerifyReport& report : reports) {
    for (std::size_t i = 0; i < report.verification.predictions.size(); ++i) {
      const Prediction& each = report.verification.predictions[i];
      write_prediction(out.begin_object(), each, wording);
      out.key("object").string(report.verification.object);
      out.key("passed").boolean(!report.assess(each).has_failed());
      if (report.demands.most_percent) out.key("over_budget").boolean(report.is_over_budget(each));
      if (!report.budgets.empty()) write_budget(out, report.budgets[i]);
      out.end_object();
      if (!each.types_used.empty()) types_used = each.types_used;
    }
  }
  write_path(out.end_array().key("btf"), types_used);
  write_findings(out.key("faults"), reports, true, wording);
  write_findings(out.key("notes"), reports, false, wording);
  out.key("passed").boolean(count_checks(reports).failures == 0);
  return out.end_object().take() + '\n';
}

}  // namespace skep
