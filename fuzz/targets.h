#pragma once

#include <string_view>

#include "base/bytes.h"

// Each takes its input as far as it will go. Only an Error may stop it.
namespace skep::fuzz {

void use_object(ByteView input);
void use_btf(ByteView input);
void use_as_kernel_types(ByteView input);
void use_assembly(ByteView input);
void use_bytecode(ByteView input);
void use_test_file(ByteView input);
void use_native_file(ByteView input);
void use_core_file(ByteView input);
void use_profile(ByteView input);

// By the name of its folder of seeds. Returns whether the input got to the end.
bool run_target(std::string_view name, ByteView input);

}  // namespace skep::fuzz
