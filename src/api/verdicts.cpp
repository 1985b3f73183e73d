// Verifying.

#include <cmath>

#include "api/handles.h"
#include "api/wording.h"
#include "link/entry_points.h"
#include "loader/verify_report.h"

using namespace skep;
using namespace skep::api;

namespace {

VerifyReport verify_as_asked(const skep_object& handle, const char* program,
                             const skep_verify_options* options, bool finds_costs) {
  const skep_verify_options given = read_sized(options);
  const Architecture architecture =
      given.arch == nullptr
          ? Architecture::kX86
          : with_context("`arch`", [&] { return parse_architecture(given.arch); });
  VerifyOptions chosen{
      .workspace = {.btf = KernelFile::parse(text_of(given.btf)),
                    .kconfig = KernelFile::parse(text_of(given.kconfig)),
                    .settings = handle.settings,
                    .map_sizes = handle.map_sizes},
      .program = text_of(program),
      .kernels = with_context("`kernel`",
                              [&] { return find_kernels(text_of(given.kernel), architecture); }),
      .verifier = {.cpus = std::max(given.cpus, 1U), .finds_costs = finds_costs}};
  if (given.target != nullptr) {
    const std::uint32_t traces = find_program(handle.object, chosen.program);
    chosen.attach_targets[handle.object.functions[traces].name] = given.target;
  }
  if (std::isnan(given.budget) || given.budget < 0 || given.budget > 100)
    fail("`budget` must be from 0 to 100");
  return {predict(handle.object, chosen),
          {.most_percent = given.budget == 0 ? std::nullopt : std::optional(given.budget),
           .is_strict = given.strict}};
}

}  // namespace

skep_status skep_verify(skep_object* object, const char* program,
                        const skep_verify_options* options, skep_verdict* verdict) {
  return guard([&] {
    skep_object& handle = require(object, "object");
    const VerifyReport report = verify_as_asked(handle, program, options, false);
    if (report.verification.predictions.size() != 1)
      fail("{}: name one program and one kernel", handle.object.path);
    const Prediction& prediction = report.verification.predictions.front();
    const verifier::Verdict& found = prediction.verdict;
    handle.message = found.message.text(word_for_c);
    const skep_answer answer = found.answer == verifier::Answer::kAccept   ? SKEP_ACCEPT
                               : found.answer == verifier::Answer::kReject ? SKEP_REJECT
                                                                           : SKEP_UNKNOWN;
    write_sized(require(verdict, "verdict"),
                {0, answer, found.statistics.processed, handle.message.c_str(),
                 prediction.borrows(), prediction.kernel.profile.is_estimate(),
                 report.assess(prediction).trouble == Assessment::Trouble::kNone});
  });
}

skep_status skep_explain(skep_object* object, const char* program,
                         const skep_verify_options* options, const char** json) {
  return guard([&] {
    const char*& result = clear(json, "json");
    skep_object& handle = require(object, "object");
    VerifyReport explained = verify_as_asked(handle, program, options, true);
    elf::SourceFunctions functions;
    for (const auto& image : handle.images) functions.merge(elf::read_source_functions(*image));
    explained.add_budgets(functions);
    handle.explanation = as_json({&explained, 1}, word_for_c);
    result = handle.explanation.c_str();
  });
}
