// Symbol resolution. Each name that is not static gets one winner among the objects: the strong
// definition, or else the first weak one, or else an extern. All definitions are entered before any
// extern, so the order of the objects matters only among weak ones.
//
// An extern must be defined only if something uses it, and a use in a weak function that lost does
// not count. The kernel supplies those in .kconfig and .ksyms. Every other declaration must agree
// with the winner's BTF. Problems are gathered and not thrown, so that one run reports them all.

#include "link/objects/symbols.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "link/objects/declarations.h"
#include "link/objects/walk.h"
#include "linux/licenses.h"
#include "object/source_line.h"

namespace skep {
namespace {

// "a.o (a.c:12:5)", for the instruction at `slot` if the symbol is a function.
std::string locate(const Object& object, Referent referent, std::uint32_t slot = 0) {
  const std::optional<SourceLine> source =
      referent.table == Table::kFunctions
          ? find_source_line(object.btf.get(), object.functions[referent.index].lines, slot)
          : std::nullopt;
  return source ? fmt::format("{} ({})", object.path, source->place()) : object.path;
}

class Resolver {
 public:
  Resolver(std::span<const Object> objects, Undefined undefined)
      : objects_(objects), keeps_undefined_(undefined == Undefined::kKeep) {
    const auto all_static = [](const auto& list) {
      return std::vector(list.size(), Resolution::kStatic);
    };
    std::size_t definitions = 0;
    for (const Object& object : objects) {
      resolution_.indices.push_back({all_static(object.functions), all_static(object.variables),
                                     all_static(object.maps), all_static(object.sections),
                                     all_static(object.externs)});
      definitions += object.functions.size() + object.variables.size() + object.maps.size();
    }
    resolution_.globals.reserve(definitions);
    names_.reserve(definitions);
  }

  Resolution resolve() {
    for (std::size_t index = 0; index < objects_.size(); ++index) {
      const Object& object = objects_[index];
      for_each_definition(object, [&](Referent referent, const Symbol& symbol) {
        const bool singular =
            referent.table == Table::kVariables &&
            is_singular(object.sections[object.variables[referent.index].section]);
        if (symbol.linkage != Linkage::kStatic && !singular) add({index, referent});
      });
    }
    for (std::size_t index = 0; index < objects_.size(); ++index) {
      for (std::uint32_t i = 0; i < objects_[index].externs.size(); ++i)
        add({index, {Table::kExterns, i}});
    }
    for_each_live_use([&](const InputSymbol& used, Referent /*holder*/, std::uint32_t /*slot*/) {
      resolution_.globals[global_index(used)].used = true;
    });
    for (const InputSymbol& input : named_) check(input);
    choose_license();
    if (problems_.size() == 1) fail("{}", problems_.front());
    if (!problems_.empty())
      fail("cannot link, for {} reasons:\n{}", problems_.size(), join(problems_, "\n"));
    return std::move(resolution_);
  }

 private:
  const Symbol& symbol_of(const InputSymbol& input) const {
    return objects_[input.object].symbol(input.referent);
  }
  std::string place_of(const InputSymbol& input) const {
    return locate(objects_[input.object], input.referent);
  }
  static bool is_extern(const InputSymbol& input) {
    return input.referent.table == Table::kExterns;
  }
  std::uint32_t& global_index(const InputSymbol& input) {
    const auto table = static_cast<std::size_t>(input.referent.table);
    return resolution_.indices[input.object][table][input.referent.index];
  }

  // Definitions are all added before any extern.
  void add(const InputSymbol& input) {
    named_.push_back(input);
    const Symbol& symbol = symbol_of(input);
    std::vector<Global>& globals = resolution_.globals;
    const std::uint32_t index = global_index(input) = names_.find_or_add(
        hash_text(symbol.name), globals.size(),
        [&](std::uint32_t known) { return symbol_of(globals[known].winner).name == symbol.name; });
    if (index == globals.size()) globals.push_back({input, symbol.linkage});
    Global& global = globals[index];
    global.hidden = global.hidden || symbol.hidden;
    if (symbol.linkage == Linkage::kWeak || global.winner == input) return;
    if (is_extern(input)) {
      if (is_extern(global.winner)) global.linkage = Linkage::kGlobal;
    } else if (global.linkage == Linkage::kWeak) {
      global.winner = input;
      global.linkage = Linkage::kGlobal;
    } else {
      problems_.push_back(fmt::format("{} is defined twice\n  in {}\n  in {}", symbol.name,
                                      place_of(global.winner), place_of(input)));
    }
  }

