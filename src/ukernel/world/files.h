#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ukernel/world/kernel_objects.h"

namespace skep::ukernel {

// One file system, whose files exist as soon as they are named.
class Files {
 public:
  explicit Files(World& world);

  // With an inode, and all its parents.
  KernelObject dentry(std::string_view path);

  // Fills in a struct file, path or qstr from a name. False for any other struct.
  bool spell(const KernelObject& object, std::string_view name);

  std::string path_of(const KernelObject& path) const;

  struct Attributes {
    Bytes hash;  // What IMA has measured.
    std::map<std::string, std::string> xattrs;
  };
  std::map<std::uint64_t, Attributes> attributes;  // By inode number.

 private:
  KernelObject add(const std::string& path, const KernelObject& parent);

  World& world_;
  std::uint64_t mount_ = 0;  // The address of its struct vfsmount.
  std::uint64_t superblock_ = 0;
  std::map<std::string, std::uint64_t, std::less<>> dentries_;
};

}  // namespace skep::ukernel
