#include "btf/name_index.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/hash.h"

namespace skep::btf {

std::string_view without_flavour(std::string_view name) {
  constexpr std::size_t kShortest = 5;  // "a___b"
  for (std::size_t end = name.size(); end >= kShortest; --end) {
    const std::string_view window = name.substr(end - kShortest, kShortest);
    if (window.substr(1, 3) == "___" && window.front() != '_' && window.back() != '_')
      return name.substr(0, end - kShortest + 1);
  }
  return name;
}

NameIndex::NameIndex(std::shared_ptr<const Btf> btf)
    : btf_(std::move(btf)), next_(btf_->end_id() - btf_->first_id()) {
  index(Space::kTypes);
}

NameIndex::Space NameIndex::space_of(Kind kind) {
  return kind == Kind::kFunction || kind == Kind::kVariable ? Space::kSymbols : Space::kTypes;
}

void NameIndex::index(Space space) const {
  heads_[static_cast<std::size_t>(space)].resize(std::bit_ceil((next_.size() / 8) + 1));
  for (std::uint32_t id = btf_->end_id() - 1; id >= btf_->first_id(); --id) {
    const Type type = btf_->type(id);
    if (type.has_name() && space_of(type.kind()) == space)
      next_[id - btf_->first_id()] = std::exchange(head_of(space, type.name()), id);
  }
}

// Cutting at the first triple underscore is quicker than finding the flavour, and as good.
std::uint32_t& NameIndex::head_of(Space space, std::string_view name) const {
  const auto* triple = static_cast<const char*>(memmem(name.data(), name.size(), "___", 3));
  if (triple != nullptr) name = name.substr(0, triple - name.data());
  std::vector<std::uint32_t>& heads = heads_[static_cast<std::size_t>(space)];
  return heads[hash_text(name) & (heads.size() - 1)];
}

std::vector<Type> NameIndex::find_in(Space space, std::string_view name) const {
  const std::string_view wanted = without_flavour(name);
  std::vector<Type> found;
  if (wanted.empty()) return found;
  if (space == Space::kSymbols) std::call_once(symbols_are_indexed_, [&] { index(space); });
  for (std::uint32_t id = head_of(space, wanted); id != 0; id = next_[id - btf_->first_id()]) {
    const Type type = btf_->type(id);
    if (type.name().starts_with(wanted) && without_flavour(type.name()) == wanted)
      found.push_back(type);
  }
  return found;
}

std::optional<Type> NameIndex::find(Kind kind, std::string_view name) const {
  for (const Type type : find_in(space_of(kind), name)) {
    if (type.is(kind) && type.name() == name) return type;
  }
  return std::nullopt;
}

}  // namespace skep::btf
