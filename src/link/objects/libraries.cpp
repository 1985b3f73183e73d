#include "link/objects/libraries.h"

#include <deque>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "link/objects/walk.h"

namespace skep {
namespace {

std::vector<bool> choose(const std::vector<Object>& objects, const std::vector<Object>& libraries) {
  // The first library to define a name supplies it, but a strong definition beats a weak one.
  std::unordered_map<std::string_view, std::size_t> suppliers;
  for (const Linkage linkage : {Linkage::kGlobal, Linkage::kWeak}) {
    for (std::size_t index = 0; index < libraries.size(); ++index) {
      for_each_definition(libraries[index], [&](Referent /*referent*/, const Symbol& symbol) {
        if (symbol.linkage == linkage) suppliers.try_emplace(symbol.name, index);
      });
    }
  }

  std::unordered_set<std::string_view> defined;
  std::deque<std::string_view> wanted;
  const auto take = [&](const Object& object) {
    for_each_definition(object, [&](Referent /*referent*/, const Symbol& symbol) {
      if (symbol.linkage != Linkage::kStatic) defined.insert(symbol.name);
    });
    for_each_use(object, [&](Referent /*holder*/, const Reference& reference) {
      if (reference.to.table != Table::kExterns) return;
      const Extern& symbol = object.externs[reference.to.index];
      if (symbol.linkage != Linkage::kWeak && !is_from_kernel(symbol))
        wanted.push_back(symbol.name);
    });
  };
  for (const Object& object : objects) take(object);

  std::vector<bool> needed(libraries.size());
  for (; !wanted.empty(); wanted.pop_front()) {
    const auto supplier = suppliers.find(wanted.front());
    if (supplier == suppliers.end() || defined.contains(wanted.front())) continue;
    needed[supplier->second] = true;
    take(libraries[supplier->second]);
  }
  return needed;
}

}  // namespace

void add_needed_libraries(std::vector<Object>& objects, std::vector<Object> libraries) {
  if (libraries.empty()) return;
  const std::vector<bool> needed = choose(objects, libraries);
  for (std::size_t index = 0; index < libraries.size(); ++index) {
    if (needed[index]) objects.push_back(std::move(libraries[index]));
  }
}

}  // namespace skep
