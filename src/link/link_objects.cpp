// The static linker: several BPF objects in, one ELF object out. It takes four steps.
//
// First the libraries that define a missing symbol are added, as from an archive. Then each global
// name gets one winner, a strong definition before a weak one, and every other declaration is
// checked against the winner's BTF. Then the winners are merged: data sections of one name are laid
// end to end, every reference is redirected, and the BTF is deduplicated. Last, the result is
// written as ELF.
//
// No instruction has an address yet, since an Object keeps each function apart, with a list of what
// it refers to; link_program.cpp lays them out. A command that is given several objects reads those
// ELF bytes back, so it runs exactly what `skep link` would write.

#include "link/link_objects.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "link/loadability.h"
#include "link/objects/libraries.h"
#include "link/objects/merge.h"
#include "link/objects/symbols.h"
#include "object/read_input.h"
#include "object/read_object.h"
#include "object/write_object.h"

namespace skep {
namespace {

struct Inputs {
  std::vector<Object> objects;
  std::vector<Object> libraries;
};

void move_all(std::vector<Object>& from, std::vector<Object>& to) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

bool has_program(const Object& object) {
  return std::ranges::any_of(object.functions, &Function::is_program);
}

// An archive's members are libraries. If nothing else is given, the link starts from those that
// have programs, or failing that from all.
Inputs read_inputs(std::span<const std::string> objects, std::span<const std::string> libraries,
                   DebugInfoUse debug_info) {
  Inputs inputs;
  for (const std::string& path : objects) {
    InputFile file = read_input(path, debug_info);
    move_all(file.objects, file.is_archive ? inputs.libraries : inputs.objects);
  }
  if (inputs.objects.empty()) {
    for (Object& member : std::exchange(inputs.libraries, {}))
      (has_program(member) ? inputs.objects : inputs.libraries).push_back(std::move(member));
  }
  if (inputs.objects.empty()) move_all(inputs.libraries, inputs.objects);
  if (inputs.objects.empty()) fail("{}: the archive is empty", join(objects, ", "));
  for (const std::string& path : libraries) {
    InputFile file = read_input(path, debug_info);
    move_all(file.objects, inputs.libraries);
  }
  return inputs;
}

Object merge_inputs(Inputs inputs, Undefined undefined) {
  std::vector<Object>& objects = inputs.objects;
  add_needed_libraries(objects, std::move(inputs.libraries));
  for (const Object& object : objects) {
    if (object.is_big_endian == objects.front().is_big_endian) continue;
    const Object& big = object.is_big_endian ? object : objects.front();
    const Object& little = object.is_big_endian ? objects.front() : object;
    fail("{} is big-endian, and {} is little-endian", big.path, little.path);
  }
  return merge_objects(objects, resolve_symbols(objects, undefined));
}

}  // namespace

Bytes link_objects(std::vector<Object> objects, std::vector<Object> libraries) {
  return write_object(merge_inputs({std::move(objects), std::move(libraries)}, Undefined::kFail));
}

Bytes link_files(const LinkRequest& request, const Notify& notify) {
  Object linked =
      merge_inputs(read_inputs(request.objects, request.libraries, DebugInfoUse::kDropped),
                   request.is_partial ? Undefined::kKeep : Undefined::kFail);
  linked.path = request.output;
  notify_of_pointers_in_data(linked, notify);
  return write_object(linked);
}

Object open_objects(std::span<const std::string> objects, std::span<const std::string> libraries) {
  Inputs inputs = read_inputs(objects, libraries, DebugInfoUse::kKept);
  if (inputs.objects.size() == 1 && inputs.libraries.empty()) return std::move(inputs.objects[0]);
  decltype(Object::debug_info) debug_info;
  for (const std::vector<Object>* list : {&inputs.objects, &inputs.libraries}) {
    for (const Object& each : *list) std::ranges::copy(each.debug_info, back_inserter(debug_info));
  }
  Object linked = parse_object(link_objects(std::move(inputs.objects), std::move(inputs.libraries)),
                               join(objects, " + "));
  linked.debug_info = std::move(debug_info);
  return linked;
}

}  // namespace skep
