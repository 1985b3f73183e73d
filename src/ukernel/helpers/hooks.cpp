// Helpers that belong to one kind of hook: probes, cgroup hooks, sysctls and remote controls.

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "ukernel/effects.h"
#include "ukernel/helpers/define.h"
#include "ukernel/hooks/registers.h"
#include "ukernel/hooks/signature.h"
#include "ukernel/world/scene.h"

namespace skep::ukernel {
namespace {

Scene& scene_of(Thread& thread) { return thread.world().part<Scene>(); }

std::uint64_t function_address(Thread& thread, Context /*context*/) {
  if (thread.program == nullptr) return 0;
  const ProgramKind& kind = thread.program->kind;
  const std::string function = find_signature(thread.world(), kind).function;
  if (!function.empty()) return thread.world().symbols.function(function);
  const std::size_t ip = registers_of(thread.world()).ip * 8;
  const ByteView context = thread.context_bytes();
  const bool has_ip = kind.type == ProgramType::kKprobe && ip + 8 <= context.size();
  return has_ip ? read_unaligned<std::uint64_t>(&context[ip]) : 0;
}

std::uint64_t attach_cookie(Thread& thread, Context /*context*/) {
  return scene_of(thread).attach_cookie;
}

std::uint64_t is_session_return(Thread& thread) { return scene_of(thread).is_session_return; }

KernelPointer session_cookie(Thread& thread) {
  std::uint64_t& address = scene_of(thread).session_cookie_address;
  if (address == 0) address = thread.world().objects.allocate(sizeof(std::uint64_t));
  return {address};
}

std::int64_t override_return(Thread& thread, Context /*context*/, std::int64_t result) {
  thread.record(effect::kOverride, result);
  return 0;
}

std::int64_t set_retval(Thread& thread, std::int32_t result) {
  std::erase_if(thread.effects, [](const Effect& each) { return each.name == effect::kRetval; });
  thread.record(effect::kRetval, result);
  return 0;
}

std::int64_t get_retval(Thread& thread) {
  const auto found = std::ranges::find(thread.effects, effect::kRetval, &Effect::name);
  return found == thread.effects.end() ? 0 : found->number;
}

// Returns the length, unless the text had to be cut.
std::int64_t copy_sysctl_text(std::string_view text, Output target, std::uint32_t bytes) {
  if (bytes == 0) return -E2BIG;
  *std::ranges::copy(text.substr(0, bytes - 1), target.bytes).out = 0;
  return text.size() < bytes ? std::ssize(text) : -E2BIG;
}

std::int64_t sysctl_name(Thread& thread, Context /*context*/, Output target, std::uint32_t bytes,
                         std::uint64_t flags) {
  constexpr std::uint64_t kBaseName = 1;
  const std::string& name = scene_of(thread).sysctl.name;
  return copy_sysctl_text((flags & kBaseName) != 0 ? file_name(name) : name, target, bytes);
}

template <bool kIsNew>
std::int64_t sysctl_value(Thread& thread, Context /*context*/, Output target, std::uint32_t bytes) {
  const auto& sysctl = scene_of(thread).sysctl;
  const std::string text = kIsNew ? sysctl.written.value_or("") : sysctl.value;
  std::fill_n(target.bytes, bytes, 0);
  return text.empty() ? -EINVAL : copy_sysctl_text(text, target, bytes);
}

std::int64_t set_sysctl_value(Thread& thread, Context /*context*/, Input text,
                              std::uint32_t bytes) {
  constexpr std::uint32_t kLongestValue = 4095;
  std::optional<std::string>& written = scene_of(thread).sysctl.written;
  if (!written || bytes == 0) return -EINVAL;
  if (bytes > kLongestValue) return -E2BIG;
  written = as_text({text.bytes, bytes});
  thread.record(effect::kSysctl, 0, std::string(as_c_string({text.bytes, bytes})));
  return 0;
}

std::int64_t repeat_key(Thread& thread, Context /*context*/) {
  thread.record(effect::kRemote, 0, "repeat");
  return 0;
}

std::int64_t press_key(Thread& thread, Context /*context*/, std::uint32_t protocol,
                       std::uint64_t scancode, std::uint32_t toggle) {
  thread.record(
      effect::kRemote, 0,
      fmt::format("key {:#x} protocol {} toggle {}", scancode, protocol, toggle != 0 ? 1 : 0));
  return 0;
}

std::int64_t move_pointer(Thread& thread, Context /*context*/, std::int32_t x, std::int32_t y) {
  thread.record(effect::kRemote, 0, fmt::format("move {} {}", x, y));
  return 0;
}

}  // namespace

std::vector<Helper> hook_helpers() {
  return {
      implement<helper_id("get_func_ip"), function_address, kInWorld>(),
      implement<helper_id("get_attach_cookie"), attach_cookie, kInWorld>(),
      implement<helper_id("override_return"), override_return>(),
      implement<helper_id("set_retval"), set_retval>(),
      implement<helper_id("get_retval"), get_retval>(),
      implement<helper_id("sysctl_get_name"), sysctl_name, kInWorld>(),
      implement<helper_id("sysctl_get_current_value"), sysctl_value<false>, kInWorld>(),
      implement<helper_id("sysctl_get_new_value"), sysctl_value<true>, kInWorld>(),
      implement<helper_id("sysctl_set_new_value"), set_sysctl_value, kInWorld>(),
      implement<helper_id("rc_repeat"), repeat_key>(),
      implement<helper_id("rc_keydown"), press_key>({.steps = 200}),
      implement<helper_id("rc_pointer_rel"), move_pointer>({.steps = 200}),
      kfunc<is_session_return, kInWorld>("bpf_session_is_return"),
      kfunc<session_cookie, kInWorld>("bpf_session_cookie"),
  };
}

}  // namespace skep::ukernel
