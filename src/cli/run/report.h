#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/run/feed.h"
#include "cli/run/state_flags.h"

namespace skep::cli {

// Writes to standard output what programs reported, returned and left in their maps.
class RunReport : public Observer {
 public:
  virtual void add_totals(const Program& program, const RunTotals& totals) = 0;
  virtual void finish() = 0;
};

std::unique_ptr<RunReport> make_text_report(Workspace& workspace,
                                            const std::vector<EventType>& event_types);

// One object at the end. If it `streams`, each event is instead a line of its own, as it comes.
std::unique_ptr<RunReport> make_json_report(Workspace& workspace,
                                            const std::vector<EventType>& event_types,
                                            bool streams);

}  // namespace skep::cli
