// Turns a loaded program back into an object. It stays relocated, and its constants stay as the
// application set them. Maps become definitions or data sections again, and kfuncs externs, each
// with such types as the linker needs added to the program's own.

#include "exec/save.h"

#include <elf.h>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "link/link_program.h"
#include "linux/section_names.h"
#include "object/read_object.h"
#include "object/write_object.h"

namespace skep::exec {
namespace {

using btf::Kind;

class Unlinker {
 public:
  Unlinker(const Load& load, Target& kernel)
      : load_(load),
        program_(*load.program),
        kernel_(kernel),
        types_(program_.btf ? std::make_shared<btf::Btf>(*program_.btf)
                            : std::make_shared<btf::Btf>()),
        int_(add("int", Kind::kInt, 4, {1U << 24 | 32})) {}

  Object make_object() {
    object_.btf = types_;
    const std::string license = program_.license + '\0';
    add_section("license", to_bytes(bytes_in(license)));
    for (const Subprogram& function : program_.functions) add_function(function);
    return std::move(object_);
  }

 private:
  std::uint32_t add(std::string_view name, Kind kind, std::uint32_t size_or_type,
                    const btf::Words& rest = {}, std::uint32_t count = 0) {
    btf::Words words{name.empty() ? 0 : types_->add_string(name), btf::info_word(kind, count),
                     size_or_type};
    words.insert(words.end(), rest.begin(), rest.end());
    return index_of(types_->add(words));
  }

  std::uint32_t point_to(std::uint32_t type) { return add("", Kind::kPointer, type); }
  std::uint32_t add_array(std::uint32_t element, std::uint32_t count) {
    return add("", Kind::kArray, 0, {element, int_, count});
  }

  // As much of one of the kernel's types as a declaration must agree with.
  std::uint32_t outline(btf::Type given) {
    const btf::Type type = given.resolved();
    if (type.is(Kind::kVoid)) return 0;
    if (type.is(Kind::kPointer)) return point_to(outline(type.target()));
    if (type.is(Kind::kArray)) return add_array(outline(type.element()), 0);
    if (type.is(Kind::kInt)) return int_;
    if (!type.is(Kind::kPrototype)) return add(type.name(), type.kind(), type.is_enum() ? 4 : 0);
    btf::Words parameters;
    for (std::uint32_t i = 0; i < type.count(); ++i)
      parameters.insert(parameters.end(), {0, outline(type.btf().type(type.parameter(i).type))});
    return add("", Kind::kPrototype, outline(type.target()), parameters, type.count());
  }

  // Returns the struct, and sets its size.
  std::uint32_t define_map(const MapSpec& spec, std::uint32_t& bytes) {
    btf::Words members;
    const auto member = [&](std::string_view name, std::uint32_t type) {
      members.insert(members.end(), {types_->add_string(name), type,
                                     static_cast<std::uint32_t>(members.size() / 3 * 64)});
    };
    const auto number = [&](std::string_view name, std::uint32_t value) {
      member(name, point_to(add_array(int_, value)));
    };
    number("type", static_cast<std::uint32_t>(spec.type));
    number("max_entries", spec.max_entries);
    number("map_flags", spec.flags);
    number("key_size", spec.key_bytes);
    number("value_size", spec.value_bytes);
    if (spec.type == MapType::kBloomFilter) number("map_extra", spec.extra);
    if (spec.btf == program_.btf && spec.key_type && spec.value_type) {
      member("key", point_to(index_of(*spec.key_type)));
      member("value", point_to(index_of(*spec.value_type)));
    }
    if (spec.inner != nullptr)
      member("values", add_array(point_to(define_map(*spec.inner, bytes)), 0));
    bytes = (members.size() / 3 - (spec.inner == nullptr ? 0 : 1)) * 8;
    return add("", Kind::kStruct, bytes, members, members.size() / 3);
  }

  Referent add_section(std::string name, Bytes bytes) {
    const auto size = static_cast<std::uint32_t>(bytes.size());
    object_.sections.push_back({std::move(name), std::move(bytes), size, 8, SHF_ALLOC | SHF_WRITE});
    return {Table::kSections, static_cast<std::uint32_t>(object_.sections.size() - 1)};
  }

  Referent add_map(std::uint32_t index, bool is_data) {
    const MapPlan& plan = load_.plans.at(index);
    if (is_data) {
      Bytes bytes = plan.contents;
      bytes.resize(plan.spec.value_bytes);
      return add_section(fmt::format("{}.{}", plan.frozen ? ".rodata" : ".data", index),
                         std::move(bytes));
    }
    MapDefinition& map = object_.maps.emplace_back();
    map.name = names_.take(plan.spec.name.empty() ? "map" : plan.spec.name);
    map.linkage = Linkage::kStatic;  // So that several saved objects can be given at once.
    map.section = ".maps";
    std::uint32_t bytes = 0;
    map.declaration = TypeId{add(map.name, Kind::kVariable, define_map(plan.spec, bytes), {0})};
    map.image.resize(bytes);
    return {Table::kMaps, static_cast<std::uint32_t>(object_.maps.size() - 1)};
  }

