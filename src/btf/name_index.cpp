#include "btf/name_index.h"

#include <algorithm>
#include <bit>
#include <utility>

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
    : btf_(std::move(btf)),
      heads_(std::bit_ceil(((btf_->end_id() - btf_->first_id()) / 4) + 1)),
      next_(btf_->end_id() - btf_->first_id()) {
  for (std::uint32_t id = btf_->end_id() - 1; id >= btf_->first_id(); --id) {
    const std::string_view name = btf_->type(id).name();
    if (!name.empty()) next_[id - btf_->first_id()] = std::exchange(heads_[bucket_of(name)], id);
  }
}

// Cutting at the first triple underscore is quicker than finding the flavour, and as good.
std::size_t NameIndex::bucket_of(std::string_view name) const {
  const auto* triple = static_cast<const char*>(memmem(name.data(), name.size(), "___", 3));
  return std::hash<std::string_view>()(triple == nullptr ? name
                                                         : name.substr(0, triple - name.data())) &
         (heads_.size() - 1);
}

std::vector<Type> NameIndex::find_flavours(std::string_view name) const {
  const std::string_view wanted = without_flavour(name);
  std::vector<Type> found;
  if (wanted.empty()) return found;
  for (std::uint32_t id = heads_[bucket_of(wanted)]; id != 0; id = next_[id - btf_->first_id()]) {
    const Type type = btf_->type(id);
    if (type.name().starts_with(wanted) && without_flavour(type.name()) == wanted)
      found.push_back(type);
  }
  return found;
}

std::optional<Type> NameIndex::find(Kind kind, std::string_view name) const {
  for (const Type type : find_flavours(name)) {
    if (type.is(kind) && type.name() == name) return type;
  }
  return std::nullopt;
}

}  // namespace skep::btf
