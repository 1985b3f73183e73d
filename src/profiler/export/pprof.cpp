#include "profiler/export/pprof.h"

#include <algorithm>

#include "profiler/binary.h"
#include "profiler/compression.h"
#include "profiler/export/measure.h"
#include "profiler/export/message.h"
#include "profiler/export/pprof_fields.h"

namespace skep::profiler {
namespace {

class PprofWriter {
 public:
  explicit PprofWriter(const Profile& profile) : profile_(profile) {}

  std::string write() {
    add_columns();
    for_each_sample(profile_, [&](SampleKey key, Weight weight, std::optional<std::uint64_t> ns) {
      add_sample(key, weight, ns);
    });
    out_.number(pprof::Profile::kTimeNanos, profile_.start_ns)
        .number(pprof::Profile::kDurationNanos, profile_.duration_ns);
    add_period();
    if (!profile_.is_foreign)
      out_.number(pprof::Profile::kComment,
                  strings_(fmt::format("{}{}", pprof::kLostComment, profile_.lost)));
    strings_.write(out_, pprof::Profile::kStringTable);
    return gzip(out_.bytes());
  }

 private:
  struct Column {
    std::set<Event> events;
    std::uint64_t Weight::* field;
  };

  void add_column(std::string_view name, std::string_view unit, Column column) {
    out_.part(pprof::Profile::kSampleType, type(name, unit));
    columns_.push_back(std::move(column));
  }

  // Go's optimiser takes the first column of samples to be of time.
  void add_columns() {
    const std::set<Event> time{Event::kOnCpu, Event::kOffCpu};
    const EventTypes& events = profile_.events;
    if (events.empty() || time.contains(events.begin()->first))
      add_column("samples", kCount, {time, &Weight::count});
    std::set<Event> counted;
    for (const auto& [key, weight] : profile_.samples) {
      if (weight.count != 0) counted.insert(key.event);
    }
    for (const auto& [event, each] : events) {
      if (!time.contains(event) && counted.contains(event))
        add_column(each.name + std::string(pprof::kCountEnding), kCount, {{event}, &Weight::count});
      add_column(each.name, each.unit, {{event}, &Weight::value});
      if (event == Event::kOffCpu && profile_.has_both())
        add_column("wall", kNanoseconds, {time, &Weight::value});
    }
    out_.number(pprof::Profile::kDefaultSampleType, strings_(measures_of(profile_).front().name));
  }

  void add_period() {
    EventType first{"cpu", std::string(kNanoseconds), profile_.period_ns};
    if (!profile_.events.empty() && profile_.events.begin()->first > Event::kOffCpu &&
        (!profile_.is_foreign || profile_.period_ns == 0))
      first = profile_.events.begin()->second;
    out_.part(pprof::Profile::kPeriodType, type(first.name, first.unit))
        .number(pprof::Profile::kPeriod, first.period);
  }

  ProtoMessage type(std::string_view name, std::string_view unit) {
    return ProtoMessage()
        .number(pprof::ValueType::kType, strings_(name))
        .number(pprof::ValueType::kUnit, strings_(unit));
  }

  // Writes an entry the first time that it is used. Ids start at 1.
  std::uint64_t identify(unsigned field, ProtoMessage entry) {
    static_assert(pprof::Location::kId == pprof::Mapping::kId &&
                  pprof::Location::kId == pprof::Function::kId);
    std::map<std::string, std::uint64_t>& known = ids_[field];
    const auto [found, is_new] = known.try_emplace(entry.bytes(), known.size() + 1);
    if (is_new) out_.part(field, entry.number(pprof::Location::kId, found->second));
    return found->second;
  }

  std::uint64_t add_mapping(std::string_view path, std::string_view build_id) {
    ProtoMessage entry;
    entry.number(pprof::Mapping::kMemoryLimit, UINT64_MAX)
        .number(pprof::Mapping::kFilename, strings_(path))
        .number(pprof::Mapping::kBuildId, strings_(build_id));
    for (const unsigned flag : {pprof::Mapping::kHasFunctions, pprof::Mapping::kHasFilenames,
                                pprof::Mapping::kHasLineNumbers, pprof::Mapping::kHasInlineFrames})
      entry.number(flag, 1);
    return identify(pprof::Profile::kMapping, entry);
  }

