#include "testing/world_checks.h"

#include "base/error.h"
#include "base/text.h"
#include "testing/literals.h"
#include "ukernel/effects.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/values.h"
#include "ukernel/world/world.h"

namespace skep::testing {

Differences compare_effects(const Statement& statement, std::span<const Effect> effects) {
  std::vector<std::string> seen;
  for (const Effect& effect : effects) {
    if (effect.name == statement.name) seen.push_back(effect.describe());
  }
  // An iterator's output is one text, however many calls wrote it.
  const bool is_output = statement.name == ukernel::effect::kOutput && !seen.empty();
  if (is_output) seen = {join(seen, "")};
  const std::string wanted = statement.value ? statement.value->text : "";
  const auto matches = [&](const Effect& effect) {
    if (effect.name != statement.name) return false;
    const bool has_number = effect.text.empty() || effect.number != 0;
    return effect.text == wanted ||
           (has_number && find_word(wanted) == static_cast<std::uint64_t>(effect.number));
  };
  if (!statement.value ? seen.empty()
      : is_output      ? seen[0].find(wanted) != std::string::npos
                       : std::ranges::any_of(effects, matches))
    return {};
  return {fmt::format("{}: expected {}, got {}", statement.name,
                      statement.value ? statement.text : "none",
                      seen.empty() ? "none" : list_some(seen))};
}

Differences compare_user_memory(const Statement& statement, const Stage& stage) {
  ukernel::World& world = stage.world();
  const std::scoped_lock lock(world.mutex);
  const Bytes expected = encode_for_user(world, *statement.value, std::nullopt);
  Bytes actual(expected.size());
  const std::string name = fmt::format("user {:#x}", statement.numbers[0]);
  if (!world.part<ukernel::UserMemory>().read(statement.numbers[0], actual))
    return {name + ": it is not mapped"};
  if (expected == actual) return {};
  const bool is_text = statement.value->kind == Json::Kind::kString;
  return {fmt::format("{}: expected {}, got {}", name, is_text ? statement.text : to_hex(expected),
                      is_text ? Json::string(as_c_string(actual)).describe() : to_hex(actual))};
}

Differences compare_argument(const Statement& statement, const Stage& stage) {
  for (const ukernel::HookArgument& argument : stage.arguments()) {
    if (argument.value.name != statement.name || !argument.pointee) continue;
    const ukernel::KernelObject object(stage.world(), argument.word.value_or(0), argument.pointee);
    if (!object.bytes().empty())
      return compare_value(statement.name, *statement.value, argument.pointee, object.bytes());
  }
  fail("no line \"arg {} = ...\" has given it something of the kernel's to point to",
       statement.name);
}

}  // namespace skep::testing
