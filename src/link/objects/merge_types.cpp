// Merges the BTF of the linked objects. Their types are copied into one list with one string table,
// less the DATASECs, which the writer makes anew, and less the FUNCs and VARs of symbols that lost.
// The list is deduplicated, and then everything that held an old type id or string offset is
// renumbered: declarations, line info and CO-RE relocations.
//
// A kernel wants func info and line info for all of a program's subprograms or for none. So a
// function from an object without BTF gets a stand-in declaration and an empty line record.

#include "link/objects/merge_types.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "btf/deduplicate.h"
#include "btf/words.h"

namespace skep {
namespace {

using btf::Kind;

constexpr std::uint32_t kDropped = ~0U;

Symbol& symbol_in(Object& object, Referent referent) {
  switch (referent.table) {
    case Table::kFunctions: return object.functions[referent.index];
    case Table::kVariables: return object.variables[referent.index];
    case Table::kMaps: return object.maps[referent.index];
    default: return object.externs[referent.index];
  }
}

bool declares(btf::Type type) {
  return type.is(Kind::kFunction) || type.is(Kind::kVariable) || type.is(Kind::kSection);
}

class TypeMerger {
 public:
  TypeMerger(Object& merged, std::span<const Object> inputs, std::span<const TypeSource> sources)
      : merged_(merged), inputs_(inputs), sources_(sources), ids_(inputs.size()) {}

  void merge() {
    reserve();
    std::vector<std::vector<TypeId>> kept(inputs_.size());
    for (const TypeSource& source : sources_) {
      if (const auto id = symbol_in(merged_, source.merged).declaration)
        kept[source.input].push_back(*id);
    }
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].btf)
        with_context(inputs_[input].path, [&] { gather(input, kept[input]); });
    }
    final_ids_ = btf::deduplicate(std::move(types_), result_);
    for (const TypeSource& source : sources_)
      with_context(inputs_[source.input].path, [&] { renumber(source); });
    merged_.btf = std::make_shared<const btf::Btf>(std::move(result_));
  }

 private:
  void reserve() {
    std::size_t words = 0;
    std::size_t string_bytes = 0;
    for (const Object& input : inputs_) {
      if (input.btf == nullptr) continue;
      words += input.btf->words().size();
      string_bytes += input.btf->strings().size();
    }
    types_.reserve(words);
    result_.reserve(sources_.size() * 2, string_bytes);
  }

  // Leaves out sections, and the declarations and tags of symbols that are gone.
  void gather(std::size_t input, std::span<const TypeId> declarations) {
    const btf::Btf& from = *inputs_[input].btf;
    std::vector<std::uint32_t>& ids = ids_[input];
    ids.resize(from.end_id());
    for (std::uint32_t id = 1; id < from.end_id(); ++id)
      ids[id] = declares(from.type(id)) ? kDropped : 0;
    for (const TypeId id : declarations) ids[index_of(id)] = 0;
    const std::size_t first = types_.size();
    for (std::uint32_t id = 1; id < from.end_id(); ++id) {
      const btf::Type type = from.type(id);
      if (type.is(Kind::kDeclTag) && ids[index_of(type.target().id())] == kDropped)
        ids[id] = kDropped;
      if (ids[id] == kDropped) continue;
      ids[id] = end_id_++;
      const std::span<const std::uint32_t> words = type.words();
      types_.insert(types_.end(), words.begin(), words.end());
    }
    for (std::size_t at = first; at < types_.size(); at += btf::count_words(types_[at + 1])) {
      const std::span words(&types_[at], btf::count_words(types_[at + 1]));
      btf::for_each_name(words,
                         [&](std::uint32_t& offset) { offset = copy_string(input, offset); });
      btf::for_each_reference(words,
                              [&](std::uint32_t& id) { id = gathered_id(input, TypeId{id}); });
    }
  }

  std::uint32_t gathered_id(std::size_t input, TypeId id) const {
    const std::uint32_t gathered = ids_[input][index_of(id)];
    if (gathered == kDropped)
      fail("type {} is used as a type, but declares a symbol", index_of(id));
    return gathered;
  }

  std::uint32_t copy_string(std::size_t input, std::uint32_t offset) {
    CopiedString& recent = recent_strings_[offset % recent_strings_.size()];
    if (recent.input != input || recent.from != offset)
      recent = {input, offset, result_.add_string(inputs_[input].btf->string(offset))};
    return recent.to;
  }

  void renumber(const TypeSource& source) {
    Symbol& symbol = symbol_in(merged_, source.merged);
    if (symbol.declaration)
      symbol.declaration = final_ids_[gathered_id(source.input, *symbol.declaration)];
    if (source.merged.table != Table::kFunctions) return;
    Function& function = merged_.functions[source.merged.index];
    for (btf::LineInfo& line : function.lines) {
      line.file = copy_string(source.input, line.file);
      line.text = copy_string(source.input, line.text);
    }
    for (btf::CoreRelocation& record : function.core_relocations) {
      record.type = final_ids_[gathered_id(source.input, record.type)];
      record.access = copy_string(source.input, record.access);
    }
    // Reading made a hidden function static, but other linkers go by what the file says.
    if (function.hidden && function.declaration)
      result_.edit(*function.declaration)[1] =
          btf::info_word(Kind::kFunction, static_cast<std::uint32_t>(btf::Scope::kGlobal));
    // A kernel wants records for all of a program's functions, or for none.
    if (!function.declaration) function.declaration = declare_unknown(function);
    if (function.lines.empty()) function.lines.emplace_back();
  }

  // A static function is verified along with its caller, whatever its prototype says.
  TypeId declare_unknown(const Function& function) {
    if (!unknown_prototype_) {
      constexpr std::uint32_t kSigned32Bits = 1U << 24 | 32;
      const TypeId result = result_.add(
          btf::Words{result_.add_string("int"), btf::info_word(Kind::kInt), 4, kSigned32Bits});
      unknown_prototype_ =
          result_.add(btf::Words{0, btf::info_word(Kind::kPrototype), index_of(result)});
    }
    return result_.add(btf::Words{result_.add_string(function.name),
                                  btf::info_word(Kind::kFunction), index_of(*unknown_prototype_)});
  }

  // Most strings are a few that come again and again, such as the names of files and parameters.
  struct CopiedString {
    std::size_t input = SIZE_MAX;
    std::uint32_t from = 0;
    std::uint32_t to = 0;
  };

  Object& merged_;
  std::span<const Object> inputs_;
  std::span<const TypeSource> sources_;
  btf::Btf result_;
  btf::Words types_;
  std::uint32_t end_id_ = 1;
  std::vector<std::vector<std::uint32_t>> ids_;  // By input, then by its id: the id in types_.
  std::vector<TypeId> final_ids_;
  std::array<CopiedString, 1024> recent_strings_;
  std::optional<TypeId> unknown_prototype_;
};

}  // namespace

void merge_types(Object& merged, std::span<const Object> inputs,
                 std::span<const TypeSource> sources) {
  if (std::ranges::any_of(inputs, [](const Object& input) { return input.btf != nullptr; }))
    TypeMerger(merged, inputs, sources).merge();
}

}  // namespace skep
