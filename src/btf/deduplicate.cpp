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

#include "base/hash.h"
#include "btf/words.h"

namespace skep::btf {
namespace {

using Id = std::uint32_t;

// Gives equal runs of words one number, counting from 0.
class Numbering {
 public:
  // Each run is pushed word by word, and then ended.
  void push(std::uint32_t word) { words_.push_back(word); }
  std::span<std::uint32_t> push(std::span<const std::uint32_t> words) {
    words_.insert(words_.end(), words.begin(), words.end());
    return std::span(words_).last(words.size());
  }

  Id end_run() {
    const std::span<const std::uint32_t> run = std::span(words_).subspan(starts_.back());
    const Id next = starts_.size() - 1;
    const Id number = table_.find_or_add(hash_text(as_text(bytes_in(run))), next, [&](Id known) {
      return std::ranges::equal(
          run, std::span(words_).subspan(starts_[known], starts_[known + 1] - starts_[known]));
    });
    number == next ? starts_.push_back(words_.size()) : words_.resize(starts_.back());
    return number;
  }

 private:
  Words words_;
  std::vector<std::uint32_t> starts_{0};
  IndexTable table_;
};

class Partition {
 public:
  explicit Partition(Words& words) {
    types_.reserve((words.size() / kCommonWords) + 1);
    types_.emplace_back();
    for (std::size_t at = 0; at < words.size(); at += types_.back().size())
      types_.push_back(std::span(words).subspan(at, count_words(words[at + 1])));
    group_by_looks();
    resolve_forwards();
    list_users();
    std::vector<Id> suspects(types_.size() - 1);
    std::iota(suspects.begin(), suspects.end(), 1);
    while (!suspects.empty()) suspects = split(suspects);
  }

  std::span<const std::span<std::uint32_t>> types() const { return types_; }
  Id class_of(Id id) const { return class_of_[stands_for_[id]]; }
  bool is_replaced(Id id) const { return stands_for_[id] != id; }
  std::size_t class_count() const { return sizes_.size(); }

 private:
  // The suspects of one class that refer to the same classes.
  struct Group {
    Id old_class = 0;
    std::uint32_t size = 0;
    Id new_class = 0;
  };

  Id add_class(std::uint32_t size) {
    sizes_.push_back(size);
    return sizes_.size() - 1;
  }

  void group_by_looks() {
    Numbering looks;
    std::vector<Id> classes;  // By their number.
    class_of_.resize(types_.size());
    for (Id id = 1; id < types_.size(); ++id) {
      const Kind kind = kind_in(types_[id][1]);
      if (kind == Kind::kFunction || kind == Kind::kVariable) {
        class_of_[id] = add_class(1);
        continue;
      }
      for_each_reference(looks.push(types_[id]), [](Id& other) { other = 0; });
      const Id number = looks.end_run();
      if (number == classes.size()) classes.push_back(add_class(0));
      ++sizes_[class_of_[id] = classes[number]];
    }
  }

  void resolve_forwards() {
    std::map<std::pair<Id, bool>, Id> definitions;  // By name and being a union; 0 if they differ.
    for (Id id = 1; id < types_.size(); ++id) {
      const Kind kind = kind_in(types_[id][1]);
      if (kind != Kind::kStruct && kind != Kind::kUnion) continue;
      Id& first = definitions.try_emplace({types_[id][0], kind == Kind::kUnion}, id).first->second;
      if (class_of_[first] != class_of_[id]) first = 0;
    }
    stands_for_.resize(types_.size());
    std::iota(stands_for_.begin(), stands_for_.end(), 0);
    for (Id id = 1; id < types_.size(); ++id) {
      if (kind_in(types_[id][1]) != Kind::kForward) continue;
      const auto found = definitions.find({types_[id][0], (types_[id][1] >> 31) != 0});
      if (found != definitions.end() && found->second != 0) stands_for_[id] = found->second;
    }
  }

  // A type that is alone in its class never moves, so it is nobody's user.
  void list_users() {
    last_use_.resize(types_.size());
    uses_.reserve(types_.size() * 2);
    for (Id id = 1; id < types_.size(); ++id) {
      for_each_reference(types_[id], [&](Id& other) {
        other = stands_for_[other];
        if (sizes_[class_of_[id]] == 1) return;
        uses_.push_back({id, last_use_[other]});
        last_use_[other] = uses_.size() - 1;
      });
    }
  }

  // Regroups the suspects by the classes that they refer to, and returns the next suspects.
  std::vector<Id> split(std::vector<Id>& suspects) {
    std::erase_if(suspects, [&](Id id) { return sizes_[class_of_[id]] == 1; });
    Numbering signatures;
    std::vector<Group> groups;
    std::vector<Id> group_of;  // By suspect.
    group_of.reserve(suspects.size());
    for (const Id id : suspects) {
      signatures.push(class_of_[id]);
      for_each_reference(types_[id], [&](Id other) { signatures.push(class_of_[other]); });
      if (group_of.emplace_back(signatures.end_run()) == groups.size())
        groups.push_back({class_of_[id]});
      ++groups[group_of.back()].size;
    }
    give_classes(groups);

    std::vector<Id> next;
    for (std::size_t index = 0; index < suspects.size(); ++index) {
      const Group& group = groups[group_of[index]];
      if (group.new_class == group.old_class) continue;
      class_of_[suspects[index]] = group.new_class;
      for (Id use = last_use_[suspects[index]]; use != 0; use = uses_[use].earlier)
        next.push_back(uses_[use].user);
    }
    std::ranges::sort(next);
    next.erase(std::ranges::unique(next).begin(), next.end());
    return next;
  }

  // Members that were not suspected keep the class. If there are none, the largest group does.
  void give_classes(std::vector<Group>& groups) {
    std::vector<Group*> smallest_first;
    smallest_first.reserve(groups.size());
    for (Group& group : groups) smallest_first.push_back(&group);
    std::ranges::stable_sort(smallest_first, {}, &Group::size);
    for (Group* group : smallest_first) {
      const bool stays = sizes_[group->old_class] == group->size;
      if (!stays) sizes_[group->old_class] -= group->size;
      group->new_class = stays ? group->old_class : add_class(group->size);
    }
  }

  struct Use {
    Id user = 0;
    Id earlier = 0;  // The use before it of the same type, or 0.
  };

  std::vector<std::span<std::uint32_t>> types_;
  std::vector<Id> class_of_;
  std::vector<std::uint32_t> sizes_{1};  // By class. Void is alone in the first.
  std::vector<Id> stands_for_;
  std::vector<Use> uses_{{}};
  std::vector<Id> last_use_;  // By type.
};

}  // namespace

std::vector<TypeId> deduplicate(Words types, Btf& kept) {
  const Partition partition(types);
  const std::size_t end_id = partition.types().size();
  std::vector<Id> id_of_class(partition.class_count());
  std::vector<Id> firsts;
  for (Id id = 1; id < end_id; ++id) {
    Id& new_id = id_of_class[partition.class_of(id)];
    if (new_id != 0 || partition.is_replaced(id)) continue;
    firsts.push_back(id);
    new_id = firsts.size();
  }
  std::vector<TypeId> new_ids(end_id);
  for (Id id = 0; id < end_id; ++id) new_ids[id] = TypeId{id_of_class[partition.class_of(id)]};
  for (const Id id : firsts) {
    for_each_reference(partition.types()[id], [&](Id& other) { other = index_of(new_ids[other]); });
    kept.add(partition.types()[id]);
  }
  return new_ids;
}

}  // namespace skep::btf
