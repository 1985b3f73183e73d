#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "report/verify_report.h"

namespace skep {
namespace {

constexpr std::string_view kScript =
#include "flame.inc"
    ;

constexpr std::string_view kStart = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><title>The verifier's budget</title>
<style>
body { font: 14px system-ui, sans-serif; margin: 1.5em }
.row { display: flex }
.box { flex-basis: 0; min-width: 0 }
.box > p { margin: 0 0 1px; padding: 3px 0; text-indent: 4px; box-shadow: inset -1px 0 white; background: #f6b26b;
           cursor: pointer; overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.box .box .box > p { background: #f9cb9c }
.box.match > p { background: #c9a0f0 !important }
.hidden { display: none }
</style>
<h1>The verifier's budget</h1>
<p>A box is as wide as the processed instructions that it caused. Click one to zoom.</p>
<p><label>Search <input id="search" type="search"></label> <span id="found"></span></p>
)";

struct Box {
  std::string name;
  std::uint64_t cost = 0;
  std::vector<Box> parts;
};

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text))
    escaped += std::string_view("&<>\"'").find(letter) == std::string_view::npos
                   ? std::string(1, letter)
                   : fmt::format("&#{};", static_cast<int>(letter));
  return escaped;
}

void write_box(std::string& page, Box& box) {
  page += fmt::format(
      R"(<div class="box" style="flex-grow:{0}" data-cost="{0}"><p title="{1}: {0}">{1}</p><div class="row">)",
      box.cost, escape(box.name));
  std::ranges::stable_sort(box.parts, std::greater(), &Box::cost);
  for (Box& part : box.parts) write_box(page, part);
  page += "</div></div>\n";
}

// The stacks are in order, so those with the same start are neighbours.
Box build_tree(const Budget& budget) {
  Box root{"all"};
  for (const auto& [stack, cost] : budget.stacks) {
    Box* box = &root;
    box->cost += cost;
    for (const std::string& name : stack) {
      if (box->parts.empty() || box->parts.back().name != name) box->parts.push_back({name});
      box = &box->parts.back();
      box->cost += cost;
    }
  }
  return root;
}

}  // namespace

std::string as_flame_graph(const VerifyReport& report) {
  std::string page(kStart);
  for (std::size_t i = 0; i < report.budgets.size(); ++i) {
    const Prediction& prediction = report.verification.predictions[i];
    page += fmt::format("<section><h2>{} on {}: {}, {} processed</h2>\n", escape(prediction.name),
                        prediction.profile.build.text(), name_of(prediction.verdict.answer),
                        prediction.verdict.statistics.processed);
    Box root = build_tree(report.budgets[i]);
    write_box(page, root);
    page += "</section>\n";
  }
  return page + fmt::format("<script>\n{}</script></html>\n", kScript);
}

}  // namespace skep
