#include "cli/run/state_flags.h"

#include "base/error.h"
#include "cli/flags.h"

namespace skep::cli {

std::vector<EventType> StateFlags::parse_event_types() const {
  std::vector<EventType> parsed;
  for (const std::string& text : event_types) {
    auto [map, type] = with_context("--event-type", text, [&] { return split_assignment(text); });
    parsed.push_back({std::move(map), std::move(type)});
  }
  return parsed;
}

testing::EventTypes make_event_types(Workspace& workspace, const std::vector<EventType>& choices) {
  testing::EventTypes types(workspace);
  for (const EventType& choice : choices)
    with_context("--event-type", choice.map + "=" + choice.type, [&] { types.choose(choice); });
  return types;
}

void add_state_flags(CLI::App& app, StateFlags& flags) {
  app.add_option("--maps", flags.maps, "Fill maps from JSON, or go on from a run's --json")
      ->type_name("FILE");
  add_repeatable(app, "--event-type", flags.event_types, "MAP=TYPE",
                 "Decode a buffer's records as this struct");
  app.add_flag("--json", flags.json, "Print JSON");
}

}  // namespace skep::cli
