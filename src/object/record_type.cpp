// The evidence for a record's type, from the best to the worst: the map declares it; every call
// that can have sent the record sends that type; or a struct in the BTF has the record's size, and
// something else speaks for it. Size alone does not, since an object that uses CO-RE has hundreds
// of the kernel's structs, and often lacks its own event's. Hex is better than the wrong members.

#include "object/record_type.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "object/map_definitions.h"
#include "object/source_line.h"

namespace skep {
namespace {

// Programs often send only the used start of a struct that ends in a buffer.
bool may_be_cut(btf::Type declared, std::size_t record_bytes) {
  btf::Type type = declared.resolved();
  if (!type.is(btf::Kind::kStruct) || type.count() < 2 || type.size_bytes() <= record_bytes)
    return false;
  std::size_t start = 0;
  for (int depth = 0;
       type.is(btf::Kind::kStruct) && type.count() != 0 && depth < limits::kTypeDepth; ++depth) {
    const btf::Member last = type.member(type.count() - 1);
    start += last.offset_bits / 8;
    type = type.btf().type(last.type).resolved();
  }
  return type.is(btf::Kind::kArray) && record_bytes >= start;
}

// The lengths that a record may have been sent with.
struct Lengths {
  std::size_t least = 0;
  std::size_t most = 0;

  bool hold(std::size_t bytes) const { return bytes >= least && bytes <= most; }
};

// A struct that a program sends whole comes before one that it may have cut.
std::optional<btf::Type> choose_among(std::span<const btf::Type> types, Lengths lengths) {
  for (const btf::Type type : types) {
    const btf::Type whole = type.resolved();
    const bool is_buffer = whole.is(btf::Kind::kArray) && whole.element().size_bytes() == 1;
    if (lengths.hold(type.size_bytes()) && !is_buffer) return type;
  }
  const auto cut =
      std::ranges::find_if(types, [&](btf::Type type) { return may_be_cut(type, lengths.most); });
  return cut == types.end() ? std::nullopt : std::optional(*cut);
}

// One struct is in both BTF and DWARF, and in the DWARF of several files.
bool is_same_type(btf::Type one, btf::Type other) {
  return one.size_bytes() == other.size_bytes() &&
         one.resolved().name() == other.resolved().name() &&
         one.resolved().count() == other.resolved().count() &&
         (one.resolved().has_name() || one.name() == other.name());
}

// The calls that can have sent the record. Those of its very size rule the others out.
std::vector<const RecordSource*> find_senders(std::span<const RecordSource> sources,
                                              std::uint32_t map, Lengths lengths) {
  std::vector<const RecordSource*> exact;
  std::vector<const RecordSource*> others;
  for (const RecordSource& source : sources) {
    if (source.map != map) continue;
    if (source.bytes && lengths.hold(*source.bytes) && !source.may_append_packet) {
      exact.push_back(&source);
    } else if (!source.bytes || (source.may_append_packet && *source.bytes <= lengths.most)) {
      others.push_back(&source);
    }
  }
  return exact.empty() ? others : exact;
}

bool has_identifier(std::string_view text, std::string_view name) {
  const auto is_letter = [&](std::size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (std::size_t at = text.find(name); at != std::string_view::npos;
       at = text.find(name, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + name.size())) return true;
  }
  return false;
}

// For an object that has only BTF, which describes no local variable.
class StructGuesser {
 public:
  StructGuesser(const Object& object, std::span<const RecordSource* const> senders)
      : object_(object) {
    for (const RecordSource* sender : senders) {
      const Function& function = object.functions[sender->function];
      if (const auto line = find_source_line(object.btf.get(), function.lines, sender->slot))
        calls_text_ += line->text + '\n';
    }
    find_anchors();
  }

