#pragma once

#include "cli/object_flags.h"
#include "testing/event_types.h"

namespace skep::cli {

using testing::EventType;

// What `run` and `attach` have in common: the maps' first contents, and how results are shown.
struct StateFlags {
  std::string maps;
  std::vector<std::string> event_types;
  bool json = false;

  std::vector<EventType> parse_event_types() const;
};

void add_state_flags(CLI::App& app, StateFlags& flags);

testing::EventTypes make_event_types(Workspace& workspace, const std::vector<EventType>& choices);

}  // namespace skep::cli
