// Times loading into the running kernel, by skep's C API and by libbpf: skep-bench-load OBJ...
//
// Each does what its skeleton does: it opens an object from memory, creates every map and program,
// and maps the globals. Nothing is attached. The two take turns, each in a new process, which loads
// the object twice: the first load pays for whatever a library does only once.

#include <bpf/libbpf.h>
#include <skep/skep.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/output.h"
#include "base/text.h"
#include "object/read_object.h"

namespace skep {
namespace {

struct Subject {
  Bytes image;
  std::vector<std::string> programs;
  std::vector<std::string> maps;
  std::vector<DataSection> globals;
};

// The process ends soon, so these close nothing.
bool load_with_skep(const Subject& subject) {
  const skep_engine_options options{.size = sizeof options, .kind = SKEP_KERNEL};
  skep_engine* engine = nullptr;
  skep_object* object = nullptr;
  skep_instance* instance = nullptr;
  skep_map* map = nullptr;
  skep_program* program = nullptr;
  return skep_engine_open(&options, &engine) == SKEP_OK &&
         skep_object_open_memory(subject.image.data(), subject.image.size(), "object", &object) ==
             SKEP_OK &&
         skep_load(engine, object, &instance) == SKEP_OK &&
         std::ranges::all_of(subject.globals,
                             [&](const DataSection& section) {
                               void* data = nullptr;
                               const skep_status status = skep_instance_data(
                                   instance, section.name.c_str(), section.size_bytes, &data);
                               return status == SKEP_OK || status == SKEP_NOT_FOUND;
                             }) &&
         std::ranges::all_of(subject.maps,
                             [&](const std::string& name) {
                               return skep_instance_map(instance, name.c_str(), &map) == SKEP_OK;
                             }) &&
         std::ranges::all_of(subject.programs, [&](const std::string& name) {
           return skep_instance_program(instance, name.c_str(), &program) == SKEP_OK;
         });
}

bool load_with_libbpf(const Subject& subject) {
  libbpf_set_print(nullptr);
  bpf_object* object = bpf_object__open_mem(subject.image.data(), subject.image.size(), nullptr);
  return object != nullptr && bpf_object__load(object) == 0;
}

using Times = std::array<double, 2>;  // In milliseconds.

// Absent if the object does not load.
std::optional<Times> time_in_child(bool (*load)(const Subject&), const Subject& subject) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail_with_errno("cannot make a pipe");
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  Times times{};
  const pid_t child = fork();
  if (child == 0) {
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      if (!load(subject)) _exit(1);
      time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                 .count();
    }
    _exit(write(writer.get(), times.data(), sizeof times) < 0 ? 1 : 0);
  }
  writer = UniqueFd();
  const bool has_answered = read(reader.get(), times.data(), sizeof times) == sizeof times;
  waitpid(child, nullptr, 0);
  return has_answered ? std::optional(times) : std::nullopt;
}

std::string measure(const std::string& path) {
  using namespace std::chrono_literals;
  constexpr int kLeastTurns = 6;
  const auto end = std::chrono::steady_clock::now() + 1s;
  constexpr std::array kLoaders{load_with_skep, load_with_libbpf};
  Subject subject{read_file(path, limits::kObjectFileBytes)};
  const Object object = parse_object(subject.image, path);
  subject.programs = object.program_names();
  for (const MapDefinition& map : object.maps) subject.maps.push_back(map.name);
  for (const DataSection& section : object.sections) {
    if (section.holds_globals() && section.type) subject.globals.push_back(section);
  }

  std::array<Times, 2> least{{{1e9, 1e9}, {1e9, 1e9}}};
  for (int turn = 0; turn < kLeastTurns || turn % 2 != 0 || std::chrono::steady_clock::now() < end;
       ++turn) {
    const std::optional<Times> times = time_in_child(kLoaders.at(turn % 2), subject);
    if (!times) return fmt::format("{} does not load it |", turn % 2 == 0 ? "skep" : "libbpf");
    Times& best = least.at(turn % 2);
    best = {std::min(best[0], times->front()), std::min(best[1], times->back())};
  }
  const auto& [ours, theirs] = least;
  return fmt::format("{:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.2f} |", ours[0], theirs[0],
                     ours[0] / theirs[0], ours[1], theirs[1], ours[1] / theirs[1]);
}

}  // namespace
}  // namespace skep

int main(int argc, char** argv) {
  using namespace skep;
  try {
    write_output(
        "| object | skep, ms | libbpf, ms | ratio | skep again, ms | libbpf again, ms | ratio |\n"
        "|---|--:|--:|--:|--:|--:|--:|\n");
    for (const char* path : std::span(argv, argc).subspan(1)) {
      write_output(fmt::format("| {} | {}\n", file_name(path), measure(path)));
      flush_output();
    }
    return 0;
  } catch (const std::exception& error) {
    write_notice(error.what());
    return 1;
  }
}
