#include "cli/profile/export.h"

#include <cstdlib>

#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/profile/coverage.h"
#include "profiler/export/agent.h"
#include "profiler/session.h"

namespace skep::cli {
namespace {

std::string read_variable(const std::string& name) {
  const char* value = secure_getenv(name.c_str());
  return value == nullptr ? "" : value;
}

}  // namespace

int export_to_collector(const ProfileCommand& command, const profiler::SessionOptions& options) {
  profiler::CollectorOptions given = command.collector;
  if (given.url == "env") given.url.clear();
  profiler::Collector collector(profiler::settle_otlp(std::move(given), read_variable));
  for (const std::string& warning : collector.settings().warnings) write_notice(warning);
  profiler::SessionOptions timeless = options;
  timeless.most_moments = 0;
  profiler::Session session(std::move(timeless));
  std::optional<profiler::Symbolizer> symbolizer;
  profiler::Agent agent(
      std::move(collector), command.queue_length,
      [&](profiler::Profile& each) { finish(each, *symbolizer, options); }, write_notice);
  symbolizer.emplace(profiler::SymbolizerOptions{
      .keeps_files = true, .is_in_a_hurry = [&] { return agent.is_in_a_hurry(); }});
  session.announce();
  CoverageWatch coverage;
  std::uint64_t lost = 0;
  for (bool goes_on = true; goes_on;) {
    goes_on = session.run(command.interval_seconds);
    profiler::Profile taken = session.take();
    coverage.check(session);
    lost += taken.lost;
    agent.submit(std::move(taken));
  }
  const profiler::AgentTally tally = agent.close();
  write_notice(fmt::format("{} sent, {} dropped, {} lost, on the {} engine",
                           count_of(tally.sent, "sample"), tally.dropped, lost,
                           name_of(session.engine())));
  const int status = session.close();
  if (status == 0 && tally.sent == 0 && tally.dropped != 0) fail("nothing reached the collector");
  return status;
}

}  // namespace skep::cli
