#pragma once

#include <string>
#include <vector>

#include "object/object.h"
#include "skeleton/types.h"

// What a skeleton offers of an object, in either language. Each part has the object's `name` for
// it, and the header's `member`.
namespace skep::skeleton {

struct SectionPart {
  std::string name;
  std::string member;
  std::string type;
  std::uint32_t size_bytes = 0;
  bool is_constant = false;
  bool has_first_values = false;
};

struct MapPart {
  enum class Access : std::uint8_t { kUntyped, kKeyed, kPerCpu, kSequence, kEvents };

  std::string name;
  std::string member;
  Access access = Access::kUntyped;
  HostType key;
  HostType value;  // Or the record.
};

struct ProgramPart {
  std::string name;
  std::string member;
  bool is_loaded = true;  // Unless the user says otherwise.
};

// A program, or a struct_ops variable, whose section says where it attaches.
struct LinkPart {
  std::string name;
  std::string member;
  std::string program;  // Its ProgramPart's member, if it has one.
};

struct Outline {
  std::string name;
  std::string file;  // Stands for the object in messages.
  std::vector<SectionPart> sections;
  std::vector<MapPart> maps;
  std::vector<ProgramPart> programs;
  std::vector<LinkPart> links;
};

using EventTypes = std::map<std::string, std::string>;  // Types' names, by map.

Outline make_outline(const Object& object, const std::string& name, const EventTypes& events,
                     TypeWriter& types);

// As a C string, on as many lines as it needs.
std::string quote_bytes(ByteView bytes, std::string_view indent = "");
inline std::string quote_text(std::string_view text) { return quote_bytes(bytes_in(text)); }

}  // namespace skep::skeleton
