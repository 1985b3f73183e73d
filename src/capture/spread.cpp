// Spreads a capture over threads, and writes what they keep in its first order. Each piece of the
// capture is a batch, which one thread loads, parses and deals out while it is in that thread's
// cache. A hash of each packet's flow chooses its thread, so that a program sees each flow in
// order. The other threads get their packets in parcels. A batch is written once every thread has
// done its share.
//
// No thread is set aside to read or write: whichever is furthest ahead reads, which evens out the
// work. Only parsing and writing must go in turn, and loading too unless the capture is a plain
// file. The lock is held only while a thread chooses its next step. A failure is kept with its
// batch and thrown when that is due to be written, so the earliest packet's comes out, however the
// threads were scheduled.

#include "capture/spread.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "capture/flow.h"
#include "capture/parcel.h"

namespace skep {
namespace {

// Keeps threads off each other's cache lines, which some processors fetch in pairs.
constexpr std::size_t kApart = 128;

struct Failure {
  std::uint64_t number = UINT64_MAX;
  std::exception_ptr cause;
};

struct KeptPacket {
  std::uint32_t index;
  std::size_t offset;
  std::size_t size;
};

// One thread's part of a batch.
struct alignas(kApart) Hand {
  std::vector<std::uint32_t> indices;  // If it loaded the batch itself.
  Parcel parcel;                       // If not.
  std::vector<KeptPacket> kept;
  Bytes kept_bytes;
};

struct alignas(kApart) Batch {
  PacketBlock block;
  std::vector<Hand> hands;
  std::uint64_t first_number = 0;
  std::uint32_t loader = 0;
  std::uint32_t unfinished = 0;
  bool is_dealt = false;
  Failure failure;
};

// Memory that only one thread touches.
struct Scratch {
  std::vector<std::uint32_t> owners;
  std::vector<std::uint32_t> indices;
  std::vector<Packet> block;
  Parcel parcel;
};

[[gnu::flatten]] void find_owners(const Batch& batch, std::vector<std::uint32_t>& owners) {
  owners.resize(batch.block.packets.size());
  std::ranges::transform(batch.block.packets, owners.begin(),
                         [threads = std::uint64_t{batch.hands.size()}](const Packet& packet) {
                           return hash_flow(packet.bytes) * threads >> 32;
                         });
}

void deal(Batch& batch, Scratch& scratch) {
  find_owners(batch, scratch.owners);
  scratch.indices.resize(scratch.owners.size());
  for (std::uint32_t thread = 0; thread < batch.hands.size(); ++thread) {
    // A branch on the owner could not be predicted.
    auto end = scratch.indices.begin();
    std::uint32_t index = 0;
    for (const std::uint32_t owner : scratch.owners) {
      *end = index++;
      end += owner == thread ? 1 : 0;
    }
    Hand& hand = batch.hands[thread];
    if (thread == batch.loader) {
      hand.indices.assign(scratch.indices.begin(), end);
    } else {
      scratch.parcel.pack(batch.block.packets, {scratch.indices.begin(), end});
      hand.parcel.copy_from(scratch.parcel);
    }
  }
}

Share pick_up(const Batch& batch, std::uint32_t thread, Scratch& scratch) {
  const Hand& hand = batch.hands[thread];
  if (thread == batch.loader) return {batch.block.packets, batch.first_number, hand.indices};
  scratch.parcel.copy_from(hand.parcel);
  scratch.parcel.unpack(scratch.block, scratch.indices);
  return {scratch.block, batch.first_number, scratch.indices};
}

void write_changed(CaptureWriter& writer, Packet packet, ByteView bytes) {
  packet.bytes = bytes;
  writer.write(packet);
}

class Spreader : Pinned {
 public:
  Spreader(CaptureReader& reader, const Spread& spread)
      : reader_(reader),
        spread_(spread),
        // A live capture's packets should not wait while their thread waits for more.
        lead_(reader.is_pipe() ? 1 : spread.threads + 2),
        ring_(std::size_t{2} * (spread.threads + 2)),
        spare_(spread.threads) {}

