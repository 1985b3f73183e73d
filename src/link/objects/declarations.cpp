#include "link/objects/declarations.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "btf/c_syntax.h"
#include "btf/compare.h"
#include "link/objects/walk.h"

namespace skep {
namespace {

std::optional<btf::Type> type_of(const Declaration& declaration) {
  const Symbol& symbol = declaration.object.symbol(declaration.referent);
  // An earlier link gave each function without BTF a static stand-in, which says nothing.
  const bool is_stand_in =
      declaration.referent.table == Table::kFunctions && symbol.declaration && !symbol.hidden &&
      declaration.object.btf->type(*symbol.declaration).scope() == btf::Scope::kStatic;
  return is_stand_in ? std::nullopt : declaration.object.type_of(symbol);
}

bool is_called(const Declaration& declaration) {
  bool called = false;
  for_each_use(declaration.object, [&](Referent holder, const Reference& reference) {
    if (reference.to == declaration.referent && holder.table == Table::kFunctions) {
      called =
          called || !declaration.object.functions[holder.index].code[reference.position].is_wide();
    }
  });
  return called;
}

// Absent for an extern without BTF.
std::optional<Table> nature_of(const Declaration& declaration) {
  if (declaration.referent.table != Table::kExterns) return declaration.referent.table;
  if (declaration.object.externs[declaration.referent.index].section == ".maps")
    return Table::kMaps;
  const std::optional<btf::Type> type = type_of(declaration);
  if (!type) return std::nullopt;
  return type->is(btf::Kind::kPrototype) ? Table::kFunctions : Table::kVariables;
}

// A declaration of a map may leave attributes out.
bool attributes_agree(btf::Type expected, btf::Type winner) {
  if (!expected.is_composite() || !winner.is_composite()) return expected.is(btf::Kind::kForward);
  for (std::uint32_t i = 0; i < expected.count(); ++i) {
    for (std::uint32_t j = 0; j < winner.count(); ++j) {
      const btf::Member a = expected.member(i);
      const btf::Member b = winner.member(j);
      if (a.name == b.name &&
          !btf::are_same_declaration(expected.btf().type(a.type), winner.btf().type(b.type)))
        return false;
    }
  }
  return true;
}

std::string describe_attributes(btf::Type map) {
  std::vector<std::string> attributes;
  for (std::uint32_t i = 0; map.is_composite() && i < map.count(); ++i) {
    btf::Type value = map.btf().type(map.member(i).type).resolved();
    if (value.is(btf::Kind::kPointer)) value = value.target();
    attributes.push_back(fmt::format(
        "{} {}", map.member(i).name,
        value.is(btf::Kind::kArray) ? std::to_string(value.length()) : btf::declare(value)));
  }
  return "a map with " + join(attributes, ", ");
}

}  // namespace

bool agrees_with(const Declaration& expected, const Declaration& winner, btf::TypePairs& alike) {
  const std::optional<Table> wanted = nature_of(expected);
  const std::optional<Table> found = nature_of(winner);
  if (!found) return true;
  if (!wanted) return found == Table::kFunctions || !is_called(expected);
  // An extern map need not name its section.
  const bool may_be_map = expected.referent.table == Table::kExterns && wanted == Table::kVariables;
  if (wanted != found && !(may_be_map && found == Table::kMaps)) return false;
  if (expected.referent.table == Table::kMaps && winner.referent.table == Table::kMaps &&
      !expected.object.maps[expected.referent.index].spec.has_same_shape(
          winner.object.maps[winner.referent.index].spec)) {
    return false;
  }
  const std::optional<btf::Type> a = type_of(expected);
  const std::optional<btf::Type> b = type_of(winner);
  if (!a || !b) return true;
  return found == Table::kMaps ? attributes_agree(a->resolved(), b->resolved())
                               : btf::are_same_declaration(*a, *b, alike);
}

std::string describe(const Declaration& declaration) {
  const std::optional<btf::Type> type = type_of(declaration);
  const std::optional<Table> nature = nature_of(declaration);
  if (type && nature == Table::kMaps) return describe_attributes(type->resolved());
  if (type) return btf::declare(*type, declaration.object.name_of(declaration.referent));
  if (nature == Table::kMaps) return "a map";
  return nature == Table::kVariables ? "a variable" : "a function";
}

}  // namespace skep
