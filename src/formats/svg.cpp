// A flame graph as a picture. It has no script, so it looks the same wherever it is embedded.

#include <fmt/core.h>

#include <algorithm>

#include "formats/flame.h"
#include "formats/xml.h"

namespace skep {
namespace {

constexpr double kSvgWidth = 1200;
constexpr double kSvgMargin = 10;
constexpr double kSvgLetter = 7.3;
constexpr double kSvgNarrowest = 0.3;
constexpr std::size_t kSvgRow = 17;
constexpr std::size_t kSvgHeading = 52;

// Stacks of functions, with each node's value and its callees', widest first.
struct CallTree {
  StackTree stacks;
  std::vector<std::uint64_t> totals;
  std::vector<std::vector<std::uint32_t>> callees;

  explicit CallTree(const Flame& flame) {
    std::map<std::uint32_t, std::uint64_t> values;
    for (const Flame::Sample& sample : flame.series.front().samples)
      values[sample.stack] += sample.value;
    totals.resize(flame.stacks.nodes().size());
    for (const auto& [stack, value] : values) {
      Frames frames = flame.stacks[stack];
      for (std::uint32_t& frame : frames) frame = flame.frames[frame].function;
      totals[stacks.add(frames)] += value;
    }
    callees.resize(stacks.nodes().size());
    for (std::size_t node = callees.size() - 1; node > 0; --node) {
      totals[stacks.nodes()[node].caller] += totals[node];
      callees[stacks.nodes()[node].caller].push_back(node);
    }
    for (std::vector<std::uint32_t>& each : callees)
      std::ranges::stable_sort(each, std::greater(), [&](auto node) { return totals[node]; });
  }
};

// The end of a name is what tells it from its neighbours, but for its parameters.
std::string fit_label(std::string_view name, double width) {
  const auto room = static_cast<std::size_t>(std::max(0.0, (width - 4) / kSvgLetter));
  if (name.size() <= room) return std::string(name);
  if (room < 3) return "";
  const std::size_t open = name.rfind('(');
  if (name.ends_with(')') && open != 0 && open != std::string_view::npos)
    name = name.substr(0, open);
  if (name.size() <= room) return std::string(name);
  name.remove_prefix(name.size() - (room - 1));
  while (!name.empty() && (name.front() & 0xc0) == 0x80) name.remove_prefix(1);
  return fmt::format("…{}", name);
}

std::string svg_colour(const Flame::Function& function) {
  if (function.kind == "note") return "#ddd";
  unsigned hash = 0;
  for (const unsigned char letter : function.name) hash = (hash * 31 + letter) % 997;
  const unsigned high = 225 + hash % 25;
  const unsigned middle = 165 + hash % 47;
  const unsigned low = 115 + hash % 31;
  if (function.kind == "native") return fmt::format("#{:x}{:x}{:x}", high, middle, low);
  if (function.kind == "kernel") return fmt::format("#{:x}{:x}{:x}", low, middle, high);
  return fmt::format("#{:x}{:x}{:x}", middle, high, low);
}

}  // namespace

std::string as_svg(const Flame& flame) {
  struct Placed {
    std::uint32_t node;
    std::size_t depth;
    double left;
  };
  const CallTree tree(flame);
  const auto total = static_cast<double>(std::max<std::uint64_t>(tree.totals[0], 1));
  const auto share = [&](auto node) { return static_cast<double>(tree.totals[node]) / total; };
  const auto width = [&](auto node) { return share(node) * (kSvgWidth - 2 * kSvgMargin); };
  const Flame::Function all{"all", "note"};
  std::string boxes;
  std::size_t rows = 0;
  for (std::vector<Placed> waiting{{0, 0, kSvgMargin}}; !waiting.empty();) {
    auto [node, depth, left] = waiting.back();
    waiting.pop_back();
    rows = std::max(rows, depth + 1);
    const Flame::Function& function =
        node == 0 ? all : flame.functions[tree.stacks.nodes()[node].location];
    const std::size_t top = kSvgHeading + depth * kSvgRow;
    boxes += fmt::format(
        R"(<g><title>{} ({} {}, {:.2f}%)</title><rect x="{:.1f}" y="{}" width="{:.1f}" )"
        R"(height="{}" fill="{}"/><text x="{:.1f}" y="{}">{}</text></g>)"
        "\n",
        escape_xml(function.name), tree.totals[node], escape_xml(flame.series.front().unit),
        100 * share(node), left, top, width(node), kSvgRow - 1, svg_colour(function), left + 3,
        top + 12, escape_xml(fit_label(function.name, width(node))));
    for (const std::uint32_t callee : tree.callees[node]) {
      if (width(callee) >= kSvgNarrowest) waiting.push_back({callee, depth + 1, left});
      left += width(callee);
    }
  }
  return fmt::format(
      R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="monospace" font-size="12">
<style>g rect {{ stroke: white; stroke-width: 0.4 }}</style>
<rect width="100%" height="100%" fill="white"/>
<text x="{2}" y="22" font-size="16" font-weight="bold">{3}</text>
<text x="{2}" y="42">{4}</text>
{5}</svg>
)",
      kSvgWidth, kSvgHeading + (rows + 1) * kSvgRow, kSvgMargin, escape_xml(flame.title),
      escape_xml(flame.summary), boxes);
}

}  // namespace skep
