#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "loader/loaded_object.h"

// An object's programs are attached one by one, except for those that a struct_ops variable names,
// which are attached together under the variable's name.
namespace skep {

// What is attached unless the user chooses: all but what is optional, or only tail-called.
std::vector<std::string> list_attachable(const Object& object);

// Whether its section says all that attaching it takes.
bool needs_no_options(const Object& object, std::string_view name);

// Loads the program, or all that the variable names.
std::vector<LoadedProgram*> load_by_name(LoadedObject& loaded, std::string_view name,
                                         const std::string& target);

// Loads it if need be. A program that needs a map and is given none gets the object's only one of
// the right type.
std::unique_ptr<Link> attach_by_name(LoadedObject& loaded, std::string_view name,
                                     AttachPoint point);

}  // namespace skep
