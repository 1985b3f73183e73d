#include "skeleton/interfaces.h"

namespace skep::skeleton {
namespace {

using fmt::arg;

constexpr std::string_view kLifetime = R"(struct {name} {{
  skep_object* object;
{initial}{skip}
  /* {name}_load fills in the rest. */
  skep_instance* instance;
{sections}{maps}{programs}{links}}};

/* It is safe after any failure, and twice. */
static inline void {name}_close(struct {name}* self) {{
{close_links}  skep_instance_close(self->instance);
  skep_object_close(self->object);
  memset(self, 0, sizeof *self);
}}

/* Change `object`, `initial` and `skip` between this and loading. */
static inline skep_status {name}_open(struct {name}* self) {{
  size_t size = 0;
  const void* image = {name}_image(&size);
  skep_status status;
  memset(self, 0, sizeof *self);
  status = skep_object_open_memory(image, size, {file}, &self->object);
{open}  return status;
}}

static inline skep_status {name}_load(struct {name}* self, skep_engine* engine) {{
  skep_status status;
  skep_instance_close(self->instance);
  status = skep_load(engine, self->object, &self->instance);
{load}  return status;
}}

/* Attaches each loaded program whose section says where it goes. */
static inline skep_status {name}_attach(struct {name}* self) {{
  skep_status status = SKEP_OK;
{attach}  return status;
}}
)";

constexpr std::string_view kKeyed = R"(
static inline skep_status {lookup}(
    const struct {name}* self, {key} key, {value}* value) {{
{mask}  return skep_map_lookup({map}, &key, sizeof key, value, sizeof *value);
}}

static inline skep_status {update}(
    const struct {name}* self, {key} key, const {value}* value, uint64_t flags) {{
{mask}  return skep_map_update({map}, &key, sizeof key, value, sizeof *value, flags);
}}
)";

constexpr std::string_view kPerCpu = R"(
static inline size_t {cpus}(const struct {name}* self) {{
  return skep_skeleton_cpus({map}, sizeof({value}));
}}

static inline skep_status {lookup}(
    const struct {name}* self, {key} key, {value}* values, size_t cpus) {{
{mask}  return skep_skeleton_lookup_per_cpu({map}, &key, sizeof key, values, sizeof *values, cpus);
}}

static inline skep_status {update}(
    const struct {name}* self, {key} key, const {value}* values, size_t cpus, uint64_t flags) {{
{mask}  return skep_skeleton_update_per_cpu({map}, &key, sizeof key, values, sizeof *values, cpus, flags);
}}
)";

constexpr std::string_view kKeys = R"(
static inline skep_status {erase}(const struct {name}* self, {key} key) {{
{mask}  return skep_map_delete({map}, &key, sizeof key);
}}

static inline skep_status {next_key}(
    const struct {name}* self, const {key}* key, {key}* next) {{
  return skep_map_next_key({map}, key, next, sizeof *next);
}}
)";

constexpr std::string_view kSequence = R"(
static inline skep_status {push}(const struct {name}* self, const {value}* value) {{
  return skep_map_update({map}, NULL, 0, value, sizeof *value, SKEP_ANY);
}}

static inline skep_status {pop}(const struct {name}* self, {value}* value) {{
  return skep_map_take({map}, NULL, 0, value, sizeof *value);
}}
)";

constexpr std::string_view kEvents = R"(
typedef void (*{receiver})(const {value}* record, size_t size, void* data);

static inline void {pass_on}(const void* receive, const void* record, size_t size, void* data) {{
  (*(const {receiver}*)receive)((const {value}*)record, size, data);
}}

static inline skep_status {drain}(
    const struct {name}* self, {receiver} receive, void* data, uint64_t* lost) {{
  return skep_skeleton_drain({map}, sizeof({value}), {alignment}, {pass_on}, &receive, data, lost);
}}
)";

