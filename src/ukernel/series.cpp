// Most runs leave nothing behind but their result. So the next one needs only its own input and
// fresh limits, and can start from within the executor. A run that faults, acts or holds something
// ends that, and so does every thousandth, so that what other threads have done is noticed: a
// tracer attached, a timer started, a map closed or the program compiled.

#include "ukernel/series.h"

#include "engine/run_input.h"
#include "ukernel/hooks/context.h"
#include "ukernel/network/run.h"
#include "ukernel/test_run.h"
#include "ukernel/world/timers.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kLongestStretch = 1000;

}  // namespace

SeriesThread::SeriesThread(const Shared& shared, const vm::Routine& entry,
                           const Trampoline& trampoline, RunnerOptions options)
    : Thread(shared, entry.type, std::move(options)), entry_(entry), trampoline_(trampoline) {}

// Tail calls go straight to the routine, and so enter past the trampoline.
std::uint64_t SeriesThread::run_some(Preparer preparer) {
  begin_run();
  if (!trampoline_.is_idle())
    return end_run(trampoline_.call(*this, entry_, entry_arguments(), {vm::kFromContext}));
  prepare_next = preparer;
  return end_run(enter(entry_));
}

const void* SeriesThread::prepare_round(RunState& state, std::uint64_t /*result*/) noexcept {
  auto& thread = static_cast<SeriesThread&>(state);
  if (!thread.can_go_on() || thread.rounds_left_ == 0) [[unlikely]]
    return nullptr;
  --thread.rounds_left_;
  thread.begin_next_run();
  if (thread.has_acted) [[unlikely]] {
    thread.has_acted = false;
    thread.effects.clear();
  }
  return &thread;
}

SeriesThread::Rounds SeriesThread::repeat(std::uint32_t count) {
  const HostAnswers::Memory memory(host, count);
  Rounds done{};
  while (done.count < count && !faulted) {
    if (done.count != 0) effects.clear();
    // The first round may have the program compiled, and the rest should enter that code directly.
    const std::uint32_t stretch =
        done.count == 0 ? 1 : std::min(count - done.count, kLongestStretch);
    rounds_left_ = stretch - 1;
    done.value = run_some(stretch == 1 ? nullptr : prepare_round);
    done.count += stretch - rounds_left_;
  }
  return done;
}

// No thread of ours waits for a deadline, so what is due runs before and after a program does.
void SeriesThread::fire_due_timers() {
  if (faulted || world().next_deadline_ns.load(std::memory_order_relaxed) > world().now_ns())
    return;
  const std::scoped_lock lock(world().mutex);
  std::optional<Fault> fault =
      world().part<Timers>().fire(world().now_ns(), [this](std::string_view line) { print(line); });
  if (fault) adopt(std::move(*fault));
}

void SeriesThread::choose_plain_sizes(ByteView common_context) {
  const bool has_plain_packet = common_context.empty() && has_packet(context_kind()) &&
                                type() != ProgramType::kSkSkb &&
                                type() != ProgramType::kFlowDissector &&
                                (type() == ProgramType::kXdp || !needs_socket(*this));
  const std::size_t longest = takes_arguments(type()) ? limits::kContextBytes
                              : has_plain_packet      ? longest_plain_packet(*this)
                                                      : 0;
  shortest_ = takes_arguments(type()) ? 1 : kEthernetHeaderBytes;
  plain_sizes_ = std::max(longest + 1, shortest_) - shortest_;
}

// The copy comes last, so that it is a tail call.
template <ContextKind kKind>
[[gnu::noinline, gnu::flatten]] const void* SeriesThread::set_up(const BatchItem& item) noexcept {
  const ByteView input(item.data, item.size);
  if constexpr (kKind == ContextKind::kSocketBuffer)
    return set_up_plain_socket_buffer(*this, input);
  if constexpr (kKind == ContextKind::kXdp) {
    buffer().rewind(input.size());
    publish_packet_in(xdp());
    return std::memmove(pointer_to(packet_data), input.data(), input.size());
  }
  resize_context(input.size());
  return std::memmove(pointer_to(context), input.data(), input.size());
}

template <ContextKind kKind>
const void* SeriesThread::prepare_item(RunState& state, std::uint64_t result) noexcept {
  auto& thread = static_cast<SeriesThread&>(state);
  BatchItem* const item = thread.item_;
  if (!thread.can_go_on() || thread.has_acted || item == thread.last_item_ || item->capacity != 0 ||
      !thread.is_plain(item[1])) [[unlikely]]
    return nullptr;
  item->value = result;
  thread.item_ = item + 1;
  thread.begin_next_run();
  if (kKind != ContextKind::kXdp || thread.buffer().has_changed)
    return thread.set_up<kKind>(item[1]);
  const ByteView packet(item[1].data, item[1].size);
  const std::uint64_t start = thread.packet_data;
  thread.packet_size = packet.size();
  thread.xdp().data_end = thread.packet.end = thread.buffer().end = start + packet.size();
  return std::memmove(pointer_to(start), packet.data(), packet.size());
}

void SeriesThread::give_back(BatchItem& item) {
  effects.clear();
  RunResult result{.value = item.value};
  finish_run(*this, result);
  refill(item, has_packet(context_kind()) ? result.packet : result.context);
}

template <ContextKind kKind>
void SeriesThread::run_items(std::span<BatchItem> items, std::size_t& done) {
  const HostAnswers::Memory memory(host, items.size() - done);
  for (; done < items.size() && is_plain(items[done]) && !has_timers(); ++done) {
    const vm::Rcu::Section section(reader);
    item_ = &items[done];
    last_item_ = &items[std::min(done + kLongestStretch, items.size()) - 1];
    // The second then stays set, since a branch on what the last run did would be mispredicted.
    has_acted = buffer().has_changed = false;
    if (network != nullptr) network->begin();
    if (has_packet(kKind)) clear_plain_context(*this);
    set_up<kKind>(*item_);
    const std::uint64_t value = run_some(prepare_item<kKind>);
    done = item_ - items.data();
    fire_timers();
    if (faulted) return;
    item_->value = value;
    if (item_->capacity != 0) give_back(*item_);
  }
}

void SeriesThread::run_plain(std::span<BatchItem> items, ByteView common_context,
                             std::size_t& done) {
  choose_plain_sizes(common_context);
  if (context_kind() == ContextKind::kXdp) return run_items<ContextKind::kXdp>(items, done);
  if (has_packet(context_kind())) return run_items<ContextKind::kSocketBuffer>(items, done);
  run_items<ContextKind::kScratch>(items, done);
}

}  // namespace skep::ukernel
