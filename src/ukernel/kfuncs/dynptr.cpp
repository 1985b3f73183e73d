#include "ukernel/kfuncs/dynptr.h"

#include <algorithm>
#include <cstring>

#include "ukernel/helpers/define.h"
#include "ukernel/helpers/writable.h"
#include "ukernel/maps/event_maps.h"

namespace skep::ukernel {
namespace {

using DynptrKind = Dynptr::Kind;

constexpr std::uint32_t kDynptrBytes = 16;
constexpr std::uint64_t kLargestDynptr = (1 << 24) - 1;

// A failure leaves a null one.
std::int64_t put_dynptr(Thread& thread, Address place, const Dynptr& dynptr,
                        std::int64_t status = 0) {
  if (thread.reach(place, kDynptrBytes, Access::kWrite) != nullptr)
    thread.keep(place, status == 0 ? dynptr : Dynptr{});
  return status;
}

Address address_in(Thread& thread, const Dynptr& dynptr, std::uint64_t offset) {
  offset += dynptr.offset;
  if (dynptr.kind == DynptrKind::kPacket) return {thread.buffer().data + offset, vm::kFromPacket};
  if (dynptr.kind == DynptrKind::kMetadata) return {thread.buffer().meta + offset, vm::kFromPacket};
  return {dynptr.data.value + offset, dynptr.data.provenance};
}

struct Reached {
  std::int64_t status = 0;
  std::uint8_t* bytes = nullptr;
};

Reached reach_dynptr(Thread& thread, const Dynptr& dynptr, std::uint64_t offset,
                     std::uint64_t bytes, Access access) {
  if (access == Access::kWrite ? !dynptr.is_writable() : dynptr.kind == DynptrKind::kNull)
    return {-EINVAL};
  if (!dynptr.holds(offset, bytes)) return {-E2BIG};
  if (!thread.charge(static_cast<std::int64_t>(bytes / 8))) return {-EFAULT};
  const bool is_skb = thread.context_kind() == ContextKind::kSocketBuffer;
  std::uint8_t* found = nullptr;
  if (dynptr.kind != DynptrKind::kPacket) {
    found = thread.reach(address_in(thread, dynptr, offset), bytes, access);
  } else if (access == Access::kWrite && is_skb) {
    found = make_writable(thread, dynptr.offset + offset, bytes);
  } else {
    found = thread.buffer().at(dynptr.offset + offset, bytes);
  }
  return {found != nullptr ? 0 : is_skb ? -EFAULT : -EINVAL, found};
}

std::int64_t from_memory(Thread& thread, Address data, std::uint32_t bytes, std::uint64_t flags,
                         Address place) {
  const std::int64_t status = bytes > kLargestDynptr ? -E2BIG : flags != 0 ? -EINVAL : 0;
  return put_dynptr(thread, place, {.kind = DynptrKind::kLocal, .data = data, .size = bytes},
                    status);
}

template <DynptrKind kKind>
std::int64_t from_packet(Thread& thread, KernelPointer /*packet*/, std::uint64_t flags,
                         Address place) {
  if (!has_packet(thread.context_kind()) && thread.type() != ProgramType::kNetfilter) {
    thread.fault("this program has no packet");
    return 0;
  }
  const PacketBuffer& buffer = thread.buffer();
  return put_dynptr(
      thread, place,
      {.kind = kKind,
       .size = kKind == DynptrKind::kPacket ? buffer.size() : buffer.data - buffer.meta,
       .is_read_only = !info(thread.type()).writes_packet},
      flags != 0 ? -EINVAL : 0);
}

std::int64_t reserve_dynptr(Thread& thread, MapArg<RingBuffer> ring, std::uint32_t bytes,
                            std::uint64_t flags, Address place) {
  if (flags != 0 || bytes > kLargestDynptr)
    return put_dynptr(thread, place, {}, flags != 0 ? -EINVAL : -E2BIG);
  const std::uint64_t record = reserve_record(thread, *ring.map, bytes);
  return put_dynptr(thread, place,
                    {.kind = DynptrKind::kRecord, .data = {record, record}, .size = bytes},
                    record == 0 ? -EINVAL : 0);
}

template <bool kDiscard>
std::int64_t commit_dynptr(Thread& thread, Address place, std::uint64_t flags) {
  const Dynptr dynptr = find_dynptr(thread, place);
  if (dynptr.kind != DynptrKind::kNull) commit_record(thread, dynptr.data, kDiscard, flags);
  return put_dynptr(thread, place, {});
}

std::int64_t read_dynptr(Thread& thread, Output target, std::uint32_t bytes, Address place,
                         std::uint64_t offset, std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  const Reached source =
      reach_dynptr(thread, find_dynptr(thread, place), offset, bytes, Access::kRead);
  if (source.status == 0 && bytes != 0) std::memmove(target.bytes, source.bytes, bytes);
  return source.status;
}

std::int64_t write_to_dynptr(Thread& thread, Address place, std::uint64_t offset, Input source,
                             std::uint32_t bytes, std::uint64_t flags) {
  constexpr std::uint64_t kSkbFlags = 3;
  constexpr std::uint64_t kInvalidateHash = 2;
  const Dynptr dynptr = find_dynptr(thread, place);
  const bool is_skb =
      dynptr.kind == DynptrKind::kPacket && thread.context_kind() == ContextKind::kSocketBuffer;
  if (flags > (is_skb ? kSkbFlags : 0) && dynptr.holds(offset, bytes)) return -EINVAL;
  const std::int64_t status = write_dynptr(thread, dynptr, offset, {source.bytes, bytes});
  if (status == 0 && (flags & kInvalidateHash) != 0) thread.skb().hash = 0;
  return status;
}

Address dynptr_data(Thread& thread, Address place, std::uint64_t offset, std::uint32_t bytes) {
  const Dynptr dynptr = find_dynptr(thread, place);
  const bool is_plain = dynptr.kind == DynptrKind::kLocal || dynptr.kind == DynptrKind::kRecord;
  return is_plain && dynptr.is_writable() && dynptr.holds(offset, bytes)
             ? address_in(thread, dynptr, offset)
             : Address{};
}

// What lies in a packet's fragments is copied to the program's buffer, if it gave one.
template <Access kAccess>
Address slice_dynptr(Thread& thread, Address place, std::uint64_t offset, Address buffer,
                     std::uint32_t bytes) {
  const Dynptr dynptr = find_dynptr(thread, place);
  if (kAccess == Access::kWrite && !dynptr.is_writable()) return {};
  const Reached source = reach_dynptr(thread, dynptr, offset, bytes, Access::kRead);
  if (source.status != 0) return {};
  const Address direct = address_in(thread, dynptr, offset);
  if (dynptr.kind != DynptrKind::kPacket || direct.value + bytes <= thread.buffer().end)
    return direct;
  std::uint8_t* copy = buffer.value == 0 ? nullptr : thread.reach(buffer, bytes, Access::kWrite);
  if (copy == nullptr) return {};
  std::memmove(copy, source.bytes, bytes);
  return buffer;
}

std::int64_t adjust_dynptr(Thread& thread, Address place, std::uint64_t start, std::uint64_t end) {
  Dynptr dynptr = find_dynptr(thread, place);
  if (dynptr.kind == DynptrKind::kNull || start > end) return -EINVAL;
  if (end > dynptr.size) return -ERANGE;
  dynptr.offset += start;
  dynptr.size = end - start;
  return put_dynptr(thread, place, dynptr);
}

std::uint64_t is_null(Thread& thread, Address place) {
  return find_dynptr(thread, place).kind == DynptrKind::kNull ? 1 : 0;
}

std::uint64_t is_read_only(Thread& thread, Address place) {
  return find_dynptr(thread, place).is_read_only ? 1 : 0;
}

std::int64_t dynptr_size(Thread& thread, Address place) {
  return is_null(thread, place) != 0 ? -EINVAL
                                     : static_cast<std::int64_t>(find_dynptr(thread, place).size);
}

std::int64_t clone_dynptr(Thread& thread, Address place, Address clone) {
  return put_dynptr(thread, clone, find_dynptr(thread, place),
                    is_null(thread, place) != 0 ? -EINVAL : 0);
}

std::int64_t copy_dynptr(Thread& thread, Address target, std::uint64_t target_offset,
                         Address source, std::uint64_t offset, std::uint64_t bytes) {
  const Dynptr to = find_dynptr(thread, target);
  const Dynptr from = find_dynptr(thread, source);
  if (!to.holds(target_offset, bytes) || !from.holds(offset, bytes)) return -E2BIG;
  const Reached found = reach_dynptr(thread, from, offset, bytes, Access::kRead);
  return found.status != 0 ? found.status
                           : write_dynptr(thread, to, target_offset, {found.bytes, bytes});
}

std::int64_t fill_dynptr(Thread& thread, Address place, std::uint64_t offset, std::uint64_t bytes,
                         std::uint8_t value) {
  const Reached target =
      reach_dynptr(thread, find_dynptr(thread, place), offset, bytes, Access::kWrite);
  if (target.status == 0) std::fill_n(target.bytes, bytes, value);
  return target.status;
}

// Unlike the helpers, these leave the target alone if they fail, and know only one error for it.
template <auto kProbe, Space kSpace>
std::int64_t probe_into_dynptr(Thread& thread, Address place, std::uint64_t offset,
                               std::uint64_t bytes, Address source) {
  const Reached target =
      reach_dynptr(thread, find_dynptr(thread, place), offset, bytes, Access::kWrite);
  if (target.status != 0) return target.status;
  Bytes copy(target.bytes, target.bytes + bytes);
  const std::int64_t status = kProbe(thread, kSpace, source, copy);
  if (status >= 0) std::ranges::copy(copy, target.bytes);
  return status;
}

// Each sample is lent to the callback as a dynptr, which lies in a frame of its own.
std::int64_t drain_samples(Thread& thread, MapArg<UserRingBuffer> ring, Callback callback,
                           Address data, std::uint64_t flags) {
  constexpr std::uint64_t kWakeupFlags = 3;
  constexpr std::int64_t kMostSamples = 128 << 10;
  if (flags > kWakeupFlags) return -EINVAL;
  if (!ring->begin_draining()) return -EBUSY;
  thread.frame -= vm::kFrameStride;
  const Address place{thread.frame - kDynptrBytes, thread.frame};
  std::int64_t drained = 0;
  for (std::int64_t seen = 0, stop = 0; seen < kMostSamples && stop == 0 && thread.charge(50);
       ++seen) {
    const auto [status, sample] = ring->peek();
    if (status == -EAGAIN) continue;
    if (status != 0 && status != -ENODATA) drained = status;
    if (status != 0) break;
    const std::uint64_t start = address_of(sample.data());
    thread.reservations.push_back({ring.map, {start, start + sample.size()}});
    thread.keep(place,
                Dynptr{.kind = DynptrKind::kLocal, .data = {start, start}, .size = sample.size()});
    stop = static_cast<std::int64_t>(thread.call(*callback.routine, {place.value, data.value},
                                                 {place.provenance, data.provenance}));
    std::erase_if(thread.reservations,
                  [&](const vm::Reservation& held) { return held.ring == ring.map; });
    ring->consume(sample);
    ++drained;
  }
  thread.frame += vm::kFrameStride;
  ring->end_draining();
  return drained;
}

Helper moving_packet(Helper helper) {
  helper.flags |= helper_flag::kChangesPktData;
  return helper;
}

}  // namespace

Dynptr find_dynptr(Thread& thread, Address place) {
  const Dynptr* kept = thread.find_kept<Dynptr>(place);
  return kept == nullptr ? Dynptr{} : *kept;
}

std::int64_t write_dynptr(Thread& thread, const Dynptr& dynptr, std::uint64_t offset,
                          ByteView bytes) {
  const Reached target = reach_dynptr(thread, dynptr, offset, bytes.size(), Access::kWrite);
  if (target.status == 0 && !bytes.empty()) std::memmove(target.bytes, bytes.data(), bytes.size());
  return target.status;
}

std::vector<Helper> dynptr_kfuncs() {
  using enum Space;
  constexpr HelperTraits kMayFault{.may_fault = true, .steps = 50};
  std::vector<Helper> helpers{
      implement<helper_id("dynptr_from_mem"), from_memory>(kMayFault),
      implement<helper_id("ringbuf_reserve_dynptr"), reserve_dynptr>(kMayFault),
      implement<helper_id("ringbuf_submit_dynptr"), commit_dynptr<false>>(kMayFault),
      implement<helper_id("ringbuf_discard_dynptr"), commit_dynptr<true>>(kMayFault),
      implement<helper_id("user_ringbuf_drain"), drain_samples>(kMayFault),
      implement<helper_id("dynptr_read"), read_dynptr>(kMayFault),
      implement<helper_id("dynptr_data"), dynptr_data>(kMayFault),
      kfunc<from_packet<DynptrKind::kPacket>>("bpf_dynptr_from_skb"),
      kfunc<from_packet<DynptrKind::kPacket>>("bpf_dynptr_from_xdp"),
      kfunc<from_packet<DynptrKind::kMetadata>>("bpf_dynptr_from_skb_meta"),
      kfunc<slice_dynptr<Access::kRead>>("bpf_dynptr_slice"),
      kfunc<slice_dynptr<Access::kWrite>>("bpf_dynptr_slice_rdwr"),
      kfunc<adjust_dynptr>("bpf_dynptr_adjust"),
      kfunc<is_null>("bpf_dynptr_is_null"),
      kfunc<is_read_only>("bpf_dynptr_is_rdonly"),
      kfunc<dynptr_size>("bpf_dynptr_size"),
      kfunc<clone_dynptr>("bpf_dynptr_clone"),
  };
  // A write to a socket buffer's fragments pulls them in.
  for (const Helper& writer : {
           implement<helper_id("dynptr_write"), write_to_dynptr>(kMayFault),
           kfunc<copy_dynptr>("bpf_dynptr_copy"),
           kfunc<fill_dynptr>("bpf_dynptr_memset"),
           kfunc<probe_into_dynptr<probe_bytes, kKernel>>("bpf_probe_read_kernel_dynptr"),
           kfunc<probe_into_dynptr<probe_bytes, kUser>>("bpf_probe_read_user_dynptr"),
           kfunc<probe_into_dynptr<probe_bytes, kUser>>("bpf_copy_from_user_dynptr"),
           kfunc<probe_into_dynptr<probe_bytes, kUser>>("bpf_copy_from_user_task_dynptr"),
           kfunc<probe_into_dynptr<probe_string, kKernel>>("bpf_probe_read_kernel_str_dynptr"),
           kfunc<probe_into_dynptr<probe_string, kUser>>("bpf_probe_read_user_str_dynptr"),
           kfunc<probe_into_dynptr<probe_string, kUser>>("bpf_copy_from_user_str_dynptr"),
           kfunc<probe_into_dynptr<probe_string, kUser>>("bpf_copy_from_user_task_str_dynptr"),
       })
    helpers.push_back(moving_packet(writer));
  return helpers;
}

}  // namespace skep::ukernel
