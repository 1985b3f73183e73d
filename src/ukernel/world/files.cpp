#include "ukernel/world/files.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {

Files::Files(World& world) : world_(world) {
  constexpr std::uint64_t kFirstDisk = (8 << 20) | 1;
  constexpr std::uint64_t kExt4 = 0xef53;
  const KernelObject superblock = world.objects.make("super_block");
  const KernelObject mount = world.objects.make("mount");
  superblock_ = superblock.address();
  mount_ = mount["mnt"].address();
  const std::uint64_t root = add("/", {}).address();
  superblock["s_dev"].set(kFirstDisk);
  superblock["s_magic"].set(kExt4);
  superblock["s_root"].set(root);
  mount["mnt_parent"].set(mount.address());
  mount["mnt_mountpoint"].set(root);
  mount["mnt.mnt_root"].set(root);
  mount["mnt.mnt_sb"].set(superblock_);
}

KernelObject Files::add(const std::string& path, const KernelObject& parent) {
  constexpr std::uint64_t kRootInode = 2;
  const KernelObject made = world_.objects.make("dentry");
  made["d_parent"].set((parent ? parent : made).address());
  spell(made["d_name"], parent ? file_name(path) : "/");
  made["d_sb"].set(superblock_);
  made["d_inode.i_sb"].set(superblock_);
  made["d_inode.i_ino"].set(kRootInode + dentries_.size());
  made["d_inode.i_nlink"].set(1);
  made["d_inode.i_mode"].set(parent ? S_IFREG | 0644 : S_IFDIR | 0755);
  // A dentry that is in no hash chain counts as deleted.
  made["d_hash.pprev"].set(made["d_hash"].address());
  parent["d_inode.i_mode"].set(S_IFDIR | 0755);
  dentries_[path] = made.address();
  return made;
}

KernelObject Files::dentry(std::string_view path) {
  constexpr std::size_t kLongestPath = 4095;
  if (path.size() > kLongestPath) fail("a path has at most {} bytes", kLongestPath);
  KernelObject found = world_.objects.view(dentries_.at("/"), "dentry");
  std::string prefix;
  for (const std::string_view name : split(path, '/')) {
    if (name.empty()) continue;
    (prefix += '/') += name;
    const auto known = dentries_.find(prefix);
    found = known == dentries_.end() ? add(prefix, found)
                                     : world_.objects.view(known->second, "dentry");
  }
  return found;
}

bool Files::spell(const KernelObject& object, std::string_view name) {
  const std::string_view kind = object.type() ? object.type()->resolved().name() : "";
  if (kind == "qstr") {
    object["name"].set_text(name);
    object["len"].set(name.size());
  } else if (kind == "path") {
    object["mnt"].set(mount_);
    object["dentry"].set(dentry(name).address());
  } else if (kind == "file") {
    spell(object["f_path"], name);
    object["f_inode"].set(dentry(name)["d_inode"].get());
  } else {
    return false;
  }
  return true;
}

std::string Files::path_of(const KernelObject& path) const {
  constexpr int kDeepest = 2048;
  std::string text;
  KernelObject at = path.find("dentry").target();
  for (int depth = 0; at && at.find("d_parent").get() != at.address() && depth < kDeepest;
       ++depth) {
    text.insert(0, "/" + at.find("d_name.name").text());
    at = at.find("d_parent").target();
  }
  return text.empty() ? "/" : text;
}

}  // namespace skep::ukernel
