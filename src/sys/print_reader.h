#pragma once

#include <string>

#include "base/pinned.h"
#include "base/unique_fd.h"
#include "engine/engine.h"

namespace skep::sys {

// Reads what bpf_printk writes, through a tracing instance of its own, so that it takes nothing
// from other readers. Making one refuses, with the reason, where that is not possible.
class PrintReader : Pinned {
 public:
  enum class Scope : std::uint8_t { kThisThread, kEverything };

  // A killed process cannot remove its ftrace instance.
  static void remove_abandoned();

  explicit PrintReader(Scope scope);

  int descriptor() const { return pipe_.get(); }
  void drain(const PrintSink& sink);

 private:
  struct Instance : Pinned {
    Instance();
    ~Instance();
    void set(std::string_view file, std::string_view value) const;

    std::string path;
  };

  Instance instance_;
  UniqueFd pipe_;
  std::string unfinished_;
};

bool prints(const Program& program);

}  // namespace skep::sys
