#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "capture/capture.h"
#include "exec/hooks.h"

namespace skep::exec {

// What is to happen to the command's hooks: a file of statements, and then a capture's packets.
class Events {
 public:
  // Either path may be empty. It fails for a mistake that it can see without the programs.
  Events(const std::string& statements, const std::string& capture);

  bool is_empty() const { return statements_.empty() && !capture_; }

  // `pace` is called before each event, and waits until its records are sure of room.
  void play(Hooks& hooks, ukernel::World& world, const std::function<void()>& pace);

 private:
  std::string path_;
  std::vector<testing::Statement> statements_;
  std::optional<CaptureReader> capture_;
};

}  // namespace skep::exec
