#include "sys/kernel_map.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "linux/features.h"
#include "object/map_rules.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

Message explain_refusal(const MapSpec& spec, int error, const std::string& btf_complaint) {
  if (error == EPERM) return explain_denial({Capability::kBpf});
  const MapTypeInfo& type = info(spec.type);
  if (auto age = explain_age(fmt::format("the map type {}", type.name), spec.type)) return *age;
  if (auto mistake = find_mistake(spec)) return *mistake;
  return fmt::format("the kernel will not create it ({}): {}{}", spec.describe_shape(),
                     describe_errno(error),
                     btf_complaint.empty() ? "" : "; it also rejected the BTF: " + btf_complaint);
}

bool lacks_batches(int status) { return status == -EINVAL || status == -kNotSupported; }

// Data sections are mapped, so that globals are read and written in place. Mappable memory is
// slower to make, so a small one that only programs can name is not.
bool is_worth_mapping(const MapSpec& spec) {
  if (spec.type != MapType::kArray || spec.max_entries != 1) return false;
  const std::optional<btf::Type> section = spec.value();
  if (section && section->is(btf::Kind::kSection)) {
    for (std::uint32_t index = 0; index < section->count(); ++index) {
      const btf::Type variable = spec.btf->type(section->placement(index).variable);
      if (variable.is(btf::Kind::kVariable) && variable.scope() != btf::Scope::kStatic) return true;
    }
  }
  return spec.name.starts_with('.') && spec.name != ".kconfig" &&
         (spec.value_bytes > page_bytes() || spec.btf == nullptr);
}

std::uint32_t choose_flags(const MapSpec& spec) {
  return is_worth_mapping(spec) && has_old_feature(Feature::kMmapableArrays)
             ? spec.flags | map_flag::kMappable
             : spec.flags;
}

}  // namespace

Descriptor create_map(const MapSpec& spec, BtfUploads& uploads) {
  const Descriptor inner =
      spec.inner == nullptr
          ? Descriptor()
          : with_context("its inner map", [&] { return create_map(*spec.inner, uploads); });
  uapi::map_create_attr plain{.map_type = static_cast<std::uint32_t>(spec.type),
                              .key_size = spec.key_bytes,
                              .value_size = spec.value_bytes,
                              .max_entries = spec.max_entries,
                              .map_flags = choose_flags(spec),
                              .inner_map_fd = static_cast<std::uint32_t>(std::max(inner.get(), 0)),
                              .numa_node = spec.numa_node,
                              .map_name = make_name(spec.name),
                              .map_extra = spec.extra};
  const BtfUploads::Upload& types = uploads.find(spec.value_type ? spec.btf : nullptr);
  int fd = -1;
  if (types.fd) {
    uapi::map_create_attr typed = plain;
    typed.btf_fd = types.fd.get();
    typed.btf_key_type_id = index_of(spec.key_type.value_or(TypeId::kVoid));
    typed.btf_value_type_id = index_of(spec.value_type.value_or(TypeId::kVoid));
    fd = uploads.kernel().call(uapi::BPF_MAP_CREATE, typed);
  }
  // Which kinds of map take types differs between kernels, and few need them.
  if (fd < 0) fd = uploads.kernel().call(uapi::BPF_MAP_CREATE, plain);
  check_descriptors(fd);
  if (fd < 0) refuse(explain_refusal(spec, -fd, types.complaint));
  return {uploads.kernel(), fd};
}

KernelMap::KernelMap(MapSpec given, Descriptor fd)
    : Map(std::move(given)), fd_(std::move(fd)), id_(id_of<uapi::bpf_map_info>(fd_)) {
  // Its programs' pointers are our addresses, so an arena must have some before they load.
  if (spec().type == MapType::kArena)
    pages_ = map_pages(fd_, {0, spec().max_entries * page_bytes(), true, spec().extra});
}

int KernelMap::update(ByteView key, ByteView value, std::uint64_t flags) {
  if (spec().type == MapType::kUserRingbuf)
    return key.empty() && flags == update_flag::kAny ? add_sample(value) : -EINVAL;
  if (spec().type != MapType::kArena) return access(uapi::BPF_MAP_UPDATE_ELEM, key, value, flags);
  if (value.size() > memory().size()) return -E2BIG;
  std::ranges::copy(value, pages_.get());
  return 0;
}

int KernelMap::add_sample(ByteView sample) {
  const std::scoped_lock lock(events_mutex_);
  if (samples_ == nullptr) samples_ = std::make_unique<MappedRing>(fd_, spec());
  return samples_->view.produce(sample);
}

MutableByteView KernelMap::memory() {
  if (spec().type == MapType::kArena) return {pages_.get(), spec().max_entries * page_bytes()};
  if (spec().type != MapType::kArray || (choose_flags(spec()) & map_flag::kMappable) == 0)
    return {};
  const std::size_t bytes = round_up<std::size_t>(spec().value_bytes, 8) * spec().max_entries;
  // It may fail, since Linux maps no value that holds a lock, a timer or a kptr.
  std::call_once(tried_mapping_, [&] {
    // A map that has a writable mapping cannot be frozen, and a frozen one gives none.
    const bool is_constant =
        (spec().flags & map_flag::kProgramReadOnly) != 0 && spec().name.starts_with('.');
    const auto map = [&](bool writable) {
      return fd_.kernel().mmap(fd_.get(), {0, round_up(bytes, page_bytes()), writable}, pages_) ==
             0;
    };
    if (is_constant || !map(true)) map(false);
  });
  return {pages_.get(), pages_ == nullptr ? 0 : bytes};
}

