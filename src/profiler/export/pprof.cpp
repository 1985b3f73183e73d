#include "profiler/export/pprof.h"

#include <algorithm>

#include "base/error.h"
#include "profiler/binary.h"
#include "profiler/compression.h"
#include "profiler/export/message.h"
#include "profiler/export/pprof_fields.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kKernelFile = "[kernel.kallsyms]";

class PprofWriter {
 public:
  explicit PprofWriter(const Profile& profile) : profile_(profile) {}

  std::string write() {
    const ProtoMessage time = type(profile_.has_off_cpu() ? "off_cpu" : "cpu", "nanoseconds");
    out_.part(pprof::Profile::kSampleType, type("samples", "count"));
    if (profile_.has_both()) out_.part(pprof::Profile::kSampleType, type("cpu", "nanoseconds"));
    out_.part(pprof::Profile::kSampleType, time);
    if (profile_.has_both()) out_.part(pprof::Profile::kSampleType, type("wall", "nanoseconds"));
    for (const auto& [key, weight] : profile_.samples) add_sample(key, weight);
    out_.number(pprof::Profile::kTimeNanos, profile_.start_ns)
        .number(pprof::Profile::kDurationNanos, profile_.duration_ns);
    out_.part(pprof::Profile::kPeriodType, type("cpu", "nanoseconds"))
        .number(pprof::Profile::kPeriod, profile_.period_ns);
    strings_.write(out_, pprof::Profile::kStringTable);
    return gzip(out_.bytes());
  }

 private:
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
    if (place.kind == kKernel)
      entry.number(pprof::Location::kMappingId, add_mapping(kKernelFile, ""));
    if (place.module) {
      const Module& module = profile_.modules[*place.module];
      entry.number(pprof::Location::kMappingId,
                   add_mapping(module.path, module.binary ? module.binary->file.build_id() : ""));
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

  void add_sample(SampleKey key, Weight weight) {
    const Thread& thread = profile_.threads[key.thread];
    // Readers take the first mapping for the program's.
    if (ids_[pprof::Profile::kMapping].empty()) add_mapping(thread.executable, "");
    std::vector<std::uint64_t> frames;
    for (const std::uint32_t frame : profile_.stacks[key.stack]) {
      std::uint64_t& id = locations_[frame];
      if (id == 0) id = add_location(profile_.locations[frame]);
      frames.push_back(id);
    }
    std::vector<std::uint64_t> values{weight.count, weight.value};
    if (profile_.has_both()) {
      const bool is_on = key.event == Event::kOnCpu;
      values.insert(values.begin() + 1, {is_on ? weight.value : 0, is_on ? 0 : weight.value});
    }
    ProtoMessage entry;
    entry.numbers(pprof::Sample::kLocationId, frames).numbers(pprof::Sample::kValue, values);
    Labels labels = profile_.labels[key.labels];
    labels.insert(
        {{"process", thread.process}, {"thread", thread.name}, {"container", thread.container}});
    for (const auto& [name, text] : labels) {
      if (!text.empty())
        entry.part(pprof::Sample::kLabel, ProtoMessage()
                                              .number(pprof::Label::kKey, strings_(name))
                                              .number(pprof::Label::kStr, strings_(text)));
    }
    for (const auto& [name, id] : {std::pair("pid", thread.pid), std::pair("tid", thread.tid)})
      entry.part(
          pprof::Sample::kLabel,
          ProtoMessage().number(pprof::Label::kKey, strings_(name)).number(pprof::Label::kNum, id));
    out_.part(pprof::Profile::kSample, entry);
  }

  const Profile& profile_;
  ProtoMessage out_;
  Dictionary strings_;
  std::map<unsigned, std::map<std::string, std::uint64_t>> ids_;
  std::unordered_map<std::uint32_t, std::uint64_t> locations_;
};

// An entry that is not there throws std::out_of_range.
class PprofReader {
 public:
  explicit PprofReader(std::string_view bytes) : file_(bytes) {}

  StoredProfile read() {
    read_types();
    read_locations();
    for (const std::string_view part : file_.parts[pprof::Profile::kSample])
      read_sample(Fields(part));
    stored_.profile.duration_ns = file_.number(pprof::Profile::kDurationNanos);
    if (read_type(file_.text(pprof::Profile::kPeriodType)).unit == "nanoseconds")
      stored_.profile.period_ns = file_.number(pprof::Profile::kPeriod);
    return std::move(stored_);
  }

