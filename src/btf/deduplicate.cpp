// BTF deduplication, by partition refinement. Types refer to each other in cycles (a struct holds a
// pointer to itself), so equality cannot be built from the leaves up. Instead, all types that look
// alike apart from their references start in one class. A class is split whenever its members turn
// out to refer to different classes, and only the users of a type that moved are looked at again.
// When nothing splits any more, each class is one type.
//
// A forward declaration is replaced by its definition before the splitting starts, or else every
// struct that points to it would differ from its twin that points to the definition. If two
// definitions of that name look different, it stays a forward declaration. Functions and variables
// stand for symbols, so each starts in a class of its own.

#include "btf/deduplicate.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "btf/words.h"

namespace skep::btf {
namespace {

using Id = std::uint32_t;

Kind kind_of(const Words& words) { return static_cast<Kind>((words[1] >> 24) & 0x1f); }

struct HashWords {
  std::size_t operator()(const Words& words) const {
    return std::hash<std::string_view>()(as_text(bytes_in(words)));
  }
};

class Partition {
 public:
  explicit Partition(std::vector<Words>& types)
      : types_(types), class_of_(types.size()), users_(types.size()) {
    group_by_looks();
    resolve_forwards();
    for (Id id = 1; id < types_.size(); ++id) {
      for_each_reference(types_[id], [&](Id& other) {
        other = stands_for_[other];
        users_[other].push_back(id);
      });
    }
    std::vector<Id> suspects(types_.size() - 1);
    std::iota(suspects.begin(), suspects.end(), 1);
    while (!suspects.empty()) suspects = split(suspects);
  }

  Id class_of(Id id) const { return class_of_[stands_for_[id]]; }
  bool is_replaced(Id id) const { return stands_for_[id] != id; }
  std::size_t class_count() const { return sizes_.size(); }

 private:
  void group_by_looks() {
    std::unordered_map<Words, Id, HashWords> classes;
    for (Id id = 1; id < types_.size(); ++id) {
      Words looks = types_[id];
      for_each_reference(looks, [](Id& other) { other = 0; });
      if (kind_of(looks) == Kind::kFunction || kind_of(looks) == Kind::kVariable)
        looks.push_back(id);
      const auto [entry, is_new] = classes.try_emplace(std::move(looks), sizes_.size());
      if (is_new) sizes_.push_back(0);
      class_of_[id] = entry->second;
      ++sizes_[entry->second];
    }
  }

  void resolve_forwards() {
    std::map<std::pair<Id, bool>, Id> definitions;  // By name and being a union; 0 if they differ.
    for (Id id = 1; id < types_.size(); ++id) {
      const Kind kind = kind_of(types_[id]);
      if (kind != Kind::kStruct && kind != Kind::kUnion) continue;
      Id& first = definitions.try_emplace({types_[id][0], kind == Kind::kUnion}, id).first->second;
      if (class_of_[first] != class_of_[id]) first = 0;
    }
    stands_for_.resize(types_.size());
    std::iota(stands_for_.begin(), stands_for_.end(), 0);
    for (Id id = 1; id < types_.size(); ++id) {
      if (kind_of(types_[id]) != Kind::kForward) continue;
      const auto found = definitions.find({types_[id][0], (types_[id][1] >> 31) != 0});
      if (found != definitions.end() && found->second != 0) stands_for_[id] = found->second;
    }
  }

  // Regroups the suspects by the classes that they refer to, and returns the next suspects.
  std::vector<Id> split(const std::vector<Id>& suspects) {
    std::map<Id, std::map<Words, std::vector<Id>>> classes;
    for (const Id id : suspects) {
      if (sizes_[class_of_[id]] == 1) continue;
      Words referred;
      for_each_reference(types_[id], [&](Id& other) { referred.push_back(class_of_[other]); });
      classes[class_of_[id]][referred].push_back(id);
    }
    std::vector<Id> next;
    for (const auto& [old_class, groups] : classes) {
      const std::vector<Id>* stays = choose_who_stays(old_class, groups);
      for (const auto& [referred, members] : groups) {
        if (&members == stays) continue;
        sizes_[old_class] -= members.size();
        sizes_.push_back(members.size());
        for (const Id id : members) {
          class_of_[id] = sizes_.size() - 1;
          next.insert(next.end(), users_[id].begin(), users_[id].end());
        }
      }
    }
    std::ranges::sort(next);
    next.erase(std::ranges::unique(next).begin(), next.end());
    return next;
  }

  // Members that were not suspected keep the class. If there are none, the largest group does.
  const std::vector<Id>* choose_who_stays(Id old_class,
                                          const std::map<Words, std::vector<Id>>& groups) const {
    std::size_t suspected = 0;
    const std::vector<Id>* largest = &groups.begin()->second;
    for (const auto& [referred, members] : groups) {
      suspected += members.size();
      if (members.size() > largest->size()) largest = &members;
    }
    return suspected == sizes_[old_class] ? largest : nullptr;
  }

  std::vector<Words>& types_;
  std::vector<Id> class_of_;
  std::vector<std::size_t> sizes_{1};  // By class. Void is alone in the first.
  std::vector<Id> stands_for_;
  std::vector<std::vector<Id>> users_;
};

}  // namespace

std::vector<TypeId> deduplicate(std::vector<Words>& types) {
  const Partition partition(types);
  std::vector<Id> id_of_class(partition.class_count());
  std::vector<Words> kept(1);
  for (Id id = 1; id < types.size(); ++id) {
    Id& new_id = id_of_class[partition.class_of(id)];
    if (new_id != 0 || partition.is_replaced(id)) continue;
    new_id = kept.size();
    kept.push_back(std::move(types[id]));
  }
  for (Words& words : std::span(kept).subspan(1)) {
    for_each_reference(words, [&](Id& other) { other = id_of_class[partition.class_of(other)]; });
  }
  std::vector<TypeId> new_ids;
  new_ids.reserve(types.size());
  for (Id id = 0; id < types.size(); ++id)
    new_ids.push_back(TypeId{id_of_class[partition.class_of(id)]});
  types = std::move(kept);
  return new_ids;
}

}  // namespace skep::btf
