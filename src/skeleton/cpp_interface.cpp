#include "skeleton/interfaces.h"

namespace skep::skeleton {
namespace {

constexpr std::string_view kClasses =
    R"(// Change it, and its `initial` and `skip`, before an Instance is made from it.
struct Object : ::skep::Object {{
  Object() : ::skep::Object(::{name}::image(), {file}) {{
{open}  }}

{initial}{skip}}};

struct Instance : ::skep::Instance {{
  explicit Instance(const ::skep::Engine& engine = ::skep::Engine(),
                    const ::{name}::Object& object = ::{name}::Object())
      : ::skep::Instance(engine, object) {{
{load}  }}

  // Attaches each loaded program whose section says where it goes.
  [[nodiscard]] ::std::vector<::skep::Link> attach() const {{
    ::std::vector<::skep::Link> links;
{attach}    return links;
  }}

{sections}{maps}{programs}}};
)";

std::string class_of(const MapPart& map) {
  switch (map.access) {
    case MapPart::Access::kKeyed:
      return fmt::format("::skep::TypedMap<{}, {}>", map.key.base, map.value.base);
    case MapPart::Access::kPerCpu:
      return fmt::format("::skep::PerCpuMap<{}, {}>", map.key.base, map.value.base);
    case MapPart::Access::kSequence: return fmt::format("::skep::Queue<{}>", map.value.base);
    case MapPart::Access::kEvents: return fmt::format("::skep::Events<{}>", map.value.base);
    default: return "::skep::Map";
  }
}

std::string write_instance_constructor(const Outline& outline) {
  const auto find_globals = [](const SectionPart& section) {
    return fmt::format("    this->{} = ::skep::Instance::address_of<{}>({}, {});\n", section.member,
                       section.type, quote_text(section.name), section.size_bytes);
  };
  const auto create = [](const MapPart& map) {
    const std::string mask =
        map.key.has_padding() ? ", " + quote_bytes(map.key.used_bits, "          ") : "";
    return fmt::format(
        "    if (!object.skip.maps.{0})\n      maps.{0} = "
        "decltype(maps.{0})(::skep::Instance::map({1}).get(){2});\n",
        map.member, quote_text(map.name), mask);
  };
  const auto load = [](const ProgramPart& program) {
    return fmt::format(
        "    if (!object.skip.programs.{0})\n      programs.{0} = "
        "::skep::Instance::program({1});\n",
        program.member, quote_text(program.name));
  };
  return write_each(outline.sections, find_globals) + write_each(outline.maps, create) +
         write_each(outline.programs, load);
}

}  // namespace

void reserve_cpp_names(TypeWriter& types) {
  for (const char* name : {"image", "Object", "Instance"}) types.take_global(name);
}

std::string write_cpp_interface(const Outline& outline) {
  std::string open;
  std::string initial;
  std::string sections;
  for (const SectionPart& section : outline.sections) {
    sections += fmt::format("  {}{}* {} = nullptr;\n", section.is_constant ? "const " : "",
                            section.type, section.member);
    if (!section.has_first_values) continue;
    initial += fmt::format("    {}* {} = nullptr;\n", section.type, section.member);
    open += fmt::format("    initial.{} = &data<{}>({}, {});\n", section.member, section.type,
                        quote_text(section.name), section.size_bytes);
  }
  std::string maps;
  std::string skipped_maps;
  for (const MapPart& map : outline.maps) {
    maps += fmt::format("    {} {}{{nullptr}};\n", class_of(map), map.member);
    skipped_maps += fmt::format("      bool {} = false;\n", map.member);
  }
  std::string programs;
  std::string skipped_programs;
  for (const ProgramPart& program : outline.programs) {
    programs += fmt::format("    ::skep_program* {} = nullptr;\n", program.member);
    skipped_programs += fmt::format("      bool {} = {};\n", program.member, !program.is_loaded);
  }
  const std::string attach = write_each(outline.links, [](const LinkPart& link) {
    const std::string condition =
        link.program.empty() ? "" : fmt::format("if (programs.{}) ", link.program);
    return fmt::format("    {}links.emplace_back(*this, {});\n", condition, quote_text(link.name));
  });
  const std::string skip =
      write_group("maps", skipped_maps, "    ") + write_group("programs", skipped_programs, "    ");
  return fmt::format(
      kClasses, fmt::arg("name", outline.name), fmt::arg("file", quote_text(outline.file)),
      fmt::arg("open", open), fmt::arg("initial", write_group("initial", initial)),
      fmt::arg("skip", write_group("skip", skip)),
      fmt::arg("load", write_instance_constructor(outline)), fmt::arg("attach", attach),
      fmt::arg("sections", sections), fmt::arg("maps", write_group("maps", maps)),
      fmt::arg("programs", write_group("programs", programs)));
}

}  // namespace skep::skeleton
