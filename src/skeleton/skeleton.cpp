#include "skeleton/skeleton.h"

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "link/link_objects.h"
#include "link/loadability.h"
#include "object/named_type.h"
#include "skeleton/interfaces.h"

namespace skep::skeleton {
namespace {

// Anonymous structs, arrays of no length and long strings are all extensions.
constexpr std::string_view kHeader = R"(/* Made by `skep skeleton`. Changes to it will be lost. */
#ifndef {guard}
#define {guard}

#include <skep/skeleton.{extension}>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpedantic"
#pragma GCC diagnostic ignored "-Woverlength-strings"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wpacked-bitfield-compat"
#endif
{hide_macros}
{body}
{restore_macros}#pragma GCC diagnostic pop
#endif
)";

constexpr std::string_view kCBody = R"({types}static inline const void* {name}_image(size_t* size);

{interface}
static inline const void* {name}_image(size_t* size) {{
  static const char bytes[] =
      {image};
  *size = sizeof bytes - 1;
  return bytes;
}}
)";

constexpr std::string_view kCppBody = R"(namespace {name} {{

{types}inline ::std::span<const uint8_t> image();

{interface}
inline ::std::span<const uint8_t> image() {{
  static constexpr uint8_t bytes[] =
      {image};
  return {{bytes, sizeof bytes - 1}};
}}

}}  // namespace {name}
)";

Language choose_language(const std::string& output) {
  const std::string extension = std::filesystem::path(output).extension();
  if (extension == ".h") return Language::kC;
  if (extension == ".hpp" || extension == ".hh" || extension == ".hxx") return Language::kCpp;
  fail("{}: a skeleton's file must end in .h, for C, or .hpp, for C++", output);
}

std::string choose_name(const Request& request) {
  const std::string name =
      request.name.empty()
          ? make_identifier(std::filesystem::path(request.objects.at(0)).stem().string())
          : request.name;
  if (name != make_identifier(name))
    fail("a skeleton's name must be an identifier, which \"{}\" is not", name);
  if (name == "skep" || name == "std" || name == "main")
    fail("a skeleton cannot be named {}", name);
  return name;
}

EventTypes parse_events(const std::vector<std::string>& texts) {
  EventTypes events;
  for (const std::string& text : texts) {
    const std::vector<std::string_view> parts = split(text, '=');
    if (parts.size() != 2) fail("expected MAP=TYPE, not \"{}\"", text);
    events[std::string(parts[0])] = parts[1];
  }
  return events;
}

Bytes read_image(const Request& request) {
  if (request.objects.size() == 1 && request.libraries.empty()) {
    Bytes image = read_file(request.objects.front(), limits::kObjectFileBytes);
    if (as_text(image).starts_with("\177ELF")) return image;
  }
  return link_files({request.objects, request.libraries}, [](const Message& /*given already*/) {});
}

btf::Type find_wanted_type(const Object& object, const std::string& name) {
  for (const btf::Kind kind : {btf::Kind::kEnum, btf::Kind::kEnum64}) {
    if (const auto type = object.btf == nullptr ? std::nullopt : object.btf->find(kind, name))
      return *type;
  }
  return find_named_type(object, name);
}

}  // namespace

void write_skeleton(const Request& request, const Notify& notify) {
  const Language language = choose_language(request.output);
  const bool is_c = language == Language::kC;
  const std::string name = choose_name(request);
  const EventTypes events = parse_events(request.events);
  const Object object = open_objects(request.objects, request.libraries);
  with_context(object.path, [&] { expect_host_order(object); });
  notify_of_pointers_in_data(object, notify);
  const Bytes image = read_image(request);

  TypeWriter types(language, name);
  (is_c ? reserve_c_names : reserve_cpp_names)(types);
  const Outline outline =
      with_context(object.path, [&] { return make_outline(object, name, events, types); });
  for (const std::string& type : request.types)
    types.translate(find_wanted_type(object, type), type);
  const std::string interface =
      is_c ? write_c_interface(outline, types) : write_cpp_interface(outline);

  std::string hide_macros;
  std::string restore_macros;
  for (const std::string& guarded : types.guarded_names()) {
    hide_macros += fmt::format("#pragma push_macro(\"{0}\")\n#undef {0}\n", guarded);
    restore_macros += fmt::format("#pragma pop_macro(\"{}\")\n", guarded);
  }
  const std::string body =
      fmt::format(fmt::runtime(is_c ? kCBody : kCppBody), fmt::arg("name", name),
                  fmt::arg("types", types.definitions()), fmt::arg("interface", interface),
                  fmt::arg("image", quote_bytes(image, "      ")));
  const std::string text = fmt::format(
      kHeader, fmt::arg("guard", fmt::format("SKEP_SKELETON_{}_{}", name, is_c ? "H" : "HPP")),
      fmt::arg("extension", is_c ? "h" : "hpp"), fmt::arg("hide_macros", hide_macros),
      fmt::arg("body", body), fmt::arg("restore_macros", restore_macros));
  write_file(request.output, bytes_in(text));
}

}  // namespace skep::skeleton
