#include "engine/map_values.h"

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "btf/encode.h"

namespace skep {

void encode_map_value(const MapSpec& spec, const Json& value, MutableByteView bytes) {
  if (!info(spec.type).per_cpu) return btf::encode_value(value, spec.value(), bytes);
  const std::size_t stride = bytes.size() / possible_cpus();
  const bool is_array = spec.value() && spec.value()->resolved().is(btf::Kind::kArray) &&
                        !btf::is_text(spec.value()->resolved());
  const bool is_list =
      value.kind == Json::Kind::kArray &&
      (!is_array || (!value.items.empty() && value.items.front().kind == Json::Kind::kArray));
  if (is_list && value.items.size() > possible_cpus())
    fail("there are {} values, but only {}", value.items.size(), count_of(possible_cpus(), "CPU"));
  for (std::size_t cpu = 0; cpu < (is_list ? value.items.size() : possible_cpus()); ++cpu) {
    btf::encode_value(is_list ? value.items[cpu] : value, spec.value(),
                      bytes.subspan(cpu * stride, spec.value_bytes));
  }
}

std::string describe_map_value(const MapSpec& spec, ByteView bytes,
                               const btf::DecodeOptions& options) {
  if (!info(spec.type).per_cpu) return btf::to_json(spec.value(), bytes, options);
  JsonWriter out;
  out.begin_array();
  for (std::size_t at = 0; at < bytes.size(); at += bytes.size() / possible_cpus())
    out.literal(btf::to_json(spec.value(), bytes.subspan(at, spec.value_bytes), options));
  return out.end_array().take();
}

}  // namespace skep