  void run() {
    {
      std::vector<std::jthread> threads;
      guard([&] {
        for (std::uint32_t index = 1; index < spread_.threads; ++index)
          threads.emplace_back([this, index] { guard([&] { work(index); }); });
        work(0);
      });
    }
    if (failure_) std::rethrow_exception(failure_);
    reader_.finish();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void guard(const auto& step) {
    try {
      step();
    } catch (...) {
      const Lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  static void unlocked(Lock& lock, const auto& step) {
    lock.unlock();
    step();
    lock.lock();
  }

  Batch*& batch(std::uint64_t piece) { return ring_[piece % ring_.size()]; }

  void work(std::uint32_t thread) {
    const ShareHandler handler = spread_.make_handler(thread);
    std::uint64_t next = 0;               // To handle.
    std::optional<std::uint64_t> loaded;  // And not yet parsed.
    Scratch scratch;
    Lock lock(mutex_);
    while (!failure_ && (!is_at_end_ || written_ != parsed_)) {
      if (loaded == parsed_ && !is_at_end_) {
        parse_and_deal(lock, scratch);
        loaded.reset();
      } else if (!is_writing_ && written_ < parsed_ && batch(written_)->unfinished == 0) {
        retire(lock);
      } else if (!loaded && !is_loading_ && !is_at_end_ &&
                 claimed_ < std::min(written_ + ring_.size(), next + lead_)) {
        loaded = load(lock, thread);
      } else if (next < parsed_ && batch(next)->is_dealt) {
        handle(lock, *batch(next++), thread, handler, scratch);
      } else {
        changed_.wait(lock);
        continue;
      }
      changed_.notify_all();
    }
  }

  // A thread loads into the memory that it used last, which is most likely in its cache.
  Batch& take_spare(std::uint32_t thread) {
    std::vector<Batch*>& spare = spare_[thread];
    if (spare.empty()) {
      return batches_.emplace_back(
          Batch{.hands = std::vector<Hand>(spread_.threads), .loader = thread});
    }
    Batch& last = *spare.back();
    spare.pop_back();
    return last;
  }

  std::uint64_t load(Lock& lock, std::uint32_t thread) {
    Batch& mine = take_spare(thread);
    mine.unfinished = spread_.threads;
    mine.is_dealt = false;
    const std::uint64_t piece = claimed_++;
    batch(piece) = &mine;
    is_loading_ = !reader_.is_plain_file();
    unlocked(lock, [&] { reader_.load(piece, mine.block); });
    is_loading_ = false;
    return piece;
  }

  void parse_and_deal(Lock& lock, Scratch& scratch) {
    Batch& mine = *batch(parsed_);
    bool has_more = false;
    unlocked(lock, [&] {
      has_more = reader_.parse(mine.block);
      mine.first_number = packets_ + 1;
      packets_ += mine.block.packets.size();
      if (spread_.progress) spread_.progress(packets_);
    });
    is_at_end_ = !has_more;
    ++parsed_;
    changed_.notify_all();
    unlocked(lock, [&] { deal(mine, scratch); });
    mine.is_dealt = true;
  }

  void handle(Lock& lock, Batch& batch, std::uint32_t thread, const ShareHandler& handler,
              Scratch& scratch) const {
    Failure failure;
    unlocked(lock, [&] {
      Hand& hand = batch.hands[thread];
      Share share = pick_up(batch, thread, scratch);
      if (spread_.writer != nullptr) {
        hand.kept.clear();
        hand.kept_bytes.clear();
        share.keep = [&hand](std::uint32_t index, ByteView bytes) {
          hand.kept.push_back({index, hand.kept_bytes.size(), bytes.size()});
          append(hand.kept_bytes, bytes);
        };
      }
      try {
        handler(share);
      } catch (...) {
        failure = {share.number(share.done), std::current_exception()};
      }
    });
    if (failure.number < batch.failure.number) batch.failure = failure;
    --batch.unfinished;
  }

  void retire(Lock& lock) {
    Batch& oldest = *batch(written_);
    if (oldest.failure.cause) std::rethrow_exception(oldest.failure.cause);
    if (spread_.writer != nullptr) {
      is_writing_ = true;
      unlocked(lock, [&] { write(oldest); });
      is_writing_ = false;
    }
    spare_[oldest.loader].push_back(&oldest);
    ++written_;
  }

  void write(const Batch& batch) const {
    std::vector<std::optional<ByteView>> kept(batch.block.packets.size());
    for (const Hand& hand : batch.hands) {
      for (const KeptPacket& each : hand.kept)
        kept[each.index] = ByteView(hand.kept_bytes).subspan(each.offset, each.size);
    }
    for (std::size_t index = 0; index < kept.size(); ++index) {
      if (const std::optional<ByteView>& bytes = kept[index])
        write_changed(*spread_.writer, batch.block.packets[index], *bytes);
    }
  }

  CaptureReader& reader_;
  const Spread& spread_;
  const std::uint64_t lead_;   // How many pieces a thread wants claimed, from its next one on.
  std::uint64_t packets_ = 0;  // The parser's.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t claimed_ = 0;  // In pieces.
  std::uint64_t parsed_ = 0;
  std::uint64_t written_ = 0;
  bool is_loading_ = false;  // In a way that no other thread may at the same time.
  bool is_writing_ = false;
  bool is_at_end_ = false;
  std::exception_ptr failure_;
  std::vector<Batch*> ring_;                // Those claimed and not yet written.
  std::vector<std::vector<Batch*>> spare_;  // By loader.
  std::deque<Batch> batches_;
};

void handle_alone(CaptureReader& reader, const Spread& spread) {
  const ShareHandler handler = spread.make_handler(0);
  PacketBlock block;
  std::vector<std::uint32_t> all;
  for (std::uint64_t packets = 0; reader.read(block);) {
    while (all.size() < block.packets.size()) all.push_back(all.size());
    Share share{block.packets, packets + 1, std::span(all).first(block.packets.size())};
    if (spread.writer != nullptr) {
      share.keep = [&](std::uint32_t index, ByteView bytes) {
        write_changed(*spread.writer, block.packets[index], bytes);
      };
    }
    handler(share);
    packets += share.size();
    if (spread.progress) spread.progress(packets);
  }
}

}  // namespace

void spread_capture(CaptureReader& reader, const Spread& spread) {
  if (spread.threads == 1) return handle_alone(reader, spread);
  Spreader(reader, spread).run();
}

}  // namespace skep
