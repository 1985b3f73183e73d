#include "ukernel/world/values.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "btf/c_syntax.h"
#include "btf/encode.h"
#include "ukernel/world/files.h"
#include "ukernel/world/network_values.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

bool is_text(const Json& value) { return value.kind == Json::Kind::kString; }

std::optional<std::uint64_t> number_in(const Json& value) {
  if (value.kind == Json::Kind::kNull) return 0;
  if (value.kind == Json::Kind::kBoolean) return value.text == "true" ? 1 : 0;
  if (value.kind != Json::Kind::kNumber && !value.text.starts_with("0x")) return std::nullopt;
  const std::optional<Integer> number = parse_integer(value.text);
  if (!number || (!number->fits(64, true) && !number->fits(64, false)))
    fail("{} is not a 64-bit number", value.text);
  return number->bits();
}

std::optional<btf::Type> find_stated_type(World& world, const Json& value) {
  const Json* name = value.find("@type");
  if (name == nullptr) return std::nullopt;
  const std::string_view bare =
      std::string_view(name->text).substr(name->text.starts_with("struct ") ? 7 : 0);
  const std::optional<btf::Type> type = world.objects.find_type(bare);
  if (!type) fail("neither the kernel nor the object has a type {}", name->text);
  return type;
}

void fill_members(World& world, const KernelObject& object, const Json& value) {
  for (const Json& item : value.items) {
    if (item.name == "@type") continue;
    const bool is_optional = item.name.ends_with('?');
    const KernelObject member =
        object[item.name.substr(0, item.name.size() - (is_optional ? 1 : 0))];
    if (!member && !is_optional) {
      fail("this kernel's {0} has no member \"{1}\"; write \"{1}?\" if only some kernels have it",
           btf::declare(*object.type()), item.name);
    }
    if (member) with_context(item.name, [&] { fill(world, member, item); });
  }
}

}  // namespace

std::uint64_t make_pointer(World& world, const Json& value, std::optional<btf::Type> pointee,
                           std::uint64_t old) {
  if (const std::optional<std::uint64_t> number = number_in(value)) return *number;
  if (const Json* users = value.find("@user"))
    return world.part<UserMemory>().add(encode_for_user(world, *users, pointee));
  if (const std::optional<btf::Type> stated = find_stated_type(world, value)) pointee = stated;
  if (pointee && pointee->resolved().is(btf::Kind::kForward))
    pointee = world.objects.find_type(pointee->resolved().name());
  const std::string_view name = pointee ? pointee->resolved().name() : "";
  const bool is_struct = pointee && pointee->resolved().is_composite();
  if (name == "task_struct" || (value.text == "@current" && !is_struct)) {
    auto& tasks = world.part<Tasks>();
    return tasks.object_of(tasks.describe(value, tasks.find_at(old))).address();
  }
  if (name == "cgroup" && is_text(value)) {
    auto& tasks = world.part<Tasks>();
    return tasks.object_of(tasks.cgroup(value.text)).address();
  }
  if (name == "dentry" && is_text(value)) return world.part<Files>().dentry(value.text).address();
  if (const auto found = find_network_object(world, name, value)) return *found;
  if (is_text(value) && !is_struct) return world.objects.make_string(value.text);
  if (const Json* hex = value.find("hex"); hex != nullptr && !is_struct)
    return world.objects.make_copy(from_hex(hex->text));
  if (!pointee || pointee->resolved().is(btf::Kind::kVoid))
    fail("its type is not known, so name one, as in {{\"@type\": \"file\", ...}}");
  if (value.kind == Json::Kind::kArray) {
    const std::uint64_t step = pointee->size_bytes();
    const std::uint64_t first = world.objects.allocate((value.items.size() + 1) * step);
    for (std::size_t i = 0; i < value.items.size(); ++i)
      fill(world, {world, first + (i * step), pointee}, value.items[i]);
    return first;
  }
  const KernelObject target =
      old == 0 ? world.objects.make(*pointee) : KernelObject(world, old, pointee);
  fill(world, target, value);
  return target.address();
}

