// A pprof file has columns of values, and a profile has events. Each column is an event, except
// that a column of samples goes with the values that they stand for, and a sum of two is left out.

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "profiler/export/message.h"
#include "profiler/export/pprof.h"
#include "profiler/export/pprof_fields.h"

namespace skep::profiler {
namespace {

constexpr std::size_t kMostColumns = 200;

// An entry that is not there throws std::out_of_range.
class PprofReader {
 public:
  explicit PprofReader(std::string_view bytes) : file_(bytes) {}

  StoredProfile read() {
    read_types();
    find_events();
    read_mappings();
    read_locations();
    for (const std::string_view part : file_.parts[pprof::Profile::kSample]) read_sample(part);
    read_times();
    profile_.is_foreign = true;
    for (const std::uint64_t index : file_.numbers(pprof::Profile::kComment)) {
      if (!view(index).starts_with(pprof::kLostComment)) continue;
      profile_.is_foreign = false;
      profile_.lost = parse_unsigned(view(index).substr(pprof::kLostComment.size())).value_or(0);
    }
    return std::move(stored_);
  }

 private:
  struct EventColumns {
    Event event;
    std::size_t values;
    std::optional<std::size_t> counts;
  };

  std::string_view view(std::uint64_t index) const { return strings_.at(index); }
  std::string text(std::uint64_t index) const { return std::string(view(index)); }

  SampleType read_type(std::string_view part) {
    Fields entry(part);
    return {text(entry.number(pprof::ValueType::kType)),
            text(entry.number(pprof::ValueType::kUnit))};
  }

  std::optional<std::size_t> column_named(std::string_view name) const {
    const StoredProfile::Column* column = stored_.find_column(name);
    if (column == nullptr) return std::nullopt;
    return column - stored_.columns.data();
  }

  void read_types() {
    std::vector<StoredProfile::Column>& columns = stored_.columns;
    for (const std::string_view part : file_.parts[pprof::Profile::kSampleType])
      columns.push_back({read_type(part)});
    if (columns.empty()) fail("this pprof file has no sample types");
    if (columns.size() > kMostColumns) fail("it has more than {} sample types", kMostColumns);
    const std::string name = text(file_.number(pprof::Profile::kDefaultSampleType));
    stored_.default_column =
        (name.empty() ? std::nullopt : column_named(name)).value_or(columns.size() - 1);
    if (read_type(file_.text(pprof::Profile::kPeriodType)).unit == kNanoseconds)
      profile_.period_ns = file_.number(pprof::Profile::kPeriod);
  }

  void find_events() {
    const std::vector<StoredProfile::Column>& columns = stored_.columns;
    std::vector<bool> is_taken(columns.size());
    const auto add = [&](Event event, std::size_t values, std::optional<std::size_t> counts) {
      const SampleType& type = columns[values].type;
      profile_.events[event] = {type.name.empty() ? "samples" : type.name, type.unit,
                                event == Event::kOnCpu ? profile_.period_ns : 0};
      events_.push_back({event, values, counts});
      is_taken[values] = is_taken[counts.value_or(values)] = true;
    };
    const std::optional<std::size_t> samples = column_named("samples");
    for (const auto& [event, type] : time_events(true, true, 0)) {
      const std::optional<std::size_t> values = column_named(type.name);
      if (samples && values && columns[*values].type.unit == type.unit)
        add(event, *values, samples);
    }
    if (const auto wall = column_named("wall"); wall && profile_.has_both()) is_taken[*wall] = true;
    const auto counts_of = [&](std::size_t i) {
      return column_named(columns[i].type.name + std::string(pprof::kCountEnding));
    };
    std::vector<std::size_t> order{stored_.default_column};
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (const auto counts = counts_of(i)) is_taken[*counts] = true;
      order.push_back(i);
    }
    auto number = static_cast<std::uint8_t>(Event::kOffCpu);
    for (const std::size_t i : order) {
      if (!is_taken[i]) add(static_cast<Event>(++number), i, counts_of(i));
    }
  }

