#include "testing/map_checks.h"

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "btf/encode.h"
#include "loader/fill_maps.h"

namespace skep::testing {
namespace {

Bytes encode_key(const MapSpec& spec, const Json& key) {
  if (spec.key_bytes == 0) fail("{} has no keys", spec.name);
  Bytes bytes(spec.key_bytes);
  with_context("key", [&] { btf::encode_value(key, spec.key(), bytes); });
  return bytes;
}

Json named(std::string name, Json value) {
  value.name = std::move(name);
  return value;
}

// It takes the values out, and puts them back as they were.
Differences check_sequence(Map& map, const Json& expected) {
  const MapSpec& spec = map.spec();
  std::vector<Bytes> values;
  for (Bytes value(spec.value_bytes); map.take({}, value) == 0;) values.push_back(value);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (map.update({}, values[spec.type == MapType::kStack ? values.size() - 1 - i : i],
                   update_flag::kAny) != 0)
      fail("cannot refill {}", spec.name);
  }
  if (expected.kind != Json::Kind::kArray) fail("expected a list, found {}", expected.describe());
  if (values.size() != expected.items.size())
    return {fmt::format("{}: expected {}, got {}", spec.name,
                        count_of(expected.items.size(), "value"), values.size())};
  Differences found;
  for (std::size_t i = 0; i < values.size() && found.empty(); ++i)
    found = compare_value(fmt::format("{}[{}]", spec.name, i), expected.items[i], spec.value(),
                          values[i]);
  return found;
}

}  // namespace

void change_map(Workspace& workspace, const Statement& statement) {
  if (statement.value && !statement.key)
    return fill_map(workspace, named(statement.name, *statement.value));
  const Json key = statement.key.value_or(Json{});
  if (statement.value) {
    const Json entry{.kind = Json::Kind::kObject,
                     .items = {named("key", key), named("value", *statement.value)}};
    return fill_map(workspace,
                    {.kind = Json::Kind::kArray, .name = statement.name, .items = {entry}});
  }
  Map& map = *find_map(workspace, statement.name).second;
  const int status = map.erase(encode_key(map.spec(), key));
  if (status != 0 && status != -ENOENT)
    fail("cannot delete from {}: {}", statement.name, describe_errno(-status));
}

Differences check_map(Workspace& workspace, const Statement& statement, std::uint32_t cpu) {
  Map& map = *find_map(workspace, statement.name).second;
  const MapSpec& spec = map.spec();
  const MapContents contents = info(spec.type).contents;
  const Json value = statement.value.value_or(Json{});
  if (contents == MapContents::kSequence && !statement.key) return check_sequence(map, value);
  const bool holds_handles = contents == MapContents::kPrograms || contents == MapContents::kMaps;
  if (spec.key_bytes == 0 || holds_handles || contents == MapContents::kEvents)
    fail("a test cannot look up keys in a {} map", name_of(spec.type));

  const std::size_t start =
      info(spec.type).per_cpu ? cpu * (map.user_value_bytes() / possible_cpus()) : 0;
  const Bytes only = statement.key ? encode_key(spec, *statement.key) : Bytes();
  std::map<Bytes, const Json*> wanted;
  if (statement.key && statement.value) wanted[only] = &value;
  if (!statement.key) {
    if (value.kind != Json::Kind::kArray && value.kind != Json::Kind::kObject)
      fail("expected a list of entries, found {}", value.describe());
    for (const Json& entry : value.items) {
      const bool is_listed = value.kind == Json::Kind::kArray;
      wanted[encode_key(spec, is_listed ? entry.at("key") : key_named(spec, entry.name))] =
          is_listed ? &entry.at("value") : &entry;
    }
  }

  constexpr std::size_t kEnough = 20;
  Differences found;
  const auto name = [&](ByteView key) {
    return fmt::format("{}[{}]", statement.name, show_value(spec.key(), key));
  };
  const auto check_entry = [&](ByteView key, ByteView all) {
    if (statement.key && !std::ranges::equal(key, only)) return;
    const ByteView actual = all.subspan(start, spec.value_bytes);
    const auto entry = wanted.extract(to_bytes(key));
    if (found.size() >= kEnough) return;
    if (entry) {
      std::ranges::copy(compare_value(name(key), *entry.mapped(), spec.value(), actual),
                        std::back_inserter(found));
    } else if (contents != MapContents::kIndexed || !all_zero(actual)) {
      found.push_back(fmt::format("{}: expected no entry, got {}", name(key),
                                  show_value(spec.value(), actual)));
    }
  };
  // A trie's lookup would also find a shorter prefix.
  if (!statement.key || spec.type == MapType::kLpmTrie) {
    map.for_each(check_entry);
  } else {
    Bytes all(map.user_value_bytes());
    const int status = map.lookup(only, all);
    if (status == 0) check_entry(only, all);
    if (status != 0 && status != -ENOENT)
      fail("cannot read map {}: {}", spec.name, describe_errno(-status));
  }
  for (const auto& [key, missing] : wanted) {
    if (found.size() < kEnough) found.push_back(name(key) + ": there is no such entry");
  }
  return found;
}

}  // namespace skep::testing
