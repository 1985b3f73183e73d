#include "link/objects/merge.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "link/objects/merge_types.h"
#include "link/objects/walk.h"

namespace skep {
namespace {

// Where an input's symbol or section went.
struct Move {
  Referent to;
  std::uint32_t offset = 0;
};

class Merger {
 public:
  Merger(std::span<Object> objects, const Resolution& resolution)
      : objects_(objects), resolution_(resolution), moves_(objects.size()) {}

  Object merge() {
    std::size_t functions = 0;
    for (const Object& object : objects_) {
      functions += object.functions.size();
      merged_.is_big_endian = object.is_big_endian;
    }
    merged_.functions.reserve(functions);
    for (std::size_t input = 0; input < objects_.size(); ++input) {
      with_context(objects_[input].path, [&] { take_object(input); });
    }
    for (const InputSymbol& origin : origins_) redirect_symbol(origin);
    for (std::size_t input = 0; input < objects_.size(); ++input) redirect_data(input);
    merge_types(merged_, objects_, sources_);
    return std::move(merged_);
  }

 private:
  std::vector<std::optional<Move>>& moves(std::size_t input, Table table) {
    return moves_[input].at(static_cast<std::size_t>(table));
  }

  void take_object(std::size_t input) {
    Object& object = objects_[input];
    for (const DataSection& section : object.sections) {
      const bool is_dropped = is_singular(section) && input != resolution_.licensor;
      moves(input, Table::kSections)
          .push_back(is_dropped ? std::nullopt : std::optional(append_section(section)));
    }
    moves(input, Table::kFunctions).reserve(object.functions.size());
    moves(input, Table::kExterns).reserve(object.externs.size());
    for (Function& function : object.functions)
      take(input, Table::kFunctions, merged_.functions, function);
    for (Variable variable : object.variables) {
      const std::optional<Move>& section = moves(input, Table::kSections)[variable.section];
      if (!section) {
        moves(input, Table::kVariables).emplace_back();
        continue;
      }
      variable.section = section->to.index;
      variable.offset += section->offset;
      take(input, Table::kVariables, merged_.variables, variable);
    }
    for (MapDefinition& map : object.maps) take(input, Table::kMaps, merged_.maps, map);
    for (Extern& symbol : object.externs) take(input, Table::kExterns, merged_.externs, symbol);
  }

  Move append_section(const DataSection& section) {
    const auto [entry, is_new] = sections_.try_emplace(section.name, merged_.sections.size());
    if (is_new) merged_.sections.push_back({.name = section.name});
    DataSection& whole = merged_.sections[entry->second];
    const std::uint32_t offset = round_up(whole.size_bytes, std::max(section.alignment, 1U));
    if (std::size_t{offset} + section.size_bytes > limits::kDataSectionBytes) {
      fail("section {} grows past the limit of {} bytes", section.name, limits::kDataSectionBytes);
    }
    whole.size_bytes = offset + section.size_bytes;
    whole.alignment = std::max(whole.alignment, section.alignment);
    whole.elf_flags |= section.elf_flags;
    if (!whole.bytes.empty() || !section.bytes.empty()) {
      whole.bytes.resize(whole.size_bytes);
      std::ranges::copy(section.bytes, whole.bytes.begin() + offset);
    }
    return {{Table::kSections, entry->second}, offset};
  }

  template <typename Item>
  void take(std::size_t input, Table table, std::vector<Item>& list, Item& item) {
    const InputSymbol origin{input,
                             {table, static_cast<std::uint32_t>(moves(input, table).size())}};
    std::optional<Move>& move = moves(input, table).emplace_back();
    if (const Global* global = resolution_.find(origin)) {
      if (global->winner != origin || (table == Table::kExterns && !global->used)) return;
      item.linkage = global->linkage;
      item.hidden = global->hidden;
    }
    move = Move{{table, static_cast<std::uint32_t>(list.size())}};
    list.push_back(std::move(item));
    origins_.push_back(origin);
  }

  void redirect(std::size_t input, Reference& reference) {
    const Global* global = resolution_.find({input, reference.to});
    const InputSymbol source =
        global != nullptr ? global->winner : InputSymbol{input, reference.to};
    const std::optional<Move>& move =
        moves(source.object, source.referent.table)[source.referent.index];
    if (!move)
      fail("{}: programs cannot use {}", objects_[input].path,
           objects_[input].name_of(reference.to));
    reference.to = move->to;
    reference.addend += move->offset;
  }

  void redirect_symbol(const InputSymbol& origin) {
    const Referent referent =
        moves(origin.object, origin.referent.table)[origin.referent.index].value_or(Move{}).to;
    sources_.push_back({origin.object, referent});
    if (referent.table == Table::kFunctions) {
      for (Reference& reference : merged_.functions[referent.index].references)
        redirect(origin.object, reference);
    } else if (referent.table == Table::kMaps) {
      for (Reference& reference : merged_.maps[referent.index].slots)
        redirect(origin.object, reference);
    }
  }

  void redirect_data(std::size_t input) {
    for (std::size_t index = 0; index < objects_[input].sections.size(); ++index) {
      const std::optional<Move>& move = moves(input, Table::kSections)[index];
      if (!move) continue;
      for (Reference reference : objects_[input].sections[index].references) {
        redirect(input, reference);
        reference.position += move->offset;
        merged_.sections[move->to.index].references.push_back(reference);
      }
    }
  }

  std::span<Object> objects_;
  const Resolution& resolution_;
  Object merged_;
  std::vector<std::array<std::vector<std::optional<Move>>, 5>> moves_;  // By input, then Table.
  std::vector<InputSymbol> origins_;
  std::vector<TypeSource> sources_;
  std::unordered_map<std::string_view, std::uint32_t> sections_;
};

}  // namespace

Object merge_objects(std::span<Object> objects, const Resolution& resolution) {
  return Merger(objects, resolution).merge();
}

}  // namespace skep
