#include "ukernel/syscalls/tables.h"

#include <cerrno>
#include <utility>

namespace skep::ukernel {

void BtfRecord::operator()(const btf::Btf* /*types*/) {
  tables->types.remove(id);
  types.reset();
  if (!is_kernels()) tables->shared.budget.refund(budgeted_bytes());
}

std::uint32_t id_of(const std::shared_ptr<const btf::Btf>& types) {
  const auto* record = std::get_deleter<BtfRecord>(types);
  return record == nullptr ? 0 : record->id;
}

int DescriptorTable::add(const OpenFile& file) {
  constexpr std::size_t kMostOpen = 1 << 16;
  const std::scoped_lock lock(mutex_);
  if (files_.size() == kMostOpen) return -EMFILE;
  const std::uint32_t fd =
      closed_.empty() ? kFirst + files_.size() : closed_.extract(closed_.begin()).value();
  files_.emplace(fd, file);
  return static_cast<int>(fd);
}

std::optional<OpenFile> DescriptorTable::find(std::uint32_t fd) const {
  const std::scoped_lock lock(mutex_);
  const auto found = files_.find(fd);
  return found == files_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<OpenFile> DescriptorTable::remove(std::uint32_t fd) {
  const std::scoped_lock lock(mutex_);
  const auto node = files_.extract(fd);
  if (node.empty()) return std::nullopt;
  closed_.insert(fd);
  return std::move(node.mapped());
}

std::map<std::uint32_t, OpenFile> DescriptorTable::remove_all() {
  const std::scoped_lock lock(mutex_);
  closed_.clear();
  return std::exchange(files_, {});
}

}  // namespace skep::ukernel
