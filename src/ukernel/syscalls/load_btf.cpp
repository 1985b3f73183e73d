#include <utility>

#include "linux/features.h"
#include "linux/syscall_history.h"
#include "ukernel/syscalls/command.h"
#include "verifier/loading/own_types.h"

namespace skep::ukernel {
namespace {

std::unique_ptr<btf::Btf> parse_acceptable_types(ByteView encoded,
                                                 const KernelDescription& kernel) {
  auto types = std::make_unique<btf::Btf>(btf::Btf::parse(encoded));
  types->validate();
  if (types->end_id() == types->first_id()) fail("there are no types");
  for (std::uint32_t id = types->first_id(); id < types->end_id(); ++id) {
    const btf::Type type = types->type(id);
    const bool has_scope = type.is(btf::Kind::kFunction) || type.is(btf::Kind::kVariable);
    if (has_scope && type.scope() >= btf::Scope::kExtern) fail("{} is extern", type.name());
    if (static_cast<std::uint32_t>(type.kind()) >= count_btf_kinds(kernel))
      fail("[{}] Invalid kind:{}", id, static_cast<int>(type.kind()));
    // An int is at most one of signed, a char and a bool.
    if (const std::uint32_t encoding = type.is(btf::Kind::kInt) ? type.words()[3] >> 24 : 0;
        encoding > 4 || encoding == 3)
      fail("[{}] INT {} Unsupported encoding", id, type.name());
    if (type.is(btf::Kind::kFunction) && type.scope() != btf::Scope::kStatic &&
        !kernel.has(Feature::kGlobalSubprogs))
      fail("[{}] FUNC {} vlen != 0", id, type.name());
    if (type.is(btf::Kind::kSection) && type.name().starts_with('?') &&
        !kernel.has(Feature::kPrintableSectionNames))
      fail("[{}] DATASEC {} Invalid name", id, type.name());
  }
  if (const auto refused = verifier::find_refused_type(*types, kernel))
    fail("{}: {}", refused->name, refused->cause);
  return types;
}

}  // namespace

int commands::btf_load(const Command& command) {
  constexpr std::uint32_t kMostBytes = 16 << 20;
  const auto given = command.attributes<uapi::btf_load_attr>();
  const LogBuffer log{given.btf_log_buf, given.btf_log_size, given.btf_log_level};
  log.check(command.kernel());
  require(given.btf_flags == 0, EINVAL);
  require(given.btf_size <= kMostBytes, E2BIG);
  Tables& tables = command.tables();
  BtfRecord record{.tables = &tables, .encoded = command.read(given.btf, given.btf_size)};
  try {
    record.types = parse_acceptable_types(record.encoded, command.kernel());
  } catch (const Error& error) {
    const std::string text = fmt::format("{}\n", error.what());
    if (command.kernel().has(Feature::kRotatingLog))
      command.reply(&uapi::btf_load_attr::btf_log_true_size, log.level == 0 ? 0 : text.size() + 1);
    return log.write(command, text) ? -EINVAL : -ENOSPC;
  }
  log.write(command, "");
  try {
    const std::scoped_lock lock(tables.shared.mutex);
    tables.shared.budget.spend(record.budgeted_bytes());
  } catch (const Error&) {
    return -ENOMEM;
  }
  const std::uint32_t id = record.id = tables.types.reserve();
  const btf::Btf* parsed = record.types.get();
  const std::shared_ptr<const btf::Btf> types(parsed, std::move(record));
  tables.types.publish(id, types);
  return command.open({types});
}

}  // namespace skep::ukernel
