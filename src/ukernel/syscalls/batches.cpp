// The commands for many elements of a map. Each stops at its first failure, and replies with how
// many it has done.
//
// A lookup goes on from where the last one ended. For a hash table that place is a bucket's number,
// so that entries may come and go between calls, and for any other map it is the last key.

#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

using Batch = uapi::batch_attr;

constexpr MapTypeSet kByBucket{MapType::kHash,          MapType::kPercpuHash, MapType::kLruHash,
                               MapType::kLruPercpuHash, MapType::kHashOfMaps, MapType::kRhash};
constexpr MapTypeSet kDeletable = kByBucket | MapTypeSet{MapType::kLpmTrie};
constexpr MapTypeSet kBatched =
    kDeletable | MapTypeSet{MapType::kArray, MapType::kPercpuArray, MapType::kArrayOfMaps};

class BatchCall {
 public:
  BatchCall(const Command& command, Use use, MapTypeSet types, std::uint32_t allowed_flags)
      : command_(command),
        given_(command.attributes<Batch>()),
        map_(open_map_for(command, given_.map_fd, use)) {
    require(types.contains(map_->spec().type), kNotSupported);
    require_success(check_element_flags(map_->spec(), given_.elem_flags, allowed_flags));
    key_.resize(map_->spec().key_bytes);
    value_.resize(user_value_bytes(*map_, given_.elem_flags));
  }

  int look_up(bool deletes) {
    const bool is_by_bucket = kByBucket.contains(map_->spec().type);
    require(!is_by_bucket || given_.flags == 0, EINVAL);
    return counted([&] { return is_by_bucket ? walk_buckets(deletes) : walk_keys(); });
  }

  int update() {
    return change_each([&] {
      command_.read_into(given_.values + (done_ * value_.size()), value_);
      return write_element(command_, *map_, key_, value_, given_.elem_flags);
    });
  }

  int remove() {
    return change_each([&] { return map_->remove(key_.data()); });
  }

 private:
  template <typename Work>
  int counted(Work work) {
    if (given_.count == 0) return 0;
    command_.reply(&Batch::count, 0);
    const int status = work();
    command_.reply(&Batch::count, done_);
    return status;
  }

  template <typename Change>
  int change_each(Change change) {
    return counted([&] {
      for (; done_ < given_.count; ++done_) {
        command_.read_into(given_.keys + (done_ * key_.size()), key_);
        if (const int status = change(); status != 0) return status;
      }
      return 0;
    });
  }

  // Unless it has gone meanwhile, or is an empty slot.
  void give(ByteView key, bool deletes) {
    if (read_element(*map_, key, value_, given_.elem_flags) != 0) return;
    if (deletes && map_->remove(key.data()) != 0) return;
    command_.write(given_.keys + (done_ * key.size()), key);
    command_.write(given_.values + (done_ * value_.size()), value_);
    ++done_;
  }

  int walk_keys() {
    bool has_key = given_.in_batch != 0;
    if (has_key) command_.read_into(given_.in_batch, key_);
    int status = 0;
    for (; done_ < given_.count; has_key = true) {
      status = map_->key_after(has_key ? key_.data() : nullptr, key_.data());
      if (status != 0) break;
      give(key_, false);
    }
    if (done_ != 0) command_.write(given_.out_batch, key_);
    return status;
  }

  int walk_buckets(bool deletes) {
    std::uint32_t bucket = 0;
    if (given_.in_batch != 0) command_.read_into(given_.in_batch, mutable_bytes_of(bucket));
    int status = -ENOENT;
    for (Bytes keys; map_->list_bucket(bucket, keys); keys.clear(), ++bucket) {
      if (keys.size() / key_.size() > given_.count - done_) {
        status = done_ == 0 ? -ENOSPC : 0;
        break;
      }
      for (std::size_t at = 0; at < keys.size(); at += key_.size())
        give(slice(keys, at, key_.size()), deletes);
    }
    command_.write(given_.out_batch, bytes_of(bucket));
    return status;
  }

  const Command& command_;
  Batch given_;
  std::shared_ptr<UserMap> map_;
  Bytes key_;
  Bytes value_;
  std::uint32_t done_ = 0;
};

}  // namespace

int commands::map_lookup_batch(const Command& command, bool deletes) {
  return BatchCall(command, deletes ? Use::kBoth : Use::kRead, deletes ? kByBucket : kBatched,
                   deletes ? uapi::BPF_F_LOCK : uapi::BPF_F_LOCK | uapi::BPF_F_CPU)
      .look_up(deletes);
}

int commands::map_update_batch(const Command& command) {
  return BatchCall(command, Use::kWrite, kBatched, uapi::BPF_F_LOCK | kCpuFlags).update();
}

int commands::map_delete_batch(const Command& command) {
  return BatchCall(command, Use::kWrite, kDeletable, uapi::BPF_F_LOCK).remove();
}

}  // namespace skep::ukernel
