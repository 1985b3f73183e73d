#include "btf/downgrade.h"

#include <algorithm>
#include <optional>
#include <string>

namespace skep::btf {
namespace {

constexpr std::uint32_t kFlag = 1U << 31;
constexpr std::uint32_t kWholeDeclaration = ~0U;

std::optional<Feature> feature_of(Type type) {
  switch (type.kind()) {
    case Kind::kFloat: return Feature::kFloats;
    case Kind::kDeclTag: return Feature::kDeclTags;
    case Kind::kTypeTag: return Feature::kTypeTags;
    case Kind::kEnum64: return Feature::kEnum64;
    case Kind::kEnum: return type.flag() ? std::optional(Feature::kEnum64) : std::nullopt;
    case Kind::kFunction:
      return type.scope() == Scope::kGlobal ? std::optional(Feature::kGlobalFunctions)
                                            : std::nullopt;
    case Kind::kSection:
      return type.name().starts_with('?') ? std::optional(Feature::kOptionalSections)
                                          : std::nullopt;
    default: return std::nullopt;
  }
}

bool is_attribute(Type type) {
  return (type.is(Kind::kDeclTag) || type.is(Kind::kTypeTag)) && type.flag();
}

Words byte_type(Btf& btf) { return {btf.add_string("byte"), info_word(Kind::kInt), 1, 8}; }

// Replaces a type with one that every kernel takes, and whose encoding is as long.
class Replacer {
 public:
  explicit Replacer(Btf& btf) : btf_(btf) {}

  void replace(TypeId id) {
    const Type type = btf_.type(id);
    Words words(type.words().begin(), type.words().end());
    switch (type.kind()) {
      case Kind::kFloat: words = {0, info_word(Kind::kStruct), words[2]}; break;
      case Kind::kTypeTag: words = {0, info_word(Kind::kConst), words[2]}; break;
      case Kind::kFunction: words = {0, info_word(Kind::kConst), 0}; break;
      case Kind::kEnum64: words = make_union(words[2], type.count()); break;
      case Kind::kSection: words = make_union(1, type.count()); break;
      default: words = byte_type(btf_); break;
    }
    std::ranges::copy(words, btf_.edit(id).begin());
  }

 private:
  Words make_union(std::uint32_t bytes, std::uint32_t members) {
    if (!byte_) byte_ = btf_.add(byte_type(btf_));
    Words words{0, info_word(Kind::kUnion, members), bytes};
    for (std::uint32_t i = 0; i < members; ++i) words.insert(words.end(), {0, index_of(*byte_), 0});
    return words;
  }

  Btf& btf_;
  std::optional<TypeId> byte_;
};

bool is_extern(Type type) {
  return (type.is(Kind::kFunction) || type.is(Kind::kVariable)) && type.scope() == Scope::kExtern;
}

bool concerns_extern(Type type) {
  if (type.is(Kind::kDeclTag)) return is_extern(type.target());
  if (!type.is(Kind::kSection)) return is_extern(type);
  for (std::uint32_t i = 0; i < type.count(); ++i) {
    if (is_extern(type.btf().type(type.placement(i).variable))) return true;
  }
  return type.words()[2] == 0;  // An empty section is refused too.
}

}  // namespace

std::set<Feature> features_used(const Btf& btf) {
  std::set<Feature> features;
  for (std::uint32_t id = btf.first_id(); id < btf.end_id(); ++id) {
    if (const std::optional<Feature> feature = feature_of(btf.type(id))) features.insert(*feature);
    if (is_attribute(btf.type(id))) features.insert(Feature::kAttributeTags);
  }
  return features;
}

Btf smallest_example(Feature feature) {
  Btf btf;
  const std::uint32_t name = btf.add_string("x");
  const auto add = [&](const Words& words) { return index_of(btf.add(words)); };
  const std::uint32_t byte = add(byte_type(btf));
  const std::uint32_t variable = add({name, info_word(Kind::kVariable), byte, 0});
  switch (feature) {
    case Feature::kGlobalFunctions:
      add({name, info_word(Kind::kFunction, 1), add({0, info_word(Kind::kPrototype), byte})});
      break;
    case Feature::kFloats: add({name, info_word(Kind::kFloat), 4}); break;
    case Feature::kTypeTags: add({name, info_word(Kind::kTypeTag), byte}); break;
    case Feature::kEnum64: add({name, info_word(Kind::kEnum64), 8}); break;
    case Feature::kOptionalSections:
      add({btf.add_string("?.x"), info_word(Kind::kSection, 1), 1, variable, 0, 1});
      break;
    case Feature::kDeclTags:
    case Feature::kAttributeTags:
      add({name, info_word(Kind::kDeclTag, 0, feature == Feature::kAttributeTags), variable,
           kWholeDeclaration});
      break;
  }
  return btf;
}

void remove_feature(Btf& btf, Feature feature) {
  Replacer replacer(btf);
  for (std::uint32_t index = btf.first_id(); index < btf.end_id(); ++index) {
    const TypeId id{index};
    const Type type = btf.type(id);
    if (feature == Feature::kAttributeTags ? !is_attribute(type) : feature_of(type) != feature)
      continue;
    if (feature == Feature::kAttributeTags || type.is(Kind::kEnum)) {
      btf.edit(id)[1] &= ~kFlag;
    } else if (type.is(Kind::kFunction)) {
      btf.edit(id)[1] = info_word(Kind::kFunction);
    } else if (type.is(Kind::kSection)) {
      const std::uint32_t name = btf.add_string("_" + std::string(type.name().substr(1)));
      btf.edit(id)[0] = name;
    } else {
      replacer.replace(id);
    }
  }
}

void remove_externs(Btf& btf) {
  std::vector<TypeId> unwanted;
  for (std::uint32_t id = btf.first_id(); id < btf.end_id(); ++id) {
    if (concerns_extern(btf.type(id))) unwanted.push_back(TypeId{id});
  }
  Replacer replacer(btf);
  for (const TypeId id : unwanted) replacer.replace(id);
}

}  // namespace skep::btf
