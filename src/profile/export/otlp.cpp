#include "profile/export/otlp.h"

#include <unistd.h>

#include <array>
#include <random>

#include "base/bytes.h"
#include "base/text.h"
#include "profile/binary.h"
#include "profile/export/message.h"

namespace skep::profile {
namespace {

// The numbers of the fields in opentelemetry.proto.profiles.v1development. Where a message has just
// a first and a second, such as a key and a value, they are written as 1 and 2.
namespace table {
enum : std::uint8_t {
  kMappings = 1,
  kLocations,
  kFunctions,
  kLinks,
  kStrings,
  kAttributes,
  kStacks
};
}
namespace of_profile {
enum : std::uint8_t { kSampleType = 1, kSample, kTime, kDuration, kPeriodType, kPeriod, kId };
}
namespace of_sample {
enum : std::uint8_t { kStack = 1, kAttributes, kValues = 4 };
}
namespace of_mapping {
enum : std::uint8_t { kFile = 4, kAttributes };
}
namespace of_location {
enum : std::uint8_t { kMapping = 1, kAddress, kLine, kAttributes };
}
namespace of_function {
enum : std::uint8_t { kName = 1, kFile = 3 };
}

Message value(std::string_view text) { return Message().text(1, printable(text)); }
Message value(std::int32_t number) { return Message().number(3, number); }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string random_id() {
  std::random_device chance;
  return std::string(as_text(bytes_of(std::array{chance(), chance(), chance(), chance()})));
}

Message describe_process(const Thread& thread) {
  Message resource;
  const auto add = [&](std::string_view name, const Message& given) {
    resource.part(1, Message().text(1, name).part(2, given));
  };
  add("host.name", value(host_name()));
  add("service.name", value(thread.process));
  add("process.pid", value(thread.pid));
  if (!thread.executable.empty()) {
    add("process.executable.name", value(file_name(thread.executable)));
    add("process.executable.path", value(thread.executable));
  }
  if (!thread.container.empty()) add("container.id", value(thread.container));
  return resource;
}

class OtlpWriter {
 public:
  explicit OtlpWriter(const Profile& profile) : profile_(profile) {}

  std::string write() {
    std::map<std::string, std::map<Event, Message>> by_process;
    for (const auto& [key, weight] : profile_.samples)
      by_process[describe_process(profile_.threads[key.thread]).bytes()][key.event].part(
          of_profile::kSample, make_sample(key, weight));
    Message request;
    for (auto& [resource, events] : by_process) {
      Message scope = Message().part(1, Message().text(1, "skep").text(2, SKEP_VERSION));
      for (auto& [event, samples] : events) scope.part(2, describe(samples, event));
      request.part(1, Message().text(1, resource).part(2, scope));
    }
    Message all;
    mappings_.write(all, table::kMappings);
    locations_.write(all, table::kLocations);
    functions_.write(all, table::kFunctions);
    Dictionary().write(all, table::kLinks);
    strings_.write(all, table::kStrings);
    attributes_.write(all, table::kAttributes);
    stacks_.write(all, table::kStacks);
    return request.part(2, all).bytes();
  }

 private:
  Message type(std::string_view name, std::string_view unit) {
    return Message().number(1, strings_(name)).number(2, strings_(unit));
  }

  Message& describe(Message& entry, Event event) {
    if (event == Event::kOnCpu) {
      entry.part(of_profile::kSampleType, type("samples", "count"))
          .part(of_profile::kPeriodType, type("cpu", "nanoseconds"));
      entry.number(of_profile::kPeriod, profile_.period_ns);
    } else {
      entry.part(of_profile::kSampleType, type("off_cpu", "nanoseconds"));
    }
    return entry.fixed(of_profile::kTime, profile_.start_ns)
        .number(of_profile::kDuration, profile_.duration_ns)
        .text(of_profile::kId, random_id());
  }

  std::uint64_t attribute(std::string_view name, const Message& given) {
    return attributes_(Message().number(1, strings_(name)).part(2, given));
  }

  std::uint64_t add_location(const Location& place) {
    Message entry;
    if (place.module) {
      const Module& module = profile_.modules[*place.module];
      Message mapping = Message().number(of_mapping::kFile, strings_(module.path));
      if (module.binary && !module.binary->file.build_id().empty())
        mapping.numbers(
            of_mapping::kAttributes,
            {attribute("process.executable.build_id.gnu", value(module.binary->file.build_id()))});
      entry.number(of_location::kMapping, mappings_(mapping));
    }
    entry.number(of_location::kAddress, place.address);
    for (const Line& line : place.lines) {
      const std::uint64_t function =
          functions_(Message()
                         .number(of_function::kName, strings_(line.function))
                         .number(of_function::kFile, strings_(line.file)));
      entry.part(of_location::kLine, Message().number(1, function).number(2, line.number));
    }
    if (place.kind != kNote)
      entry.numbers(of_location::kAttributes, {attribute("profile.frame.type", value(place.kind))});
    return locations_(entry);
  }

  Message make_sample(SampleKey key, Weight weight) {
    std::vector<std::uint64_t> frames;
    for (const std::uint32_t frame : profile_.stacks[key.stack]) {
      std::uint64_t& index = known_[frame];
      if (index == 0) index = add_location(profile_.locations[frame]);
      frames.push_back(index);
    }
    const Thread& thread = profile_.threads[key.thread];
    std::vector<std::uint64_t> attributes{attribute("thread.id", value(thread.tid)),
                                          attribute("thread.name", value(thread.name))};
    for (const auto& [name, text] : profile_.labels[key.labels])
      attributes.push_back(attribute(name, value(text)));
    return Message()
        .number(of_sample::kStack, stacks_(Message().numbers(1, frames)))
        .numbers(of_sample::kAttributes, attributes)
        .numbers(of_sample::kValues, {key.event == Event::kOnCpu ? weight.count : weight.ns});
  }

  const Profile& profile_;
  Dictionary mappings_;
  Dictionary locations_;
  Dictionary functions_;
  Dictionary strings_;
  Dictionary attributes_;
  Dictionary stacks_;
  std::unordered_map<std::uint32_t, std::uint64_t> known_;
};

}  // namespace

std::string write_otlp(const Profile& profile) { return OtlpWriter(profile).write(); }

}  // namespace skep::profile
