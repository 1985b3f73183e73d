#include "gate/verify_project.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "link/loadability.h"

namespace skep::gate {
namespace {

Object open_gated(const GatedObject& gated) {
  const auto open = [&] { return open_described(gated.options.workspace); };
  return gated.place.empty() ? open() : with_context(gated.place, open);
}

}  // namespace

void narrow_to_program(Project& project, const std::string& program) {
  std::erase_if(project.objects, [&](const GatedObject& gated) {
    return std::ranges::count(open_gated(gated).program_names(), program) == 0;
  });
  if (project.objects.empty()) fail("no object of the project has a program named \"{}\"", program);
  for (GatedObject& gated : project.objects) gated.options.program = program;
}

std::vector<VerifyReport> verify_project(Project& project, KernelSearch search,
                                         Predictor& predictor) {
  std::map<std::pair<std::string, std::optional<Architecture>>, std::vector<AskedKernel>> lists;
  for (GatedObject& gated : project.objects) {
    std::vector<AskedKernel>& kernels = lists[{gated.kernels.names, gated.architecture}];
    search.architecture = gated.architecture;
    search.base_folder = gated.kernels.folder;
    if (kernels.empty())
      kernels = with_context(gated.kernels.place,
                             [&] { return obtain_kernels(gated.kernels.names, search); });
    gated.options.kernels = kernels;
  }

  std::vector<Object> objects(project.objects.size());
  for_each_index(objects.size(), predictor.threads(),
                 [&](std::size_t index) { objects[index] = open_gated(project.objects[index]); });
  std::vector<VerifyJob> jobs;
  jobs.reserve(objects.size());
  for (std::size_t index = 0; index < objects.size(); ++index) {
    const GatedObject& gated = project.objects[index];
    notify_of_pointers_in_data(objects[index], gated.options.workspace.engine_options.notify);
    jobs.push_back({objects[index], gated.options, gated.place});
  }

  std::vector<VerifyReport> reports;
  for (Verification& verification : predictor.predict(jobs)) {
    const GatedObject& gated = project.objects[reports.size()];
    verification.object = gated.name;
    reports.push_back({std::move(verification), gated.demands});
  }
  return reports;
}

}  // namespace skep::gate
