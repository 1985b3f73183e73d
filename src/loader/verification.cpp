#include "loader/verification.h"

#include <algorithm>
#include <array>
#include <deque>

#include "base/error.h"
#include "base/host.h"
#include "base/parallel.h"
#include "link/entry_points.h"
#include "link/link_objects.h"
#include "loader/inner_maps.h"
#include "loader/object_on_kernel.h"
#include "verifier/memory/special_fields.h"

namespace skep {
namespace {

using verifier::Answer;

// The verifier looks through a section's variables, for locks and the like, once for each program.
// One look here spares those where there are none.
void forget_plain_types(std::vector<MapPlan>& plans) {
  for (MapPlan& plan : plans) {
    const std::optional<btf::Type> value = plan.spec.value();
    if (value && value->is(btf::Kind::kSection) && verifier::SpecialFields(*value).all().empty())
      plan.spec.value_type.reset();
  }
}

void at_place(const VerifyJob& job, const std::function<void()>& step) {
  job.place.empty() ? step() : with_context(job.place, step);
}

}  // namespace

ProgramKind parse_program_kind(std::string_view name) {
  if (const std::optional<ProgramKind> kind = classify_section(name)) return *kind;
  if (const std::optional<ProgramType> type = find_program_type(name)) return {.type = *type};
  fail("not a program type or a section's name, such as xdp, tc, socket or kprobe");
}

std::string_view name_of(std::optional<sys::KernelVerdict::Answer> answer) {
  if (!answer) return "unavailable";
  if (answer == sys::KernelVerdict::Answer::kUnloadable) return "unloadable";
  return answer == sys::KernelVerdict::Answer::kAccept ? "accept" : "reject";
}

std::string_view name_of(Finding::Kind kind) {
  constexpr std::array kNames{"map", "btf", "shared_map", "one_of"};
  return kNames.at(static_cast<std::size_t>(kind));
}

const Target& Predictor::find_target(const AskedKernel& kernel, const WorkspaceOptions& options) {
  const auto spell = [](const KernelFile& file) { return file.is_absent ? "none" : file.path; };
  std::unique_ptr<Target>& target =
      targets_[{kernel.name, std::string(name_of(kernel.profile.architecture())),
                spell(options.btf), spell(options.kconfig)}];
  if (target == nullptr) target = make_target(kernel, options.btf, options.kconfig);
  return *target;
}

std::vector<Verification> Predictor::predict(std::span<const VerifyJob> jobs) {
  std::deque<ChosenPrograms> choices;
  std::deque<ObjectOnKernel> loads;  // By job, and then by kernel.
  std::size_t threads = threads_;
  std::vector<const VerifyJob*> jobs_of_loads;
  for (const VerifyJob& job : jobs) {
    at_place(job, [&] {
      const ChosenPrograms& chosen = choices.emplace_back(choose_programs(job.object, job.options));
      for (const AskedKernel& kernel : job.options.kernels)
        loads.emplace_back(job.object, job.options, chosen, kernel,
                           find_target(kernel, job.options.workspace));
    });
    jobs_of_loads.resize(loads.size(), &job);
    if (job.options.verifier.log) threads = 1;
  }
  for_each_index(loads.size(), threads, [&](std::size_t index) {
    at_place(*jobs_of_loads[index], [&] { loads[index].create_maps(); });
  });

  struct Task {
    ObjectOnKernel* load;
    std::size_t row;
  };
  std::vector<Task> tasks;
  for (ObjectOnKernel& load : loads) {
    for (std::size_t row = 0; row < load.programs().size(); ++row) tasks.push_back({&load, row});
  }
  // The longest first, so that the threads end together. A log keeps the object's order.
  if (threads > 1) {
    std::ranges::stable_sort(tasks, std::greater(), [](const Task& task) {
      return task.load->programs()[task.row].slots;
    });
  }
  for_each_index(tasks.size(), threads,
                 [&](std::size_t index) { tasks[index].load->verify(tasks[index].row); });

  std::vector<Verification> results;
  auto load = loads.begin();
  for (const auto& [object, options, place] : jobs) {
    Verification& result = results.emplace_back(Verification{object.path});
    const std::size_t columns = options.kernels.size();
    for (std::size_t column = 0; column < columns; ++column, ++load) {
      std::ranges::move(load->judge_whole(), std::back_inserter(result.findings));
      result.predictions.resize(load->programs().size() * columns);
      for (std::size_t row = 0; row < load->programs().size(); ++row)
        result.predictions[(row * columns) + column] = load->take_prediction(row);
    }
  }
  return results;
}

Verification predict(const Object& object, const VerifyOptions& options) {
  const VerifyJob job{object, options};
  return std::move(Predictor().predict({&job, 1}).front());
}

void Predictor::compare_with(Verification& verification, VerifyOptions options,
                             const std::string& old_object) {
  options.workspace.objects = {old_object};
  options.workspace.libraries.clear();
  options.program.clear();
  options.optional_programs.clear();
  options.alternatives.clear();
  options.verifier = {.cpus = options.verifier.cpus};
  // The change may be what brought a setting in.
  Object old = open_objects(options.workspace.objects);
  std::erase_if(options.workspace.settings, [&](const Setting& setting) {
    return std::ranges::count(old.variables, setting.name, &Variable::name) == 0;
  });
  std::erase_if(options.workspace.map_sizes, [&](const MapSize& size) {
    return std::ranges::count(old.maps, size.name, &MapDefinition::name) == 0;
  });
  std::erase_if(options.workspace.inner_maps,
                [&](const InnerMaps& inner) { return !has_outer_map(old, inner); });
  std::erase_if(options.attach_targets, [&](const auto& attached) {
    return std::ranges::count(old.program_names(), attached.first) == 0;
  });
  describe_inner_maps({&old, 1}, options.workspace.inner_maps);

  std::map<std::pair<std::string, std::string>, std::uint32_t> processed;
  const VerifyJob job{old, options};
  const std::vector<Verification> results = predict({&job, 1});
  for (const Prediction& before : results.front().predictions)
    processed[{before.name, before.kernel.name}] = before.verdict.statistics.processed;
  for (Prediction& now : verification.predictions) {
    const auto found = processed.find({now.name, now.kernel.name});
    if (found != processed.end()) now.processed_before = found->second;
  }
}

std::optional<Message> insist_on(const verifier::Verdict& verdict, std::string_view place,
                                 const KernelDescription& kernel) {
  if (verdict.answer == Answer::kReject) {
    refuse(fmt::format("{}: ", place) + verdict.message +
           fmt::format("\n  Linux {} would reject it", kernel.name()) +
           Message(Remedy::kSkipVerification));
  }
  if (verdict.answer == Answer::kAccept) return std::nullopt;
  return fmt::format("{} is not verified, and runs checked: ", place) + verdict.cause;
}

verifier::Verdict verify_for_user_engine(const Object& object, const Program& program,
                                         std::span<const MapPlan> plans, Target& target,
                                         const KernelDescription& kernel) {
  const verifier::Options options{.kernel = kernel, .cpus = possible_cpus()};
  if (program.ksyms.empty()) return verifier::verify_program(program, plans, target, options);
  // The verifier needs the ids that the kernel has for them.
  std::optional<Program> relinked;
  try {
    relinked = link_program(object, find_program(object, program.name), target,
                            {.default_kind = program.kind});
  } catch (const Error& error) {
    return {.answer = Answer::kUnknown, .cause = error.message().first_line()};
  }
  return verifier::verify_program(*relinked, plans, target, options);
}

std::vector<Message> verify_loaded(Workspace& workspace) {
  std::vector<Message> notices;
  const LoadedObject& object = workspace.main();
  std::vector<MapPlan> lean_plans;
  if (object.programs().size() > 1)
    with_context(object.object().path, [&] { forget_plain_types(lean_plans = object.plans()); });
  const std::vector<MapPlan>& plans = lean_plans.empty() ? object.plans() : lean_plans;
  for (const auto& [function, loaded] : object.programs()) {
    const std::string place =
        fmt::format("{}: program {}", object.object().path, loaded->program().name);
    const verifier::Verdict verdict = with_context(place, [&, program = loaded] {
      return verify_for_user_engine(object.object(), program->program(), plans, workspace.target(),
                                    workspace.rules());
    });
    if (auto notice = insist_on(verdict, place, workspace.rules()))
      notices.push_back(std::move(*notice));
  }
  return notices;
}

}  // namespace skep
