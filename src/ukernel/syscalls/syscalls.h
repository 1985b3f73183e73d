#pragma once

#include <cstdint>
#include <memory>

#include "engine/bpf_kernel.h"

namespace skep::ukernel {

class OwnProcess;
class Process;
struct OpenFile;
struct Shared;
struct Tables;

// The memory of whoever makes a call: this process's, another's, or a running program's.
class CallerMemory {
 public:
  // False if any of those bytes is out of reach.
  virtual bool read(std::uint64_t address, MutableByteView bytes) = 0;
  virtual bool write(std::uint64_t address, ByteView bytes) = 0;

 protected:
  ~CallerMemory() = default;
};

// bpf(2) on our kernel, for a caller with every capability. Its descriptors are not the process's.
class Syscalls final : public BpfKernel {
 public:
  explicit Syscalls(Shared& shared);
  ~Syscalls() override;

  Tables& tables() { return *tables_; }

  // Without a `process`, it is the one whose call this thread is answering, or else our own.
  int answer(std::uint32_t command, std::uint64_t attributes, std::uint32_t bytes,
             CallerMemory& caller, Process* process = nullptr) noexcept;

  // For this process, whose pointers are believed unless they are null.
  int bpf(uapi::bpf_cmd command, MutableByteView attributes) override;
  int close(int fd) override;
  int dup(int fd) override;
  int unlink(const std::string& pin) override;

  // These are the map's own pages, and not a second mapping of them, so nothing stops a write.
  // Only an arena's can be put at an address.
  int mmap(int fd, const PageRequest& request, MappedPages& pages) override;

  // Drops every descriptor, pin and attachment.
  void close_all();

 private:
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<OwnProcess> own_;
};

// Whether a map's descriptor lets it be mapped so. 0, or a negative error number.
int check_mapping(const OpenFile& file, bool writable);

}  // namespace skep::ukernel
