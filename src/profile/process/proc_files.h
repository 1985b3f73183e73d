#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/binary.h"

// What /proc says of a process. One that has gone says nothing, which is no error.
namespace skep::profile {

struct MappedFile {
  AddressRange range;
  std::uint64_t offset = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;  // 0 for anonymous memory.
  std::string path;         // Or a name in brackets, or empty.

  // Rather than memory that is anonymous, or shared through a nameless file.
  bool has_file() const {
    return inode != 0 && !path.starts_with("/memfd:") && !path.starts_with("/dev/zero");
  }
  bool is_code = true;
};

std::string read_proc(int task, std::string_view name);

// From the start of a file that stays open.
std::string read_again(int fd);

// The numbers among a folder's names.
std::vector<int> list_ids(const std::string& folder);

std::vector<MappedFile> parse_maps(std::string_view text);

struct TaskStatus {
  std::string name;
  char state = 'X';
  int parent = 0;

  // Its page faults and the size of its memory, one of which changes before it runs new code.
  std::string memory_mark;
};

TaskStatus parse_status(std::string_view stat);

// The 64 hex digits by which container runtimes name a cgroup; empty outside any container.
std::string find_container(std::string_view cgroups);

bool is_in_first_pid_namespace();

}  // namespace skep::profile