  // Each is kept as what its locations have in common.
  void read_mappings() {
    for (const std::string_view part : file_.parts[pprof::Profile::kMapping]) {
      Fields entry(part);
      const std::string path = text(entry.number(pprof::Mapping::kFilename));
      if (mappings_.empty()) executable_ = path;
      Location& place = mappings_[entry.number(pprof::Mapping::kId)];
      if (path.starts_with(pprof::kKernelFile)) {
        place.kind = kKernel;
      } else if (path.starts_with('[') && path.ends_with(pprof::kKindEnding)) {
        place.kind = path.substr(1, path.size() - 1 - pprof::kKindEnding.size());
      } else {
        place.address =
            entry.number(pprof::Mapping::kFileOffset) - entry.number(pprof::Mapping::kMemoryStart);
        if (!path.empty())
          place.module = profile_.modules.add(
              {.path = path, .build_id = text(entry.number(pprof::Mapping::kBuildId))});
      }
    }
  }

  void read_locations() {
    std::map<std::uint64_t, Line> functions;
    for (const std::string_view part : file_.parts[pprof::Profile::kFunction]) {
      Fields entry(part);
      const std::uint64_t name = entry.number(pprof::Function::kName);
      functions[entry.number(pprof::Function::kId)] = {
          text(name != 0 ? name : entry.number(pprof::Function::kSystemName)),
          text(entry.number(pprof::Function::kFilename)), 0,
          static_cast<std::uint32_t>(entry.number(pprof::Function::kStartLine))};
    }
    for (const std::string_view part : file_.parts[pprof::Profile::kLocation]) {
      Fields entry(part);
      Location place = mappings_[entry.number(pprof::Location::kMappingId)];
      if (place.kind.empty()) place.kind = kNative;
      place.address += entry.number(pprof::Location::kAddress);
      for (const std::string_view inner : entry.parts[pprof::Location::kLine]) {
        Fields each(inner);
        place.lines.emplace_back(functions.at(each.number(pprof::Line::kFunctionId))).number =
            each.number(pprof::Line::kLine);
      }
      if (place.lines.empty())
        place.lines.push_back({fmt::format("[{:#x}]", entry.number(pprof::Location::kAddress))});
      locations_[entry.number(pprof::Location::kId)] = profile_.locations.add(place);
    }
  }

  // Of a sample that has no values and no time.
  SampleKey read_key(Fields entry) {
    Frames frames;
    for (const std::uint64_t id : entry.numbers(pprof::Sample::kLocationId))
      frames.push_back(locations_.at(id));
    Labels labels;
    for (const std::string_view inner : entry.parts[pprof::Sample::kLabel]) {
      Fields each(inner);
      const std::uint64_t index = each.number(pprof::Label::kStr);
      labels[text(each.number(pprof::Label::kKey))] =
          index != 0 ? text(index)
                     : std::to_string(static_cast<std::int64_t>(each.number(pprof::Label::kNum)));
    }
    const auto take = [&](const std::string& name) {
      auto label = labels.extract(name);
      return label ? std::move(label.mapped()) : "";
    };
    const auto take_id = [&](const std::string& name) {
      return static_cast<std::int32_t>(parse_unsigned(take(name)).value_or(0));
    };
    const Thread thread{.pid = take_id("pid"),
                        .tid = take_id("tid"),
                        .name = take("thread"),
                        .process = take("process"),
                        .executable = executable_,
                        .container = take("container")};
    return {profile_.stacks.add(frames), profile_.threads.add(thread), profile_.labels.add(labels)};
  }

  std::optional<std::uint64_t> time_in(protozero::pbf_reader label) const {
    std::string_view name;
    std::uint64_t number = 0;
    while (label.next()) {
      const bool is_number = label.wire_type() == protozero::pbf_wire_type::varint;
      if (is_number && label.tag() == pprof::Label::kKey) {
        name = view(label.get_uint64());
      } else if (is_number && label.tag() == pprof::Label::kNum) {
        number = label.get_uint64();
      } else {
        label.skip();
      }
    }
    if (name != pprof::kTimeLabel && name != "end_timestamp_ns") return std::nullopt;
    return std::min<std::uint64_t>(number, INT64_MAX);
  }

