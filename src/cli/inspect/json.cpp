#include "base/json_writer.h"
#include "cli/inspect/listing.h"
#include "cli/inspect/report.h"
#include "cli/run/contents.h"

namespace skep::cli {
namespace {

class Inspector {
 public:
  Inspector(const Object& object, const InspectOptions& options)
      : object_(object), options_(options) {}

  std::string write() {
    out_.begin_object()
        .key("path")
        .string(object_.path)
        .key("has_btf")
        .boolean(object_.btf != nullptr);
    out_.key("byte_order").string(object_.is_big_endian ? "big" : "little");
    optional("license", object_.license());
    list("programs", object_.functions,
         [](const Function& function) { return function.is_program(); });
    list("functions", object_.functions,
         [](const Function& function) { return !function.is_program(); });
    list("maps", object_.maps, [](const Symbol& /*map*/) { return true; });
    list("globals", object_.variables,
         [&](const Variable& variable) { return is_users_variable(object_, variable); });
    list("externs", object_.externs, [](const Symbol& /*symbol*/) { return true; });
    if (options_.types) write_types();
    if (!options_.compiled.empty()) write_machine_code();
    return out_.end_object().take() + '\n';
  }

 private:
  void optional(std::string_view key, std::string_view text) {
    out_.key(key);
    text.empty() ? out_.null() : out_.string(text);
  }

  template <typename Item, typename Filter>
  void list(std::string_view key, const std::vector<Item>& items, Filter is_wanted) {
    out_.key(key).begin_array();
    for (const Item& item : items) {
      if (!is_wanted(item)) continue;
      out_.begin_object().key("name").string(item.name).key("linkage").string(
          name_of(item.linkage));
      describe(item);
      out_.end_object();
    }
    out_.end_array();
  }

  void describe(const Function& function) {
    out_.key("section").string(function.section).key("insns").number(function.code.size());
    if (function.is_program())
      optional("type", name_program_type(object_, function, options_.default_kind));
    if (!options_.disassemble) return;
    out_.key("code").begin_array();
    for (const ListedInstruction& instruction : disassemble(object_, function)) {
      out_.begin_object()
          .key("index")
          .number(instruction.slot)
          .key("text")
          .string(instruction.text);
      if (!instruction.remark.empty()) out_.key("remark").string(instruction.remark);
      if (const std::optional<SourceLine>& source = instruction.source)
        out_.key("file")
            .string(source->file)
            .key("line")
            .number(source->line)
            .key("source")
            .string(source->text);
      out_.end_object();
    }
    out_.end_array();
  }

  void describe(const MapDefinition& map) { describe(map.spec); }

  void describe(const MapSpec& spec) {
    out_.key("type")
        .string(name_of(spec.type))
        .key("key_size")
        .number(spec.key_bytes)
        .key("value_size")
        .number(spec.value_bytes);
    out_.key("max_entries").number(spec.max_entries).key("flags").number(spec.flags);
    optional("key_type", name_type(spec.key()));
    optional("value_type", name_type(spec.value()));
    if (spec.inner == nullptr) return;
    out_.key("inner").begin_object();
    describe(*spec.inner);
    out_.end_object();
  }

  void describe(const Variable& variable) {
    out_.key("section")
        .string(object_.sections[variable.section].name)
        .key("size")
        .number(variable.size_bytes);
    optional("type", name_type(object_.type_of(variable)));
    out_.key("value").literal(initial_value(object_, variable));
  }

  void describe(const Extern& symbol) {
    optional("section", symbol.section);
    optional("type", name_type(object_.type_of(symbol)));
  }

  void write_types() {
    out_.key("types").begin_array();
    for (const auto& [type, definition] : define_types(object_)) {
      out_.begin_object()
          .key("id")
          .number(index_of(type.id()))
          .key("kind")
          .string(btf::name_of(type.kind()));
      out_.key("name").string(type.name()).key("definition").string(definition).end_object();
    }
    out_.end_array();
  }

  void write_machine_code() {
    out_.key("machine_code").begin_array();
    for (LoadedProgram* program : options_.compiled) {
      for (const MachineLine& line : program->list_code()) {
        out_.begin_object().key("program").string(program->program().name);
        out_.key("function").string(line.function).key("text").string(line.text);
        if (const std::optional<SourceLine> source = program->program().source_of(line.slot))
          out_.key("file").string(source->file).key("line").number(source->line);
        out_.end_object();
      }
    }
    out_.end_array();
  }

  const Object& object_;
  InspectOptions options_;
  JsonWriter out_;
};

}  // namespace

std::string inspect_as_json(const Object& object, const InspectOptions& options) {
  return Inspector(object, options).write();
}

}  // namespace skep::cli
