#include <fmt/core.h>

#include "base/text.h"
#include "cli/verify/report.h"
#include "formats/flame.h"

namespace skep::cli {

std::string budgets_as_flame_graph(std::span<const VerifyReport> reports) {
  Flame page;
  page.title = "The verifier's budget";
  page.summary = "A box is as wide as the processed instructions that it caused.";
  page.series = {{"processed", "instructions"}};
  page.shown = Flame::Groups::kOneAtATime;
  for (const VerifyReport& report : reports) {
    const std::string object = reports.size() > 1 ? report.verification.object + ": " : "";
    for (std::size_t i = 0; i < report.budgets.size(); ++i) {
      const Prediction& prediction = report.verification.predictions[i];
      const std::string group = fmt::format(
          "{}{} on {}: {}, {} processed", object, prediction.name, prediction.kernel.profile.name(),
          name_of(prediction.verdict.answer), prediction.verdict.statistics.processed);
      const std::uint32_t number = page.groups.add({printable(group)});
      for (const auto& [stack, cost] : report.budgets[i].stacks) {
        Frames boxes;
        for (auto name = stack.rbegin(); name != stack.rend(); ++name)
          boxes.push_back(page.add_frame({*name, "native"}));
        page.series[0].samples.push_back({number, page.stacks.add(boxes), cost});
      }
    }
  }
  return as_page(page);
}

}  // namespace skep::cli