  std::uint64_t add_location(const Location& place) {
    ProtoMessage entry;
    if (place.module) {
      const Module& module = profile_.modules[*place.module];
      entry.number(pprof::Location::kMappingId,
                   add_mapping(module.path,
                               module.binary ? module.binary->file.build_id() : module.build_id));
    } else if (place.kind == kKernel) {
      entry.number(pprof::Location::kMappingId, add_mapping(pprof::kKernelFile, ""));
    } else if (place.kind != kNative) {
      entry.number(pprof::Location::kMappingId,
                   add_mapping(fmt::format("[{}{}", place.kind, pprof::kKindEnding), ""));
    }
    entry.number(pprof::Location::kAddress, place.address);
    for (const Line& each : place.lines) {
      const std::uint64_t id = identify(pprof::Profile::kFunction,
                                        ProtoMessage()
                                            .number(pprof::Function::kName, strings_(each.function))
                                            .number(pprof::Function::kFilename, strings_(each.file))
                                            .number(pprof::Function::kStartLine, each.start_line));
      entry.part(pprof::Location::kLine, ProtoMessage()
                                             .number(pprof::Line::kFunctionId, id)
                                             .number(pprof::Line::kLine, each.number));
    }
    return identify(pprof::Profile::kLocation, entry);
  }

  // All of a sample but its values and time.
  ProtoMessage describe(SampleKey key) {
    const Thread& thread = profile_.threads[key.thread];
    // Readers take the first mapping for the program's.
    if (ids_[pprof::Profile::kMapping].empty()) add_mapping(thread.executable, "");
    std::vector<std::uint64_t> frames;
    for (const std::uint32_t frame : profile_.stacks[key.stack]) {
      std::uint64_t& id = locations_[frame];
      if (id == 0) id = add_location(profile_.locations[frame]);
      frames.push_back(id);
    }
    ProtoMessage entry;
    entry.numbers(pprof::Sample::kLocationId, frames);
    Labels labels = profile_.labels[key.labels];
    labels.insert(
        {{"process", thread.process}, {"thread", thread.name}, {"container", thread.container}});
    for (const auto& [name, text] : labels) {
      if (!text.empty())
        entry.part(pprof::Sample::kLabel, ProtoMessage()
                                              .number(pprof::Label::kKey, strings_(name))
                                              .number(pprof::Label::kStr, strings_(text)));
    }
    if (thread.pid != 0 || thread.tid != 0) {
      add_number(entry, strings_("pid"), thread.pid);
      add_number(entry, strings_("tid"), thread.tid);
    }
    return entry;
  }

  static void add_number(ProtoMessage& sample, std::uint64_t name, std::uint64_t number) {
    sample.part(pprof::Sample::kLabel,
                ProtoMessage().number(pprof::Label::kKey, name).number(pprof::Label::kNum, number));
  }

  void add_sample(SampleKey key, Weight weight, std::optional<std::uint64_t> time_ns) {
    if (described_key_ != key) described_ = describe(key);
    described_key_ = key;
    std::vector<std::uint64_t> values;
    values.reserve(columns_.size());
    for (const auto& [events, field] : columns_)
      values.push_back(events.contains(key.event) ? weight.*field : 0);
    ProtoMessage entry = described_;
    entry.numbers(pprof::Sample::kValue, values);
    if (time_ns) add_number(entry, time_label_, profile_.start_ns + *time_ns);
    out_.part(pprof::Profile::kSample, entry);
  }

  const Profile& profile_;
  ProtoMessage out_;
  Dictionary strings_;
  std::uint64_t time_label_ = strings_(pprof::kTimeLabel);
  std::vector<Column> columns_;
  std::optional<SampleKey> described_key_;
  ProtoMessage described_;
  std::map<unsigned, std::map<std::string, std::uint64_t>> ids_;
  std::unordered_map<std::uint32_t, std::uint64_t> locations_;
};

}  // namespace

std::string write_pprof(const Profile& profile) { return PprofWriter(profile).write(); }

}  // namespace skep::profiler
