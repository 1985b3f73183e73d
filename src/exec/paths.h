#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "exec/descriptors.h"
#include "exec/filter.h"
#include "exec/kernel_files.h"

namespace skep::exec {

// The calls that name a file, and pins. Any thread may call.
class Paths : Pinned {
 public:
  Paths(KernelFiles& files, Descriptors& descriptors, ukernel::Tables& tables)
      : files_(files), descriptors_(descriptors), tables_(tables) {}

  static std::vector<Catch> list_catches();
  Reply answer(Call& call);

  int pin(const Call& call, int folder, const std::string& path, const ukernel::OpenFile& file);
  int find_pin(const Call& call, int folder, const std::string& path, ukernel::OpenFile& file);

  // Lets go of each pin whose file has been removed. Returns whether there was any.
  bool sweep();

 private:
  struct Pin {
    UniqueFd file;
    ukernel::OpenFile object;
  };

  std::string make_absolute(const Call& call, int folder, const std::string& path) const;
  Reply describe_descriptor(Call& call, const std::string& path, std::size_t next_argument);
  Reply describe_file_system(Call& call);

  KernelFiles& files_;
  Descriptors& descriptors_;
  ukernel::Tables& tables_;
  std::mutex mutex_;
  std::map<std::uint64_t, Pin> pins_;  // By inode.
};

}  // namespace skep::exec
