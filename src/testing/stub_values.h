#pragma once

#include <optional>
#include <vector>

#include "object/object.h"
#include "testing/compare.h"
#include "testing/stage.h"
#include "testing/stubs.h"

// Between what a test says of its stubs and the bytes that they deal in.
namespace skep::testing {

// Without a type, it takes hex; a list of 64-bit numbers; or text, which gets a NUL.
Bytes encode_loosely(const Json& value, std::optional<btf::Type> type);

// What a statement writes through a pointer, or expects to find there.
Bytes encode_pointee(const Object& object, const Statement& statement);

// Makes room for the statement, if it is about a stub.
void add_to_plan(StubPlan& plan, const Object& object, const Statement& statement);

// The same for an expectation of a call. It comes after all the stubs are planned.
void add_watch_to_plan(StubPlan& plan, const Object& object, const Statement& statement);

// A struct becomes the address of a new one in the world.
std::vector<std::uint64_t> make_results(const Stage& stage, const Object& object,
                                        const Statement& statement);

Differences compare_call(const Stubs& stubs, const Object& object, const Statement& statement);

}  // namespace skep::testing
