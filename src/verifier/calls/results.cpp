// What each kind of program may return.

#include <algorithm>
#include <array>

#include "linux/hooks.h"
#include "verifier/calls/calls.h"
#include "verifier/describe.h"
#include "verifier/memory/memory.h"

namespace skep::verifier {
namespace {

using Results = Interval<std::int64_t>;

constexpr std::int64_t kLowestErrno = -4095;

Results find_address_results(AttachType type) {
  using enum AttachType;
  constexpr std::array kAlwaysAllow = {
      kCgroupUdp4Recvmsg,      kCgroupUdp6Recvmsg,      kCgroupUnixRecvmsg,
      kCgroupInet4Getpeername, kCgroupInet6Getpeername, kCgroupUnixGetpeername,
      kCgroupInet4Getsockname, kCgroupInet6Getsockname, kCgroupUnixGetsockname};
  if (std::ranges::find(kAlwaysAllow, type) != kAlwaysAllow.end()) return {1, 1};
  return {0, type == kCgroupInet4Bind || type == kCgroupInet6Bind ? 3 : 1};
}

bool returns_nothing(const Subject& subject) {
  const bool follows_hook =
      subject.type() == ProgramType::kStructOps || subject.is(AttachType::kLsmMac);
  return follows_hook && find_traced_result(subject).is(btf::Kind::kVoid);
}

// A struct_ops that returns a pointer gives null, or a reference to that very struct.
bool is_handed_over(const Subject& subject, const Register& result) {
  if (subject.type() != ProgramType::kStructOps || !result.is(Kind::kPtrToBtfId) ||
      result.ref_obj_id == 0)
    return false;
  const btf::Type wanted = find_traced_result(subject);
  return wanted.is(btf::Kind::kPointer) &&
         starts_with_type(result.type(), 0, wanted.target().resolved(), true);
}

}  // namespace

std::optional<Results> find_allowed_results(const Subject& subject) {
  using enum ProgramType;
  switch (subject.type()) {
    case kCgroupSockAddr: return find_address_results(subject.program.kind.attach_type);
    case kCgroupSkb: return Results{0, subject.is(AttachType::kCgroupInetEgress) ? 3 : 1};
    case kCgroupSock:
    case kSockOps:
    case kCgroupDevice:
    case kCgroupSysctl:
    case kCgroupSockopt:
    case kSkLookup:
    case kNetfilter: return Results{0, 1};
    case kKprobe:
      return (subject.is(AttachType::kTraceKprobeSession) ||
              subject.is(AttachType::kTraceUprobeSession)) &&
                     subject.has(Feature::kKprobeSessionRetval)
                 ? std::optional(Results{0, 1})
                 : std::nullopt;
    case kTracing:
      if (subject.is(AttachType::kTraceIter)) return Results{0, 1};
      return subject.is(AttachType::kTraceFentry) || subject.is(AttachType::kTraceFexit) ||
                     subject.is(AttachType::kTraceFsession)
                 ? std::optional(Results{0, 0})
                 : std::nullopt;
    case kLsm: {
      const bool is_void = find_traced_result(subject).is(btf::Kind::kVoid);
      if (subject.is(AttachType::kLsmCgroup)) return Results{is_void ? 1 : 0, 1};
      if (is_void || !subject.has(Feature::kLsmRetvalRange)) return std::nullopt;
      return is_boolean_hook(subject.hook()) ? Results{0, 1} : Results{kLowestErrno, 0};
    }
    case kStructOps:
      return find_traced_result(subject).is(btf::Kind::kPointer) ? std::optional(Results{0, 0})
                                                                 : std::nullopt;
    default: return std::nullopt;
  }
}

void check_program_result(Path& path, std::uint8_t r) {
  if (returns_nothing(path.subject)) return;
  const Register& result = path.read(r);
  if (is_handed_over(path.subject, result)) {
    check_unmoved(path, r);
    return;
  }
  const std::optional<Results> allowed = find_allowed_results(path.subject);
  if (!allowed) return;
  if (path.has(Feature::kPreciseRetval)) path.mark_precise(r);
  // A hook's result is an int, so the high half does not matter there.
  const Results found = allowed->min < 0
                            ? Results{result.value.low.sign.min, result.value.low.sign.max}
                            : result.value.whole.sign;
  if (!result.is_scalar() || !allowed->covers(found)) {
    blame(result.is_scalar() ? invalid("At program exit the register R{} has smin={} smax={} "
                                       "should have been in [{}, {}]",
                                       r, found.min, found.max, allowed->min, allowed->max)
                             : invalid("At program exit the register R{} is not a known value ({})",
                                       r, log_type(result)),
          r, "test the value, and return the constant that each outcome calls for",
          "a program of this kind must return {}",
          allowed->min == allowed->max
              ? std::to_string(allowed->min)
              : fmt::format("a number from {} to {}", allowed->min, allowed->max));
  }
}

}  // namespace skep::verifier