 private:
  std::string text(std::uint64_t index) {
    return std::string(file_.parts[pprof::Profile::kStringTable].at(index));
  }

  SampleType read_type(std::string_view part) {
    Fields entry(part);
    return {text(entry.number(pprof::ValueType::kType)),
            text(entry.number(pprof::ValueType::kUnit))};
  }

  void read_types() {
    std::vector<StoredProfile::Column>& columns = stored_.columns;
    for (const std::string_view part : file_.parts[pprof::Profile::kSampleType])
      columns.push_back({read_type(part)});
    if (columns.empty()) fail("this pprof file has no sample types");
    const std::string name = text(file_.number(pprof::Profile::kDefaultSampleType));
    const StoredProfile::Column* named = name.empty() ? nullptr : stored_.find_column(name);
    stored_.default_column = named == nullptr ? columns.size() - 1 : named - columns.data();
  }

  void read_locations() {
    std::map<std::uint64_t, bool> is_kernels;
    for (const std::string_view part : file_.parts[pprof::Profile::kMapping]) {
      Fields entry(part);
      is_kernels[entry.number(pprof::Mapping::kId)] =
          text(entry.number(pprof::Mapping::kFilename)) == kKernelFile;
    }
    std::map<std::uint64_t, Line> functions;
    for (const std::string_view part : file_.parts[pprof::Profile::kFunction]) {
      Fields entry(part);
      functions[entry.number(pprof::Function::kId)] = {
          text(entry.number(pprof::Function::kName)),
          text(entry.number(pprof::Function::kFilename))};
    }
    for (const std::string_view part : file_.parts[pprof::Profile::kLocation]) {
      Fields entry(part);
      Location place{.kind = std::string(is_kernels[entry.number(pprof::Location::kMappingId)]
                                             ? kKernel
                                             : kNative)};
      for (const std::string_view inner : entry.parts[pprof::Location::kLine]) {
        Fields each(inner);
        place.lines.emplace_back(functions.at(each.number(pprof::Line::kFunctionId))).number =
            each.number(pprof::Line::kLine);
      }
      if (place.lines.empty())
        place.lines.push_back({fmt::format("[{:#x}]", entry.number(pprof::Location::kAddress))});
      locations_[entry.number(pprof::Location::kId)] = stored_.profile.locations.add(place);
    }
  }

  void read_sample(Fields entry) {
    Frames frames;
    for (const std::uint64_t id : entry.numbers(pprof::Sample::kLocationId))
      frames.push_back(locations_.at(id));
    Thread thread;
    for (const std::string_view inner : entry.parts[pprof::Sample::kLabel]) {
      Fields each(inner);
      if (text(each.number(pprof::Label::kKey)) == "process")
        thread.process = text(each.number(pprof::Label::kStr));
    }
    Profile& profile = stored_.profile;
    SampleKey key{profile.stacks.add(frames), profile.threads.add(thread), profile.labels.add({})};
    const std::vector<std::uint64_t> values = entry.numbers(pprof::Sample::kValue);
    if (values.size() != stored_.columns.size())
      fail("a sample of this pprof file has {} for {}", count_of(values.size(), "value"),
           count_of(stored_.columns.size(), "sample type"));
    const StoredProfile::Column* waits = stored_.find_column("off_cpu");
    if (waits != nullptr && values[waits - stored_.columns.data()] != 0) key.event = Event::kOffCpu;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] > INT64_MAX) fail("it has a negative value, and may be a difference already");
      stored_.columns[i].add(key, values[i]);
    }
  }

  Fields file_;
  StoredProfile stored_;
  std::map<std::uint64_t, std::uint32_t> locations_;
};

}  // namespace

std::string write_pprof(const Profile& profile) { return PprofWriter(profile).write(); }

StoredProfile read_pprof(std::string_view bytes) {
  try {
    return PprofReader(bytes).read();
  } catch (const protozero::exception&) {
    fail("it is neither folded stacks nor a whole pprof file");
  } catch (const std::out_of_range&) {
    fail("this pprof file refers to an entry that it lacks");
  }
}

}  // namespace skep::profiler
