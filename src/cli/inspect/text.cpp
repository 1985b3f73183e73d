#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "cli/inspect/listing.h"
#include "cli/inspect/report.h"
#include "cli/run/contents.h"
#include "formats/table.h"

namespace skep::cli {
namespace {

std::string fit_column(std::string text) {
  constexpr std::size_t kLongest = 60;
  std::ranges::replace(text, '\n', ' ');
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::string type_or_size(std::optional<btf::Type> type, std::uint32_t bytes) {
  return type ? fit_column(name_type(type)) : count_of(bytes, "byte");
}

std::string list_functions(const Object& object, const InspectOptions& options) {
  std::vector<Row> programs{{"PROGRAM", "TYPE", "SECTION", "INSTRUCTIONS"}};
  std::vector<Row> functions{{"FUNCTION", "LINKAGE", "INSTRUCTIONS"}};
  for (const Function& function : object.functions) {
    const std::string size = std::to_string(function.code.size());
    if (function.is_program()) {
      const std::string_view type = name_program_type(object, function, options.default_kind);
      programs.push_back(
          {function.name, type.empty() ? "unknown" : std::string(type), function.section, size});
    } else {
      functions.push_back({function.name, std::string(name_of(function.linkage)), size});
    }
  }
  return lay_out(programs) + lay_out(functions);
}

std::string list_data(const Object& object) {
  const bool has_inner = std::ranges::any_of(
      object.maps, [](const MapDefinition& map) { return map.spec.inner != nullptr; });
  std::vector<Row> maps{{"MAP", "TYPE", "KEY", "VALUE", "ENTRIES", has_inner ? "INNER" : ""}};
  for (const MapDefinition& map : object.maps) {
    const MapSpec& spec = map.spec;
    maps.push_back({map.name, name_of(spec.type), type_or_size(spec.key(), spec.key_bytes),
                    type_or_size(spec.value(), spec.value_bytes), std::to_string(spec.max_entries),
                    spec.inner == nullptr ? "" : spec.inner->describe_shape()});
  }
  std::vector<Row> globals{{"GLOBAL", "SECTION", "TYPE", "VALUE"}};
  for (const Variable& variable : object.variables) {
    if (!is_users_variable(object, variable)) continue;
    globals.push_back({variable.name, object.sections[variable.section].name,
                       type_or_size(object.type_of(variable), variable.size_bytes),
                       fit_column(initial_value(object, variable))});
  }
  std::vector<Row> externs{{"EXTERN", "LINKAGE", "SECTION", "TYPE"}};
  for (const Extern& symbol : object.externs)
    externs.push_back({symbol.name, std::string(name_of(symbol.linkage)), symbol.section,
                       fit_column(name_type(object.type_of(symbol)))});
  return lay_out(maps) + lay_out(globals) + lay_out(externs);
}

std::string quote_if_new(const std::optional<SourceLine>& source, std::string& last) {
  if (!source) return "";
  const std::string line =
      fmt::format("; {}:{}: {}\n", file_name(source->file), source->line, trim(source->text));
  return line == std::exchange(last, line) ? "" : line;
}

std::string list_machine_code(LoadedProgram& program) {
  std::string text;
  std::string function;
  std::string last_line;
  for (const MachineLine& line : program.list_code()) {
    if (line.function != std::exchange(function, line.function))
      text += fmt::format("\n{}, as compiled for {}:\n", function, program.program().name);
    const bool is_label = line.text.ends_with(':');
    if (!is_label) text += quote_if_new(program.program().source_of(line.slot), last_line);
    text += fmt::format("{}{}\n", is_label ? "  " : "      ", line.text);
  }
  return text;
}

std::string list_code(const Object& object, const Function& function) {
  std::string text = fmt::format("\n{}:\n", function.name);
  std::string last_line;
  for (const ListedInstruction& instruction : disassemble(object, function)) {
    text += quote_if_new(instruction.source, last_line);
    text += instruction.remark.empty()
                ? fmt::format("{:>6}: {}\n", instruction.slot, instruction.text)
                : fmt::format("{:>6}: {:<36} # {}\n", instruction.slot, instruction.text,
                              instruction.remark);
  }
  return text;
}

}  // namespace

std::string inspect_as_text(const Object& object, const InspectOptions& options) {
  const std::string license = object.license();
  std::string text =
      fmt::format("{}: {}{}, {}\n", object.path, object.is_big_endian ? "big-endian, " : "",
                  license.empty() ? "no licence" : "licence " + license,
                  object.btf == nullptr ? "no BTF" : count_of(object.btf->end_id() - 1, "type"));
  text += list_functions(object, options) + list_data(object);
  if (options.types) {
    for (const auto& [type, definition] : define_types(object)) text += '\n' + definition + '\n';
  }
  if (options.disassemble) {
    for (const Function& function : object.functions) text += list_code(object, function);
  }
  for (LoadedProgram* program : options.compiled) text += list_machine_code(*program);
  return printable(text);
}

}  // namespace skep::cli