  template <typename Visit>
  void for_each_live_use(Visit visit) const {
    for (std::size_t index = 0; index < objects_.size(); ++index) {
      for_each_use(objects_[index], [&](Referent holder, const Reference& reference) {
        if (reference.to.table == Table::kExterns && !has_lost({index, holder}))
          visit(InputSymbol{index, reference.to}, holder, reference.position);
      });
    }
  }

  bool has_lost(const InputSymbol& input) const {
    const Global* global = resolution_.find(input);
    return global != nullptr && global->winner != input &&
           symbol_of(input).linkage == Linkage::kWeak;
  }

  std::string list_uses(const InputSymbol& input) {
    constexpr std::size_t kMostUses = 5;
    if (!is_extern(input)) return "";
    if (!std::exchange(has_listed_uses_, true)) {
      for_each_live_use([&](const InputSymbol& used, Referent holder, std::uint32_t slot) {
        uses_[{used.object, used.referent.index}].emplace_back(holder, slot);
      });
    }
    const Object& object = objects_[input.object];
    const auto& uses = uses_[{input.object, input.referent.index}];
    std::string text;
    for (const auto& [holder, slot] : std::span(uses).first(std::min(uses.size(), kMostUses))) {
      text +=
          fmt::format("\n  used by {} in {}", object.name_of(holder), locate(object, holder, slot));
    }
    return uses.size() > kMostUses
               ? text +
                     fmt::format("\n  and in {}", count_of(uses.size() - kMostUses, "more place"))
               : text;
  }

  void check(const InputSymbol& input) {
    const Symbol& symbol = symbol_of(input);
    const InputSymbol winner = resolution_.find(input)->winner;
    if (is_extern(winner) && !keeps_undefined_ && symbol.linkage != Linkage::kWeak &&
        !is_from_kernel(objects_[input.object].externs[input.referent.index])) {
      const std::string uses = list_uses(input);
      if (uses.empty()) return;
      const auto [entry, is_new] = undefined_.try_emplace(symbol.name, problems_.size());
      if (is_new) problems_.push_back(fmt::format("{} is not defined", symbol.name));
      problems_[entry->second] += uses;
      return;
    }
    const bool is_duplicate = !is_extern(input) && symbol.linkage != Linkage::kWeak;
    const Declaration here{objects_[input.object], input.referent};
    const Declaration there{objects_[winner.object], winner.referent};
    if (input == winner || is_duplicate) return;
    if (std::exchange(last_checked_, input.object) != input.object) alike_.clear();
    if (agrees_with(here, there, alike_)) return;
    problems_.push_back(fmt::format(
        "{} is declared with different types\n  in {}: {}\n  in {}: {}{}", symbol.name,
        place_of(winner), describe(there), place_of(input), describe(here), list_uses(input)));
  }

  // Where one part is GPL and another may be, the whole is.
  void choose_license() {
    for (std::size_t index = 0; index < objects_.size(); ++index) {
      const Object& licensor = objects_[resolution_.licensor];
      const std::string chosen = licensor.license();
      const std::string license = objects_[index].license();
      if (license.empty() || license == chosen) continue;
      if (!chosen.empty() && (!allows_gpl(chosen) || !allows_gpl(license))) {
        problems_.push_back(fmt::format("the licences conflict\n  in {}: {}\n  in {}: {}",
                                        licensor.path, chosen, objects_[index].path, license));
      } else if (chosen.empty() || (chosen.starts_with("Dual") && !license.starts_with("Dual"))) {
        resolution_.licensor = index;
      }
    }
  }

  std::span<const Object> objects_;
  bool keeps_undefined_;
  Resolution resolution_;
  IndexTable names_;      // Into the globals.
  btf::TypePairs alike_;  // Of one object's types, which most of its declarations share.
  std::size_t last_checked_ = 0;
  bool has_listed_uses_ = false;  // Only a problem needs them.
  std::vector<InputSymbol> named_;
  // By object and extern: what holds each reference, and where.
  std::map<std::pair<std::size_t, std::uint32_t>, std::vector<std::pair<Referent, std::uint32_t>>>
      uses_;
  std::unordered_map<std::string_view, std::size_t> undefined_;  // Indices into problems_.
  std::vector<std::string> problems_;
};

}  // namespace

bool is_singular(const DataSection& section) {
  return section.name == "license" || section.name == "version";
}

Resolution resolve_symbols(std::span<const Object> objects, Undefined undefined) {
  return Resolver(objects, undefined).resolve();
}

}  // namespace skep
