#pragma once

#include <memory>
#include <mutex>

#include "engine/map.h"
#include "sys/bpf_syscall.h"
#include "sys/btf_uploads.h"
#include "sys/event_readers.h"

namespace skep::sys {

// Refuses with the reason, where the kernel gives only a number.
Descriptor create_map(const MapSpec& spec, BtfUploads& uploads);

class KernelMap final : public Map {
 public:
  KernelMap(MapSpec given, Descriptor fd);

  // Lets drain() see the events, if this kind of map has any.
  void listen(Notify notify);

  // The same, but not before it is read, since another process may be reading it.
  void listen_on_demand() { listens_on_demand_ = true; }

  std::uint32_t handle() const override { return fd_.get(); }
  std::uint32_t id() const override { return id_; }

  int lookup(ByteView key, MutableByteView value) override {
    return access(uapi::BPF_MAP_LOOKUP_ELEM, key, value);
  }
  int update(ByteView key, ByteView value, std::uint64_t flags) override;
  int take(ByteView key, MutableByteView value) override {
    return access(uapi::BPF_MAP_LOOKUP_AND_DELETE_ELEM, key, value);
  }
  int erase(ByteView key) override;
  int next_key(ByteView key, MutableByteView next) override;
  int freeze() override { return request(uapi::BPF_MAP_FREEZE, {}, {}); }
  std::uint64_t drain(const EventSink& sink) override;
  std::vector<int> event_descriptors() override;
  bool has_records() override;

  // Only for an arena or a mappable array, and not to be written if it is frozen.
  MutableByteView memory() override;

  // In batches, where the kernel has them for this kind of map.
  int read_batches(const BatchVisitor& visit, bool takes) override;
  BatchResult update_batch(ByteView keys, ByteView values) override;
  BatchResult erase_batch(ByteView keys) override;

 private:
  EventReader* find_reader();
  int add_sample(ByteView sample);
  int request(uapi::bpf_cmd command, ByteView key, ByteView value, std::uint64_t flags = 0);
  int access(uapi::bpf_cmd command, ByteView key, ByteView value, std::uint64_t flags = 0);
  std::optional<BatchResult> change_batch(uapi::bpf_cmd command, ByteView keys, ByteView values);

  Descriptor fd_;
  std::uint32_t id_;
  std::once_flag tried_mapping_;
  MappedPages pages_;  // An array's or an arena's.
  std::mutex events_mutex_;
  std::unique_ptr<MappedRing> samples_;
  std::unique_ptr<EventReader> reader_;
  bool listens_on_demand_ = false;
};

}  // namespace skep::sys
