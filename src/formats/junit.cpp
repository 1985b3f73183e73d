#include "formats/junit.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/xml.h"

namespace skep {
namespace {

using Result = JunitCase::Result;

std::string describe_counts(std::span<const JunitCase> cases) {
  double seconds = 0;
  for (const JunitCase& each : cases) seconds += each.seconds;
  const auto skipped = std::ranges::count(cases, Result::kSkipped, &JunitCase::result);
  return fmt::format(R"(tests="{}" failures="{}" errors="{}"{} time="{:.3f}")", cases.size(),
                     std::ranges::count(cases, Result::kFailure, &JunitCase::result),
                     std::ranges::count(cases, Result::kError, &JunitCase::result),
                     skipped == 0 ? "" : fmt::format(R"( skipped="{}")", skipped), seconds);
}

std::string write_case(const JunitCase& each) {
  std::string text =
      fmt::format(R"(    <testcase name="{}" classname="{}" file="{}" line="{}" time="{:.3f}">)",
                  escape_xml(each.name), escape_xml(file_name(each.path)), escape_xml(each.path),
                  each.line, each.seconds);
  if (each.result != Result::kPassed) {
    constexpr std::array kElements{"", "failure", "error", "skipped"};
    text += fmt::format("\n      <{0} message=\"{1}\">{2}</{0}>\n    ",
                        kElements.at(static_cast<std::size_t>(each.result)),
                        escape_xml(each.summary), escape_xml(each.details));
  }
  if (!each.output.empty())
    text += fmt::format("<system-out>{}</system-out>", escape_xml(each.output));
  return text + "</testcase>\n";
}

}  // namespace

std::string write_junit(std::span<const JunitCase> cases) {
  std::string text = fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n",
                                 describe_counts(cases));
  while (!cases.empty()) {
    const std::string& path = cases.front().path;
    const std::span suite(cases.begin(), std::ranges::find_if(cases, [&](const JunitCase& each) {
                            return each.path != path;
                          }));
    text += fmt::format("  <testsuite name=\"{}\" {}>\n", escape_xml(path), describe_counts(suite));
    for (const JunitCase& each : suite) text += write_case(each);
    text += "  </testsuite>\n";
    cases = cases.subspan(suite.size());
  }
  return text + "</testsuites>\n";
}

}  // namespace skep