std::string write_map_functions(const std::string& skeleton, const MapPart& map,
                                TypeWriter& types) {
  const std::string handle = "self->maps." + map.member;
  const std::string mask = map.key.has_padding()
                               ? fmt::format("  skep_skeleton_mask(&key, {}, sizeof key);\n",
                                             quote_bytes(map.key.used_bits, "      "))
                               : "";
  const auto write = [&](std::string_view form, const auto&... more) {
    return fmt::format(fmt::runtime(form), arg("name", skeleton), arg("map", handle),
                       arg("mask", mask), arg("key", map.key.base), arg("value", map.value.base),
                       more...);
  };
  const auto named = [&](const char* action) { return types.take_global(map.name + "_" + action); };
  switch (map.access) {
    case MapPart::Access::kUntyped: return "";
    case MapPart::Access::kSequence:
      return write(kSequence, arg("push", named("push")), arg("pop", named("pop")));
    case MapPart::Access::kEvents:
      return write(kEvents, arg("receiver", named("receiver")), arg("pass_on", named("pass_on")),
                   arg("drain", named("drain")), arg("alignment", map.value.alignment));
    default:
      const bool is_per_cpu = map.access == MapPart::Access::kPerCpu;
      return write(is_per_cpu ? kPerCpu : kKeyed, arg("lookup", named("lookup")),
                   arg("update", named("update")), arg("cpus", is_per_cpu ? named("cpus") : "")) +
             write(kKeys, arg("erase", named("delete")), arg("next_key", named("next_key")));
  }
}

std::string write_opening(const Outline& outline) {
  const auto find_first_values = [](const SectionPart& section) {
    if (!section.has_first_values) return std::string();
    return fmt::format(
        "  self->initial.{} = ({}*)skep_skeleton_first_values(self->object, {}, {}, &status);\n",
        section.member, section.type, quote_text(section.name), section.size_bytes);
  };
  const auto skip = [](const ProgramPart& program) {
    return program.is_loaded ? ""
                             : fmt::format("  self->skip.programs.{} = true;\n", program.member);
  };
  return write_each(outline.sections, find_first_values) + write_each(outline.programs, skip);
}

std::string write_loading(const Outline& outline) {
  const auto find_globals = [](const SectionPart& section) {
    return fmt::format(
        "  self->{} = ({}*)skep_skeleton_globals(self->instance, {}, {}, &status);\n",
        section.member, section.type, quote_text(section.name), section.size_bytes);
  };
  const auto load = [](std::string_view noun) {
    return [noun](const auto& part) {
      return fmt::format(
          "  self->{0}s.{1} = skep_skeleton_{0}(self->instance, {2}, self->skip.{0}s.{1}, "
          "&status);\n",
          noun, part.member, quote_text(part.name));
    };
  };
  return write_each(outline.sections, find_globals) + write_each(outline.maps, load("map")) +
         write_each(outline.programs, load("program"));
}

std::string write_attaching(const Outline& outline) {
  if (outline.links.empty()) return "  (void)self;\n";
  return write_each(outline.links, [](const LinkPart& link) {
    return fmt::format(
        "  if (status == SKEP_OK && !self->links.{0}{1})\n"
        "    status = skep_instance_attach(self->instance, {2}, NULL, &self->links.{0});\n",
        link.member, link.program.empty() ? "" : " && self->programs." + link.program,
        quote_text(link.name));
  });
}

}  // namespace

void reserve_c_names(TypeWriter& types) {
  for (const char* name : {"image", "open", "load", "attach", "close"}) types.take_global(name);
}

std::string write_c_interface(const Outline& outline, TypeWriter& types) {
  const auto list = [](const auto& parts, std::string_view before, std::string_view after = ";") {
    return write_each(parts, [&](const auto& part) {
      return fmt::format("{}{}{}\n", before, part.member, after);
    });
  };
  const std::string initial = write_each(outline.sections, [](const SectionPart& section) {
    return section.has_first_values ? fmt::format("    {}* {};\n", section.type, section.member)
                                    : "";
  });
  const std::string sections = write_each(outline.sections, [](const SectionPart& section) {
    return fmt::format("  {}{}* {};\n", section.is_constant ? "const " : "", section.type,
                       section.member);
  });
  const std::string skip = write_group("maps", list(outline.maps, "      bool "), "    ") +
                           write_group("programs", list(outline.programs, "      bool "), "    ");
  const std::string text = fmt::format(
      kLifetime, arg("name", outline.name), arg("file", quote_text(outline.file)),
      arg("initial", write_group("initial", initial)), arg("skip", write_group("skip", skip)),
      arg("sections", sections),
      arg("maps", write_group("maps", list(outline.maps, "    skep_map* "))),
      arg("programs", write_group("programs", list(outline.programs, "    skep_program* "))),
      arg("links", write_group("links", list(outline.links, "    skep_link* "))),
      arg("close_links", list(outline.links, "  skep_link_close(self->links.", ");")),
      arg("open", write_opening(outline)), arg("load", write_loading(outline)),
      arg("attach", write_attaching(outline)));
  return text + write_each(outline.maps, [&](const MapPart& map) {
           return write_map_functions(outline.name, map, types);
         });
}

}  // namespace skep::skeleton
