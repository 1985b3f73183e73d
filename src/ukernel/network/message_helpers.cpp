// Helpers on the data of an sk_msg program. Linux keeps that in pieces, which it splits where bytes
// are added or removed, and then shows the program only the first. So we track where that ends.

#include "ukernel/effects.h"
#include "ukernel/network/helpers.h"
#include "ukernel/network/hook_contexts.h"

namespace skep::ukernel {
namespace {

ByteView message_of(Thread& thread) {
  require_type(thread, ProgramType::kSkMsg);
  return network_run(thread).data.bytes();
}

template <const std::string_view& kEffect>
std::int64_t note_bytes(Thread& thread, Context /*context*/, std::uint32_t bytes) {
  thread.record(kEffect, bytes);
  return 0;
}

std::int64_t pull_message(Thread& thread, Context /*context*/, std::uint32_t first,
                          std::uint32_t end, std::uint64_t flags) {
  if (flags != 0 || end <= first || end > message_of(thread).size()) return -EINVAL;
  std::size_t& piece = network_run(thread).first_piece_bytes;
  if (first < piece) piece = std::max<std::size_t>(piece, end);
  show_message(thread, first, end);
  return 0;
}

void splice_message(Thread& thread, std::size_t first, std::size_t removed, std::size_t added) {
  const ByteView old = message_of(thread);
  Bytes changed = to_bytes(old.first(first));
  changed.resize(first + added);
  append(changed, old.subspan(first + removed));
  thread.charge(std::ssize(changed) / 8);
  network_run(thread).data.assign(changed);
  std::size_t& piece = network_run(thread).first_piece_bytes;
  if (first != 0) {
    piece = std::min(piece, first);
  } else if (added != 0) {
    piece = added;
  } else {
    piece = removed < piece ? piece - removed : changed.size();
  }
  show_message(thread, 0, piece);
}

std::int64_t push_message(Thread& thread, Context /*context*/, std::uint32_t first,
                          std::uint32_t bytes, std::uint64_t flags) {
  const std::size_t size = message_of(thread).size();
  if (flags != 0) return -EINVAL;
  if (bytes == 0) return 0;
  if (first > size) return -EINVAL;
  if (size + bytes > limits::kPacketBytes) return -ENOMEM;
  splice_message(thread, first, 0, bytes);
  return 0;
}

std::int64_t pop_message(Thread& thread, Context /*context*/, std::uint32_t first,
                         std::uint32_t bytes, std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  if (bytes == 0) return 0;
  if (std::uint64_t{first} + bytes > message_of(thread).size()) return -EINVAL;
  splice_message(thread, first, bytes, 0);
  return 0;
}

}  // namespace

std::vector<Helper> message_helpers() {
  return {
      implement<helper_id("msg_apply_bytes"), note_bytes<effect::kApply>>(kForSocketHooks),
      implement<helper_id("msg_cork_bytes"), note_bytes<effect::kCork>>(kForSocketHooks),
      implement<helper_id("msg_pull_data"), pull_message, kInWorld>(kForSocketHooks),
      implement<helper_id("msg_push_data"), push_message, kInWorld>(kForSocketHooks),
      implement<helper_id("msg_pop_data"), pop_message, kInWorld>(kForSocketHooks),
  };
}

}  // namespace skep::ukernel
