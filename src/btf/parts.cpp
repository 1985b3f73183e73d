#include "btf/parts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "btf/decode.h"

namespace skep::btf {
namespace {

class PartFinder {
 public:
  PartFinder(std::uint64_t first, std::uint64_t end) : first_(first), end_(end) {}

  void visit(const Part& part, int depth, bool is_anonymous = false) {
    if (!overlaps(part) || depth > limits::kTypeDepth || budget_ == 0) return;
    --budget_;
    const Type type = part.type.resolved();
    const bool is_inside = part.offset >= first_ && part.offset + part.extent() <= end_;
    if (type.is_composite() && (is_anonymous || !(is_inside || type.name() == "in6_addr"))) {
      visit_members(part, type, depth);
    } else if (type.is(Kind::kArray) && !is_inside && !is_one_value(type)) {
      visit_elements(part, type, depth);
    } else {
      parts.push_back(part);
    }
  }

  std::vector<Part> parts;

 private:
  // Bytes are read together, as a MAC address is.
  static bool is_one_value(Type array) {
    constexpr std::uint32_t kLongestAddress = 16;
    return is_text(array) ||
           (array.element().size_bytes() == 1 && array.length() <= kLongestAddress);
  }

  bool overlaps(const Part& part) const {
    const std::uint64_t start = part.offset + (part.bitfield ? part.bitfield->offset / 8 : 0);
    return part.extent() != 0 && start < end_ && part.offset + part.extent() > first_;
  }

  void visit_elements(const Part& part, Type array, int depth) {
    const std::uint64_t step = array.element().size_bytes();
    for (std::uint64_t index = (std::max(first_, part.offset) - part.offset) / step;
         index < array.length() && part.offset + (index * step) < end_ && budget_ != 0; ++index) {
      visit(
          {fmt::format("{}[{}]", part.path, index), array.element(), part.offset + (index * step)},
          depth + 1);
    }
  }

  void visit_members(const Part& part, Type composite, int depth) {
    std::vector<Part> members;
    for (std::uint32_t index = 0; index < composite.count(); ++index) {
      const Member member = composite.member(index);
      const Type type = composite.btf().type(member.type);
      if (member.name.empty() && !type.resolved().is_composite()) continue;
      const std::optional<BitField> field = bitfield_of(member, type.resolved());
      Part inner{member.name.empty() ? part.path : fmt::format("{}.{}", part.path, member.name),
                 type, part.offset + (field ? 0 : member.offset_bits / 8), field};
      if (overlaps(inner)) members.push_back(std::move(inner));
    }
    if (composite.is(Kind::kUnion) && !members.empty()) {
      // The smallest that reaches the range's end.
      members = {std::ranges::min(members, {}, [&](const Part& each) {
        const std::uint64_t end = each.offset + each.extent();
        return std::pair(end < end_ ? end_ - end : 0, each.extent());
      })};
    }
    for (const Part& member : members) visit(member, depth + 1, member.path == part.path);
  }

  std::uint64_t first_;
  std::uint64_t end_;
  int budget_ = limits::kTypeDepth * limits::kTypeDepth;
};

}  // namespace

std::size_t Part::extent() const {
  return bitfield ? (bitfield->offset + bitfield->width + 7) / 8 : type.size_bytes();
}

std::vector<Part> find_parts(Type whole, std::uint64_t offset, std::uint64_t bytes) {
  PartFinder finder(offset, offset + bytes);
  finder.visit({"", whole}, 0);
  return std::move(finder.parts);
}

}  // namespace skep::btf
