#include "btf/deduplicate.h"

#include "btf/name_index.h"
#include "support/engines.h"

namespace skep::test {
namespace {

using btf::info_word;
using btf::Kind;
using btf::Words;

Words pointer_at(std::uint32_t type) { return {0, info_word(Kind::kPointer), type}; }
Words struct_of(std::uint32_t name, std::uint32_t member) {
  return {name, info_word(Kind::kStruct, 1), 8, 1, member, 0};
}

std::vector<std::uint32_t> new_ids(const std::vector<Words>& types) {
  Words all;
  for (const Words& type : types) all.insert(all.end(), type.begin(), type.end());
  btf::Btf kept;
  std::vector<std::uint32_t> ids;
  for (const TypeId id : btf::deduplicate(all, kept)) ids.push_back(index_of(id));
  ids.erase(ids.begin());
  return ids;
}

TEST(Deduplicate, MergesCycles) {
  EXPECT_EQ(new_ids({struct_of(5, 2), pointer_at(1), struct_of(5, 4), pointer_at(3)}),
            Words({1, 2, 1, 2}));
}

TEST(Deduplicate, KeepsTypesThatDifferOnlyFarDown) {
  EXPECT_EQ(new_ids({struct_of(5, 2), pointer_at(3), struct_of(6, 0), struct_of(5, 5),
                     pointer_at(6), struct_of(7, 0)}),
            Words({1, 2, 3, 4, 5, 6}));
}

TEST(Deduplicate, ResolvesAForwardDeclaration) {
  EXPECT_EQ(
      new_ids({{5, info_word(Kind::kForward), 0}, pointer_at(1), struct_of(5, 4), pointer_at(3)}),
      Words({2, 1, 2, 1}));
}

// Two types are equal exactly if they unfold to the same tree, which for these shows by this depth.
TEST(Deduplicate, AgreesWithUnfoldingOnRandomGraphs) {
  constexpr std::uint32_t kCount = 24;
  for (std::uint32_t seed = 0; seed < count_seeds(300); ++seed) {
    Random random(seed);
    std::vector<Words> types;
    types.reserve(kCount);
    for (std::uint32_t i = 0; i < kCount; ++i)
      types.push_back(struct_of(random.one_in(5) ? 1 : 2, random.between(1, kCount)));
    const auto unfold = [&](std::uint32_t index) {
      Words names;
      for (; names.size() <= kCount; index = types[index][4] - 1) names.push_back(types[index][0]);
      return names;
    };
    const std::vector<std::uint32_t> ids = new_ids(types);
    for (std::uint32_t a = 0; a < kCount; ++a) {
      for (std::uint32_t b = 0; b < a; ++b)
        ASSERT_EQ(ids[a] == ids[b], unfold(a) == unfold(b)) << "seed " << seed;
    }
  }
}

TEST(Flavours, StartAtTheLastTripleUnderscore) {
  EXPECT_EQ(btf::without_flavour("task_struct___old"), "task_struct");
  EXPECT_EQ(btf::without_flavour("a___b___c"), "a___b");
  EXPECT_EQ(btf::without_flavour("____fmt"), "____fmt");
  EXPECT_EQ(btf::without_flavour("a____b"), "a____b");
}

}  // namespace
}  // namespace skep::test