  Referent add_extern(const Ksym& ksym) {
    const std::uint32_t type = outline(kernel_.types_of("").type(ksym.id.id).target());
    constexpr auto kExtern = static_cast<std::uint32_t>(btf::Scope::kExtern);
    Extern& added = object_.externs.emplace_back();
    added.name = ksym.name;
    added.linkage = Linkage::kGlobal;
    added.section = ".ksyms";
    added.declaration = TypeId{ksym.is_function ? add(ksym.name, Kind::kFunction, type, {}, kExtern)
                                                : add(ksym.name, Kind::kVariable, type, {kExtern})};
    return {Table::kExterns, static_cast<std::uint32_t>(object_.externs.size() - 1)};
  }

  template <typename Add>
  Referent find_or_add(const std::string& key, Add make) {
    if (!referents_.contains(key)) referents_[key] = make();
    return referents_[key];
  }

  std::optional<Reference> find_reference(std::uint32_t slot) {
    const Instruction instruction = program_.code[slot];
    if (instruction.names_function()) {
      const std::size_t callee = program_.function_at(instruction.target(slot));
      return Reference{.to = {Table::kFunctions, static_cast<std::uint32_t>(callee)}};
    }
    if (const Ksym* ksym = program_.ksym_at(slot))
      return Reference{.to = find_or_add(ksym->name, [&] { return add_extern(*ksym); })};
    if (!instruction.is_wide() || instruction.wide_kind() == WideKind::kNumber) return std::nullopt;
    const bool is_data = instruction.wide_kind() == WideKind::kMapValueByIndex;
    return Reference{.to = find_or_add(fmt::format("{} {}", instruction.imm, is_data),
                                       [&] { return add_map(instruction.imm, is_data); }),
                     .addend = program_.code.at(slot + 1).imm};
  }

  void add_function(const Subprogram& given) {
    const bool is_entry = object_.functions.empty();
    Function function;
    function.name = names_.take(given.name.empty() ? program_.name : given.name);
    function.declaration = given.declaration;
    const bool is_global =
        given.declaration && types_->type(*given.declaration).scope() == btf::Scope::kGlobal;
    function.linkage = is_entry || is_global ? Linkage::kGlobal : Linkage::kStatic;
    function.section = is_entry ? name_section(program_.kind) : ".text";
    const CodeView code = program_.code_of(given);
    function.code.assign(code.begin(), code.end());
    for (std::uint32_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
      std::optional<Reference> reference = find_reference(given.first_slot + slot);
      if (!reference) continue;
      reference->position = slot;
      function.references.push_back(*reference);
      function.code[slot].src = static_cast<std::uint8_t>(CallKind::kSubprogram);
      if (code[slot].is_wide()) set_wide(function.code, slot, WideKind::kNumber, 0);
    }
    for (btf::LineInfo line : program_.lines) {
      line.position -= given.first_slot;
      if (line.position < given.slot_count) function.lines.push_back(line);
    }
    object_.functions.push_back(std::move(function));
  }

  const Load& load_;
  const Program& program_;
  Target& kernel_;
  std::shared_ptr<btf::Btf> types_;
  std::uint32_t int_;
  Object object_;
  UniqueNames names_;
  std::map<std::string, Referent> referents_;
};

bool is_judged_alike(const std::string& path, const Load& load, const AskedKernel& kernel,
                     Target& target) {
  const Object object = read_object(path);
  const verifier::Verdict verdict = verifier::verify_program(
      link_program(object, 0, target, {.runs_in_kernel = true}), plan_maps(object, target, {}),
      target, {.kernel = kernel.profile, .cpus = possible_cpus()});
  return verdict.answer == load.verdict.answer &&
         verdict.statistics.processed == load.verdict.statistics.processed;
}

}  // namespace

std::vector<std::string> save_programs(std::span<const Load> loads, const AskedKernel& kernel,
                                       const Target& types, const std::string& folder) {
  const std::unique_ptr<Target> target = types.share();
  target->set_kernel(kernel.profile);
  std::vector<std::string> unlike;
  for (const Load& load : loads) {
    const std::string path = fmt::format("{}/{}.o", folder, file_name(load.program->name));
    write_file(path, write_object(Unlinker(load, *target).make_object()));
    try {
      if (is_judged_alike(path, load, kernel, *target)) continue;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): that is not alike either.
    }
    unlike.push_back(path);
  }
  return unlike;
}

}  // namespace skep::exec