  std::optional<btf::Type> guess(Lengths lengths, bool is_constant) const {
    std::set<TypeId> best;
    int best_score = 1;
    for (std::uint32_t id = 1; id < object_.btf->end_id(); ++id) {
      const btf::Type named = object_.btf->type(id);
      const btf::Type type = named.is(btf::Kind::kTypedef) ? named.target() : named;
      if (!named.has_name() || !type.is(btf::Kind::kStruct) || type.count() == 0) continue;
      const bool is_whole = lengths.hold(type.size_bytes());
      if (!is_whole && (is_constant || !may_be_cut(type, lengths.most))) continue;
      const int points = score(named, type) * (is_whole ? 2 : 1);
      if (points > best_score) best.clear();
      best_score = std::max(best_score, points);
      if (points == best_score) best.insert(type.id());
    }
    return best.size() == 1 ? std::optional(object_.btf->type(*best.begin())) : std::nullopt;
  }

 private:
  // A global that nothing uses is there to bring its type into the BTF.
  void find_anchors() {
    std::set<Referent> used;
    for (const Function& function : object_.functions) {
      for (const Reference& reference : function.references) used.insert(reference.to);
    }
    for (std::uint32_t index = 0; index < object_.variables.size(); ++index) {
      const Variable& variable = object_.variables[index];
      const std::optional<btf::Type> type = object_.type_of(variable);
      if (!type || variable.linkage == Linkage::kStatic ||
          used.contains({Table::kVariables, index}))
        continue;
      const btf::Type whole = type->resolved();
      anchors_.insert((whole.is(btf::Kind::kPointer) ? whole.target().resolved() : whole).id());
    }
  }

  int score(btf::Type named, btf::Type type) const {
    const std::string_view name = named.name();
    const auto says = [&](std::string_view word) { return name.find(word) != name.npos; };
    const bool is_kernels = name.starts_with("trace_event") || name.starts_with("perf_");
    const bool says_record = !is_kernels && (says("event") || says("record") || says("sample"));
    const bool is_in_call = has_identifier(
        calls_text_, named.is(btf::Kind::kTypedef) ? name : "struct " + std::string(name));
    return (is_in_call ? 4 : 0) + (anchors_.contains(type.id()) ? 2 : 0) + (says_record ? 1 : 0);
  }

  const Object& object_;
  std::string calls_text_;
  std::set<TypeId> anchors_;
};

}  // namespace

std::size_t padding_of_records(const MapSpec& spec) {
  return spec.type == MapType::kPerfEventArray ? 7 : 0;
}

std::optional<btf::Type> infer_record_type(const Object& object,
                                           std::span<const RecordSource> sources, std::uint32_t map,
                                           std::size_t record_bytes) {
  const MapSpec& spec = object.maps[map].spec;
  const Lengths lengths{record_bytes - std::min(padding_of_records(spec), record_bytes),
                        record_bytes};
  // A buffer may carry other records than those that it names.
  if (const std::optional<btf::Type> declared = find_record_type(spec);
      declared && (lengths.hold(declared->size_bytes()) || may_be_cut(*declared, record_bytes)))
    return declared;

  const std::vector<const RecordSource*> senders = find_senders(sources, map, lengths);
  const auto lengths_of = [&](const RecordSource* sender) {
    return sender->bytes ? Lengths{*sender->bytes, *sender->bytes} : lengths;
  };
  std::optional<btf::Type> found;
  std::set<std::optional<std::uint64_t>> unexplained;
  for (const RecordSource* sender : senders) {
    const std::optional<btf::Type> type = choose_among(sender->types, lengths_of(sender));
    if (found && type && !is_same_type(*found, *type)) return std::nullopt;
    if (type) found = type;
    if (!type) unexplained.insert(sender->bytes);
  }
  // The compiler describes only some copies of an inlined function, but all have the one size.
  if (found) unexplained.erase(found->size_bytes());
  if (found) return unexplained.empty() ? found : std::nullopt;
  if (object.btf == nullptr || unexplained.size() > 1) return std::nullopt;
  const bool is_constant = !senders.empty() && senders[0]->bytes;
  return StructGuesser(object, senders)
      .guess(is_constant ? lengths_of(senders[0]) : lengths, is_constant);
}

}  // namespace skep