  // There may be millions, and most differ from an earlier one only in their values and time. So
  // those are taken out, and the rest is looked up as bytes.
  void read_sample(std::string_view part) {
    std::string rest;
    std::optional<std::uint64_t> time_ns;
    values_.clear();
    for (protozero::pbf_reader reader(part.data(), part.size());;) {
      const protozero::data_view before = reader.data();
      if (!reader.next()) break;
      const bool is_part = reader.wire_type() == protozero::pbf_wire_type::length_delimited;
      if (reader.tag() == pprof::Sample::kValue && is_part) {
        for (const std::uint64_t value : reader.get_packed_uint64()) values_.push_back(value);
        continue;
      }
      if (reader.tag() == pprof::Sample::kValue &&
          reader.wire_type() == protozero::pbf_wire_type::varint) {
        values_.push_back(reader.get_uint64());
        continue;
      }
      if (reader.tag() != pprof::Sample::kLabel || !is_part) {
        reader.skip();
      } else if (const std::optional<std::uint64_t> found = time_in(reader.get_message())) {
        time_ns = found;
        continue;
      }
      rest.append(before.data(), before.size() - reader.length());
    }
    const auto [known, is_new] = keys_.try_emplace(rest);
    if (is_new) known->second = read_key(Fields(rest));
    add_values(known->second, time_ns);
  }

  void add_values(SampleKey key, std::optional<std::uint64_t> time_ns) {
    if (values_.size() != stored_.columns.size())
      fail("a sample of this pprof file has {} for {}", count_of(values_.size(), "value"),
           count_of(stored_.columns.size(), "sample type"));
    if (const auto waits = column_named("off_cpu"); waits && values_[*waits] != 0)
      key.event = Event::kOffCpu;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i] > INT64_MAX) fail("it has a negative value, and may be a difference already");
      stored_.columns[i].add(key, values_[i]);
    }
    const Event time_event = profile_.has_both() ? key.event : events_.front().event;
    for (const auto& [event, values, counts] : events_) {
      const Weight weight{counts ? values_[*counts] : 0, values_[values]};
      if (event <= Event::kOffCpu && event != time_event) continue;
      if (weight.count == 0 && weight.value == 0) continue;
      key.event = event;
      profile_.samples[key] += weight;
      if (time_ns) profile_.timeline.edit().push_back({key, *time_ns, weight});
    }
  }

  // Some tools' times are by another clock than their start.
  void read_times() {
    profile_.start_ns = file_.number(pprof::Profile::kTimeNanos);
    profile_.duration_ns = file_.number(pprof::Profile::kDurationNanos);
    std::vector<Timeline::Moment>& moments = profile_.timeline.edit();
    if (moments.empty()) return;
    const auto [first, last] = std::ranges::minmax(moments, {}, &Timeline::Moment::time_ns);
    const bool is_ours = profile_.start_ns != 0 && profile_.start_ns <= first.time_ns;
    const std::uint64_t origin_ns = is_ours ? profile_.start_ns : first.time_ns;
    for (Timeline::Moment& moment : moments) moment.time_ns -= origin_ns;
    profile_.duration_ns = std::max(profile_.duration_ns, last.time_ns - origin_ns);
  }

  Fields file_;
  const std::vector<std::string_view>& strings_ = file_.parts[pprof::Profile::kStringTable];
  StoredProfile stored_;
  Profile& profile_ = stored_.profile;
  std::vector<EventColumns> events_;
  std::string executable_;
  std::map<std::uint64_t, Location> mappings_;
  std::unordered_map<std::uint64_t, std::uint32_t> locations_;
  std::unordered_map<std::string, SampleKey> keys_;
  std::vector<std::uint64_t> values_;
};

}  // namespace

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
