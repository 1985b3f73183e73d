#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "loader/observer.h"
#include "sys/print_reader.h"

namespace skep::cli {

struct ProgramChoice {
  std::string name;    // Of a program, or of a struct_ops variable.
  std::string target;  // If empty, what its section names.
};

// A workspace's programs, attached to the running kernel, and what they report.
class Watch : Pinned {
 public:
  // Loads the programs in `choices`. If there are none, it takes all but the
  // optional ones and those that are only tail-called. From here on, SIGINT, SIGTERM and SIGHUP
  // end stream() and not the process, so that everything is detached.
  Watch(Workspace& workspace, const std::vector<ProgramChoice>& choices);

  void pin_programs(const std::string& folder) const;
  void pin_links(const std::string& folder) const;

  // Returns how many programs were attached. One that has no hook is refused only if none has, and
  // `keeps_hookless` is false.
  std::size_t attach(AttachPoint point, bool keeps_hookless = false);

  bool has_only_iterators() const;

  // Calls `flush` after each batch of events. At the end it detaches the programs, and runs each
  // iterator once, whose lines go to `sink`.
  using LineSink = std::function<void(const std::string& program, std::string_view line)>;
  void stream(Observer& observer, std::optional<double> seconds, const std::function<void()>& flush,
              const LineSink& sink);

 private:
  struct Chosen : ProgramChoice {
    std::vector<LoadedProgram*> programs;
    std::unique_ptr<Link> link;

    bool is(Hook hook) const {
      return !programs.empty() && programs.front()->program().kind.hook == hook;
    }
  };

  void choose(const ProgramChoice& choice);
  void listen_to_printk();
  void iterate(const LineSink& sink) const;

  Workspace& workspace_;
  UniqueFd signals_;
  std::optional<sys::PrintReader> printed_;
  std::vector<Chosen> chosen_;
  bool runs_scheduler_ = false;
};

}  // namespace skep::cli
