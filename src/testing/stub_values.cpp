#include "testing/stub_values.h"

#include "base/error.h"
#include "base/text.h"
#include "btf/encode.h"
#include "btf/name_index.h"
#include "object/named_type.h"
#include "testing/literals.h"
#include "ukernel/world/values.h"
#include "ukernel/world/world.h"

namespace skep::testing {
namespace {

bool is_plain_number(const Json& value) {
  return value.kind == Json::Kind::kNumber || value.kind == Json::Kind::kNull;
}

std::uint64_t plain_number(const Json& value) {
  return value.kind == Json::Kind::kNull ? 0 : parse_word(value.text);
}

bool is_about_pointee(const Statement& statement) {
  return !statement.type.empty() || !find_word(statement.text);
}

std::optional<btf::Type> stated_type(const Object& object, const Statement& statement) {
  if (statement.type.empty()) return std::nullopt;
  return find_named_type(object, statement.type);
}

const HelperProto* find_helper_named(std::string_view name) {
  const std::optional<HelperId> id =
      name.starts_with("bpf_") ? find_helper_id(name.substr(4)) : std::nullopt;
  return id ? find_proto(*id) : nullptr;
}

const Extern& find_kfunc_in(const Object& object, const std::string& name) {
  std::vector<std::string> names;
  for (const Extern& symbol : object.externs) {
    if (symbol.section != ".ksyms") continue;
    if (btf::without_flavour(symbol.name) == name) return symbol;
    names.push_back(symbol.name);
  }
  fail("{} calls no kfunc {}{}", object.path, name,
       names.empty() ? "" : "; it has: " + list_some(names));
}

// The struct that the result points to, if that is always the same.
std::string_view name_result(const Object& object, const std::string& callee) {
  const HelperProto* helper = find_helper_named(callee);
  if (helper == nullptr) {
    const btf::Type result = object.type_of(find_kfunc_in(object, callee))->target().resolved();
    return result.is(btf::Kind::kPointer) ? btf::without_flavour(result.target().resolved().name())
                                          : "";
  }
  if (helper->name == "get_current_task") return "task_struct";
  switch (helper->result.type) {
    case RetType::kPtrToSocket:
    case RetType::kPtrToSockCommon: return "bpf_sock";
    case RetType::kPtrToTcpSock: return "bpf_tcp_sock";
    default: return helper->result.btf_struct;
  }
}

}  // namespace

Bytes encode_loosely(const Json& value, std::optional<btf::Type> type) {
  Bytes bytes;
  if (const Json* hex = value.find("hex")) return from_hex(hex->text);
  if (type && value.kind != Json::Kind::kArray) {
    if (type->size_bytes() > limits::kContextBytes)
      fail("its type has more than {} bytes", limits::kContextBytes);
    bytes.resize(type->size_bytes());
    btf::encode_value(value, type, bytes);
  } else if (value.kind == Json::Kind::kString) {
    bytes = to_bytes(bytes_in(value.text + '\0'));
  } else if (value.kind == Json::Kind::kArray) {
    bytes.resize(8 * value.items.size());
    for (std::size_t i = 0; i < value.items.size(); ++i)
      btf::encode_value(value.items[i], std::nullopt, std::span(bytes).subspan(8 * i, 8));
  } else {
    fail("it has no type, so expected {{\"hex\": ...}}, text or a list of numbers, found {}",
         value.describe());
  }
  return bytes;
}

Bytes encode_pointee(const Object& object, const Statement& statement) {
  return encode_loosely(*statement.value, stated_type(object, statement));
}

void add_to_plan(StubPlan& plan, const Object& object, const Statement& statement) {
  const std::string& callee = statement.name;
  if (statement.verb == Verb::kStubReturns) {
    plan.add_results(callee, statement.turn, statement.value->items.size());
    plan.shapes[callee].returns_pointer |=
        !std::ranges::all_of(statement.value->items, is_plain_number);
  } else if (statement.verb == Verb::kStubWrites) {
    plan.add_write(callee, statement.turn, statement.numbers[0],
                   encode_pointee(object, statement).size());
  } else {
    return;
  }
  if (const HelperProto* helper = find_helper_named(callee)) {
    const std::uint64_t written = plan.shapes[callee].argument;
    plan.shapes[callee].has_size =
        written != 0 && written < helper->arg_count() && helper->args.at(written).is_size();
  } else {
    find_kfunc_in(object, callee);
  }
}

void add_watch_to_plan(StubPlan& plan, const Object& object, const Statement& statement) {
  if (statement.verb != Verb::kExpectCall) return;
  plan.add_watch(statement.name, statement.turn, statement.numbers[0],
                 is_about_pointee(statement) ? encode_pointee(object, statement).size() : 0);
}

std::vector<std::uint64_t> make_results(const Stage& stage, const Object& object,
                                        const Statement& statement) {
  std::vector<std::uint64_t> results;
  for (const Json& value : statement.value->items) {
    if (is_plain_number(value)) {
      results.push_back(plain_number(value));
      continue;
    }
    ukernel::World& world = stage.world();
    const std::scoped_lock lock(world.mutex);
    const std::string_view name = name_result(object, statement.name);
    results.push_back(
        make_pointer(world, value, name.empty() ? std::nullopt : world.objects.find_type(name)));
  }
  return results;
}

Differences compare_call(const Stubs& stubs, const Object& object, const Statement& statement) {
  const std::size_t argument = statement.numbers[0];
  const std::string name =
      fmt::format("call {} of {}: arg{}", statement.turn + 1, statement.name, argument);
  const std::uint64_t calls = stubs.count_calls(statement.name);
  if (statement.turn >= calls)
    return {fmt::format("{}: the last run made {}", name, count_of(calls, "call"))};
  const auto [value, pointee] = stubs.find_argument(statement.name, statement.turn, argument);
  if (!is_about_pointee(statement)) {
    // The high half of an int's register may be either way.
    const std::uint64_t expected = plain_number(*statement.value);
    if (value == expected || (std::in_range<std::int32_t>(static_cast<std::int64_t>(expected)) &&
                              value == (expected & low_bits(32))))
      return {};
    return {fmt::format("{}: expected {}, got {}", name, statement.text,
                        static_cast<std::int64_t>(value))};
  }
  const Bytes expected = encode_pointee(object, statement);
  const ByteView actual = pointee.first(expected.size());
  if (!statement.type.empty())
    return compare_value(name, *statement.value, stated_type(object, statement), actual);
  if (std::ranges::equal(expected, actual)) return {};
  if (statement.value->kind != Json::Kind::kString)
    return {fmt::format("{}: expected {}, got {}", name, to_hex(expected), to_hex(actual))};
  return {fmt::format("{}: expected {}, got {}{}", name, statement.text,
                      Json::string(as_c_string(actual)).describe(),
                      actual.back() == 0 ? "" : "...")};
}

}  // namespace skep::testing
