#include "profiler/export/otlp.h"

#include <elf.h>
#include <unistd.h>

#include <array>
#include <random>

#include "base/bytes.h"
#include "base/text.h"
#include "profiler/binary.h"
#include "profiler/cursor.h"
#include "profiler/events/events.h"
#include "profiler/export/build_ids.h"
#include "profiler/export/message.h"
#include "profiler/export/otlp_fields.h"
#include "profiler/sample/pods.h"

namespace skep::profiler {
namespace {

ProtoMessage value(std::string_view text) {
  return ProtoMessage().text(otlp::AnyValue::kStringValue, printable(text));
}
ProtoMessage value(std::int32_t number) {
  return ProtoMessage().number(otlp::AnyValue::kIntValue, number);
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string random_id() {
  std::random_device chance;
  return std::string(as_text(bytes_of(std::array{chance(), chance(), chance(), chance()})));
}

// The semantic conventions name the runtime, where we name the language.
std::string_view frame_type(std::string_view kind) {
  if (kind == "python") return "cpython";
  return kind == "java" ? "jvm" : kind;
}

// The user knows the host's and the service's names better, but cannot speak for each process.
ProtoMessage describe_process(const Thread& thread, const Labels& labels,
                              const ResourceAttributes& common) {
  std::map<std::string, ProtoMessage> attributes{{"host.name", value(host_name())},
                                                 {"service.name", value(thread.process)}};
  for (const auto& [name, text] : common) attributes[printable(name)] = value(text);
  attributes["process.pid"] = value(thread.pid);
  if (!thread.executable.empty()) {
    attributes["process.executable.name"] = value(file_name(thread.executable));
    attributes["process.executable.path"] = value(thread.executable);
  }
  if (!thread.container.empty()) attributes["container.id"] = value(thread.container);
  for (const auto& [name, text] : labels) {
    if (name.starts_with(kPodLabel)) attributes[printable(name)] = value(text);
  }
  ProtoMessage resource;
  for (const auto& [name, given] : attributes)
    resource.part(
        otlp::Resource::kAttributes,
        ProtoMessage().text(otlp::KeyValue::kKey, name).part(otlp::KeyValue::kValue, given));
  return resource;
}

std::string make_link(std::string_view trace_id, std::string_view span_id) {
  return ProtoMessage()
      .text(otlp::Link::kTraceId, trace_id)
      .text(otlp::Link::kSpanId, span_id)
      .bytes();
}

class OtlpWriter {
 public:
  OtlpWriter(const Profile& profile, const ResourceAttributes& common)
      : profile_(profile), common_(common) {
    // The first link stands for none, and its ids should still have their lengths.
    links_.add(make_link(std::string(16, '\0'), std::string(8, '\0')));
  }

  std::string write() {
    std::map<std::uint32_t, std::map<Event, ProtoMessage>> by_process;
    for (const auto& [key, weight] : profile_.samples)
      by_process[find_resource(key)][key.event].part(otlp::Profile::kSamples,
                                                     make_sample(key, weight));
    ProtoMessage request;
    for (auto& [resource, events] : by_process) {
      ProtoMessage scope =
          ProtoMessage().part(otlp::ScopeProfiles::kScope,
                              ProtoMessage()
                                  .text(otlp::InstrumentationScope::kName, "skep")
                                  .text(otlp::InstrumentationScope::kVersion, SKEP_VERSION));
      for (auto& [event, samples] : events)
        scope.part(otlp::ScopeProfiles::kProfiles, describe(samples, event));
      request.part(otlp::ExportProfilesServiceRequest::kResourceProfiles,
                   ProtoMessage()
                       .text(otlp::ResourceProfiles::kResource, resources_[resource])
                       .part(otlp::ResourceProfiles::kScopeProfiles, scope));
    }
    ProtoMessage all;
    mappings_.write(all, otlp::ProfilesDictionary::kMappingTable);
    locations_.write(all, otlp::ProfilesDictionary::kLocationTable);
    functions_.write(all, otlp::ProfilesDictionary::kFunctionTable);
    for (const std::string& link : links_.all())
      all.text(otlp::ProfilesDictionary::kLinkTable, link);
    strings_.write(all, otlp::ProfilesDictionary::kStringTable);
    attributes_.write(all, otlp::ProfilesDictionary::kAttributeTable);
    stacks_.write(all, otlp::ProfilesDictionary::kStackTable);
    return request.part(otlp::ExportProfilesServiceRequest::kDictionary, all).bytes();
  }

 private:
  std::uint32_t find_resource(SampleKey key) {
    const auto [known, is_new] = resource_of_.try_emplace({key.thread, key.labels});
    if (is_new)
      known->second = resources_.add(
          describe_process(profile_.threads[key.thread], profile_.labels[key.labels], common_)
              .bytes());
    return known->second;
  }

  // 0 unless they name a span. A Go program may have labels of those names with other values.
  std::uint32_t add_link(const Labels& labels) {
    const auto id = [&](std::string_view name, std::size_t bytes) {
      const auto found = labels.find(std::string(name));
      const bool is_id = found != labels.end() && found->second.size() == 2 * bytes &&
                         found->second.find_first_not_of("0123456789abcdef") == std::string::npos;
      return is_id ? std::string(as_text(from_hex(found->second))) : "";
    };
    const std::string trace = id(kTraceIdLabel, 16);
    const std::string span = id(kSpanIdLabel, 8);
    return trace.empty() || span.empty() ? 0 : links_.add(make_link(trace, span));
  }

  ProtoMessage type(std::string_view name, std::string_view unit) {
    return ProtoMessage()
        .number(otlp::ValueType::kTypeStrindex, strings_(name))
        .number(otlp::ValueType::kUnitStrindex, strings_(unit));
  }

  ProtoMessage& describe(ProtoMessage& entry, Event event) {
    if (event == Event::kOnCpu) {
      entry.part(otlp::Profile::kSampleType, type("samples", "count"))
          .part(otlp::Profile::kPeriodType, type("cpu", "nanoseconds"));
      entry.number(otlp::Profile::kPeriod, profile_.period_ns);
    } else {
      const EventType& known = profile_.events.at(event);
      entry.part(otlp::Profile::kSampleType, type(known.name, known.unit));
    }
    return entry.fixed(otlp::Profile::kTimeUnixNano, profile_.start_ns)
        .number(otlp::Profile::kDurationNano, profile_.duration_ns)
        .text(otlp::Profile::kProfileId, random_id());
  }

  std::uint64_t attribute(std::string_view name, const ProtoMessage& given) {
    return attributes_(ProtoMessage()
                           .number(otlp::KeyValueAndUnit::kKeyStrindex, strings_(name))
                           .part(otlp::KeyValueAndUnit::kValue, given));
  }

  std::vector<std::uint64_t> add_build_ids(const Binary& binary) {
    const elf::NativeFile& file = binary.file;
    std::vector<std::uint64_t> ids;
    const auto add = [&](std::string_view kind, const std::string& id) {
      if (!id.empty())
        ids.push_back(attribute(fmt::format("process.executable.build_id.{}", kind), value(id)));
    };
    add("gnu", file.build_id());
    if (binary.is_overwritten()) return ids;
    ignoring_damage([&] {
      add("go", find_go_build_id(file));
      // A copy from a process's memory has no sections, nor its file's tail and length.
      if (ids.empty() || !file.sections().empty()) add("htlhash", hash_head_tail_length(file));
    });
    return ids;
  }

  // Every mapping must have a build id, so code without a file that we can read gets no mapping.
  std::uint64_t add_mapping(const Module& module) {
    const std::vector<std::uint64_t> ids =
        module.binary ? add_build_ids(*module.binary) : std::vector<std::uint64_t>();
    if (ids.empty()) return 0;
    // Addresses are the file's own, as if it were loaded where it was linked.
    const elf::Segment* first = nullptr;
    std::uint64_t limit = 0;
    for (const elf::Segment& segment : module.binary->file.segments()) {
      if (segment.type != PT_LOAD || (segment.flags & PF_X) == 0) continue;
      if (first == nullptr) first = &segment;
      limit = segment.address + segment.memory_bytes;
    }
    ProtoMessage mapping;
    if (first != nullptr)
      mapping.number(otlp::Mapping::kMemoryStart, first->address)
          .number(otlp::Mapping::kMemoryLimit, limit)
          .number(otlp::Mapping::kFileOffset, first->offset);
    return mappings_(mapping.number(otlp::Mapping::kFilenameStrindex, strings_(module.path))
                         .numbers(otlp::Mapping::kAttributeIndices, ids));
  }

  std::uint64_t add_location(const Location& place) {
    ProtoMessage entry;
    if (place.module) {
      const auto [mapping, is_new] = mapping_of_module_.try_emplace(*place.module);
      if (is_new) mapping->second = add_mapping(profile_.modules[*place.module]);
      entry.number(otlp::Location::kMappingIndex, mapping->second);
    }
    entry.number(otlp::Location::kAddress, place.address);
    for (const Line& line : place.lines) {
      const std::uint64_t function =
          functions_(ProtoMessage()
                         .number(otlp::Function::kNameStrindex, strings_(line.function))
                         .number(otlp::Function::kFilenameStrindex, strings_(line.file))
                         .number(otlp::Function::kStartLine, line.start_line));
      entry.part(otlp::Location::kLines, ProtoMessage()
                                             .number(otlp::Line::kFunctionIndex, function)
                                             .number(otlp::Line::kLine, line.number));
    }
    // A kernel frame without an address only stands for time whose stacks could not be seen.
    if (place.kind != kNote && (place.kind != kKernel || place.address != 0))
      entry.numbers(otlp::Location::kAttributeIndices,
                    {attribute("profile.frame.type", value(frame_type(place.kind)))});
    return locations_(entry);
  }

  ProtoMessage make_sample(SampleKey key, Weight weight) {
    std::vector<std::uint64_t> frames;
    for (const std::uint32_t frame : profile_.stacks[key.stack]) {
      std::uint64_t& index = known_[frame];
      if (index == 0) index = add_location(profile_.locations[frame]);
      frames.push_back(index);
    }
    const Thread& thread = profile_.threads[key.thread];
    std::vector<std::uint64_t> attributes{attribute("thread.id", value(thread.tid)),
                                          attribute("thread.name", value(thread.name))};
    const std::uint32_t link = add_link(profile_.labels[key.labels]);
    for (const auto& [name, text] : profile_.labels[key.labels]) {
      const bool is_linked = link != 0 && (name == kTraceIdLabel || name == kSpanIdLabel);
      if (name != "thread.id" && name != "thread.name" && !name.starts_with(kPodLabel) &&
          !is_linked)
        attributes.push_back(attribute(name, value(text)));
    }
    return ProtoMessage()
        .number(otlp::Sample::kStackIndex,
                stacks_(ProtoMessage().numbers(otlp::Stack::kLocationIndices, frames)))
        .numbers(otlp::Sample::kAttributeIndices, attributes)
        .number(otlp::Sample::kLinkIndex, link)
        .numbers(otlp::Sample::kValues, {key.event == Event::kOnCpu ? weight.count : weight.value});
  }

  const Profile& profile_;
  const ResourceAttributes& common_;
  Numbered<std::string> resources_;
  Numbered<std::string> links_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t>
      resource_of_;  // By thread and labels.
  std::map<std::uint32_t, std::uint64_t> mapping_of_module_;
  Dictionary mappings_;
  Dictionary locations_;
  Dictionary functions_;
  Dictionary strings_;
  Dictionary attributes_;
  Dictionary stacks_;
  std::unordered_map<std::uint32_t, std::uint64_t> known_;
};

}  // namespace

std::string write_otlp(const Profile& profile, const ResourceAttributes& common) {
  return OtlpWriter(profile, common).write();
}

}  // namespace skep::profiler