void KernelMap::listen(Notify notify) {
  if (spec().type == MapType::kRingbuf) reader_ = open_ring_reader(fd_, spec());
  if (spec().type == MapType::kPerfEventArray && is_linux(fd_.kernel()))
    reader_ = open_perf_reader(*this, std::move(notify));
}

int KernelMap::request(uapi::bpf_cmd command, ByteView key, ByteView value, std::uint64_t flags) {
  uapi::map_elem_attr element{.map_fd = handle(),
                              .key = key.empty() ? 0 : address_of(key.data()),
                              .value = value.empty() ? 0 : address_of(value.data()),
                              .flags = flags};
  return fd_.kernel().call(command, element);
}

// The kernel goes by the map's sizes, and would run past a shorter buffer.
int KernelMap::access(uapi::bpf_cmd command, ByteView key, ByteView value, std::uint64_t flags) {
  if (key.size() != spec().key_bytes || value.size() != user_value_bytes()) return -EINVAL;
  return request(command, key, value, flags);
}

int KernelMap::erase(ByteView key) {
  return key.size() == spec().key_bytes ? request(uapi::BPF_MAP_DELETE_ELEM, key, {}) : -EINVAL;
}

int KernelMap::next_key(ByteView key, MutableByteView next) {
  if (next.size() != spec().key_bytes || (!key.empty() && key.size() != next.size()))
    return -EINVAL;
  return request(uapi::BPF_MAP_GET_NEXT_KEY, key, next);
}

// The caller holds events_mutex_.
EventReader* KernelMap::find_reader() {
  if (reader_ == nullptr && listens_on_demand_) listen({});
  return reader_.get();
}

std::uint64_t KernelMap::drain(const EventSink& sink) {
  const std::scoped_lock lock(events_mutex_);
  return find_reader() == nullptr ? 0 : reader_->drain(sink);
}

std::vector<int> KernelMap::event_descriptors() {
  const std::scoped_lock lock(events_mutex_);
  return find_reader() == nullptr ? std::vector<int>() : reader_->descriptors();
}

bool KernelMap::has_records() {
  const std::scoped_lock lock(events_mutex_);
  return find_reader() != nullptr && reader_->has_records();
}

int KernelMap::read_batches(const BatchVisitor& visit, bool takes) {
  const std::size_t key_bytes = spec().key_bytes;
  const std::size_t value_bytes = user_value_bytes();
  std::size_t room = batch_entries();
  Bytes position(std::max<std::size_t>(key_bytes, 8));
  Bytes keys;
  Bytes values;
  for (bool started = false;;) {
    keys.resize(room * key_bytes);
    values.resize(room * value_bytes);
    uapi::batch_attr batch{.in_batch = started ? address_of(position.data()) : 0,
                           .out_batch = address_of(position.data()),
                           .keys = address_of(keys.data()),
                           .values = address_of(values.data()),
                           .count = static_cast<std::uint32_t>(room),
                           .map_fd = handle()};
    const int status = fd_.kernel().call(
        takes ? uapi::BPF_MAP_LOOKUP_AND_DELETE_BATCH : uapi::BPF_MAP_LOOKUP_BATCH, batch);
    if (status == -ENOSPC) {  // One bucket holds more than a batch.
      room *= 2;
      continue;
    }
    if (status != 0 && status != -ENOENT) return started ? status : Map::read_batches(visit, takes);
    if (batch.count != 0)
      visit(slice(keys, 0, batch.count * key_bytes), slice(values, 0, batch.count * value_bytes));
    if (status == -ENOENT) return 0;
    started = true;
  }
}

// Absent if the entries must go one at a time.
std::optional<BatchResult> KernelMap::change_batch(uapi::bpf_cmd command, ByteView keys,
                                                   ByteView values) {
  const std::optional<std::size_t> count = count_batch(
      keys, command == uapi::BPF_MAP_UPDATE_BATCH ? std::optional(values) : std::nullopt);
  if (!count || *count > ~0U || spec().key_bytes == 0) return std::nullopt;
  uapi::batch_attr batch{.keys = address_of(keys.data()),
                         .values = address_of(values.data()),
                         .count = static_cast<std::uint32_t>(*count),
                         .map_fd = handle()};
  const int status = fd_.kernel().call(command, batch);
  // A request that is refused as a whole leaves the count as it was.
  if (status != 0 && batch.count == *count) {
    return lacks_batches(status) ? std::nullopt : std::optional(BatchResult{0, status});
  }
  return BatchResult{batch.count, status};
}

BatchResult KernelMap::update_batch(ByteView keys, ByteView values) {
  const std::optional<BatchResult> result = change_batch(uapi::BPF_MAP_UPDATE_BATCH, keys, values);
  return result ? *result : Map::update_batch(keys, values);
}

BatchResult KernelMap::erase_batch(ByteView keys) {
  const std::optional<BatchResult> result = change_batch(uapi::BPF_MAP_DELETE_BATCH, keys, {});
  return result ? *result : Map::erase_batch(keys);
}

}  // namespace skep::sys