void fill(World& world, const KernelObject& object, const Json& value) {
  if (object.bytes().empty() && value.kind != Json::Kind::kArray) fail("there is no memory for it");
  const btf::Type type = object.type()->resolved();
  const bool is_raw = value.find("hex") != nullptr;
  if (type.is(btf::Kind::kPointer)) {
    object.set(make_pointer(world, value, type.target(), object.get()));
  } else if (type.is_composite() && value.kind == Json::Kind::kObject && !is_raw) {
    fill_members(world, object, value);
  } else if (type.is_composite() && is_text(value) &&
             world.part<Files>().spell(object, value.text)) {
    return;
  } else if (type.is_composite() && type.count() == 1 && type.member(0).bitfield_bits == 0 &&
             !is_raw) {
    // Such as kuid_t and atomic_t.
    fill(world, {world, object.address(), type.btf().type(type.member(0).type)}, value);
  } else if (type.is(btf::Kind::kArray) && value.kind == Json::Kind::kArray) {
    for (std::size_t i = 0; i < value.items.size(); ++i) {
      const KernelObject element = object[std::to_string(i)];
      if (!element) fail("{} elements do not fit {}", value.items.size(), btf::declare(type));
      with_context("element", i, [&] { fill(world, element, value.items[i]); });
    }
  } else if (type.is_composite() || type.is(btf::Kind::kArray) || type.size_bytes() > 8) {
    btf::encode_value(value, object.type(), object.bytes());
  } else {
    object.set(make_word(world, value, object.type()));
  }
}

std::uint64_t make_word(World& world, const Json& value, std::optional<btf::Type> type,
                        bool is_users) {
  if (!type && is_users && !number_in(value) && value.find("@user") == nullptr)
    return world.part<UserMemory>().add(encode_for_user(world, value, std::nullopt));
  if (!type) return make_pointer(world, value, std::nullopt);
  const btf::Type whole = type->resolved();
  if (whole.is(btf::Kind::kPointer)) return make_pointer(world, value, whole.target());
  if (whole.is_composite()) {
    const KernelObject copy = world.objects.make(whole);
    fill(world, copy, value);
    return copy.get();
  }
  // The kernel keeps many addresses as plain numbers.
  const bool may_point = whole.size_bytes() == 8 && !whole.is_enum();
  if (may_point && (value.find("@user") != nullptr || value.find("@type") != nullptr))
    return make_pointer(world, value, std::nullopt);
  std::uint64_t word = 0;
  const std::size_t bytes = std::clamp<std::size_t>(whole.size_bytes(), 1, 8);
  btf::encode_value(value, type, mutable_bytes_of(word).first(bytes));
  return whole.is_signed() ? sign_extend(word, bytes * 8) : word;
}

Bytes encode_for_user(World& world, const Json& value, std::optional<btf::Type> type) {
  if (const Json* hex = value.find("hex")) return from_hex(hex->text);
  if (const std::optional<btf::Type> stated = find_stated_type(world, value)) type = stated;
  if (is_text(value)) return to_bytes(bytes_in(value.text + '\0'));
  Bytes bytes;
  if (value.kind == Json::Kind::kArray) {
    for (const Json& item : value.items)
      append(bytes, bytes_of(make_word(world, item, std::nullopt, true)));
    append(bytes, bytes_of(std::uint64_t{0}));
  } else if (type && !type->resolved().is(btf::Kind::kVoid)) {
    const KernelObject copy = world.objects.make(*type);
    fill(world, copy, value);
    bytes = to_bytes(copy.bytes());
  } else if (const std::optional<std::uint64_t> number = number_in(value)) {
    bytes = to_bytes(bytes_of(*number));
  } else {
    fail("its type is not known, so name one, as in {{\"@type\": \"sockaddr_in\", ...}}");
  }
  return bytes;
}

}  // namespace skep::ukernel
