// The rules are those of the OpenTelemetry specification: an option comes before the variable for
// profiles, and that before the one for all signals; an empty variable is an unset one; and a value
// that makes no sense is warned about and ignored, since other programs read the same variables.

#include "profiler/export/otlp_settings.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/late_library.h"
#include "base/text.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kForAll = "OTEL_EXPORTER_OTLP_";
constexpr std::string_view kForProfiles = "OTEL_EXPORTER_OTLP_PROFILES_";
constexpr std::string_view kHttpPath = "/v1development/profiles";
constexpr std::string_view kGrpcPath =
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";

struct Variable {
  std::string name;
  std::string value;
};

// Split where the specification's rules for paths need it.
struct Url {
  std::string origin;
  std::string path;  // Without a last slash.
  std::string query;

  explicit Url(const std::string& text) {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(
        SKEP_LATE(CURL, curl_url)(), SKEP_LATE(CURL, curl_url_cleanup));
    if ((!text.starts_with("http://") && !text.starts_with("https://")) ||
        SKEP_LATE(CURL, curl_url_set)(parsed.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK)
      fail("{}: not a URL such as http://localhost:4318 or https://collector:4317", text);
    const std::size_t query_at = std::min(text.find_first_of("?#"), text.size());
    const std::size_t path_at = std::min(text.find('/', text.find("//") + 2), query_at);
    origin = text.substr(0, path_at);
    path = text.substr(path_at, query_at - path_at);
    query = text.substr(query_at);
    if (path.ends_with('/')) path.pop_back();
  }
};

class Settler {
 public:
  Settler(CollectorOptions options, const Environment& environment)
      : environment_(environment), settings_{std::move(options)} {}

  OtlpSettings settle() {
    CollectorOptions& collector = settings_.collector;
    settle_protocol();
    settle_url();
    for (const auto& [field, name] : {std::pair(&collector.authorities, "CERTIFICATE"),
                                      std::pair(&collector.certificate, "CLIENT_CERTIFICATE"),
                                      std::pair(&collector.key, "CLIENT_KEY")}) {
      if (field->empty() && collector.url.starts_with("https")) *field = find(name).value;
    }
    settle_headers();
    settings_.uses_gzip = choose("COMPRESSION", {"gzip", "none"}) != "none";
    settle_timeout();
    settle_resource();
    return std::move(settings_);
  }

 private:
  Variable get(std::string name) const {
    std::string value(trim(environment_(name)));
    return {std::move(name), std::move(value)};
  }

  Variable find(std::string_view option) const {
    const Variable own = get(fmt::format("{}{}", kForProfiles, option));
    return own.value.empty() ? get(fmt::format("{}{}", kForAll, option)) : own;
  }

  void ignore(const Variable& variable, std::string_view reason) {
    settings_.warnings.push_back(fmt::format("{} is ignored: {}", variable.name, reason));
  }

  // Empty unless it is one of the choices.
  std::string choose(std::string_view option, const std::vector<std::string>& choices) {
    Variable variable = find(option);
    for (char& letter : variable.value)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (variable.value.empty() || std::ranges::count(choices, variable.value) != 0)
      return variable.value;
    ignore(variable, fmt::format("{} is not {}", variable.value, join(choices, " or ")));
    return "";
  }

  void settle_protocol() {
    std::string& protocol = settings_.collector.protocol;
    if (protocol.empty()) protocol = choose("PROTOCOL", {"grpc", "http/protobuf"});
    if (protocol == "http/protobuf") protocol = "http";
  }

  void settle_url() {
    CollectorOptions& collector = settings_.collector;
    Variable given = collector.url.empty() ? find("ENDPOINT") : Variable{"", collector.url};
    if (given.value.empty())
      given.value =
          collector.protocol == "grpc" ? "http://localhost:4317" : "http://localhost:4318";
    const bool is_grpcs_form = !given.name.empty() && collector.protocol == "grpc" &&
                               given.value.find("://") == std::string::npos;
    if (is_grpcs_form)
      given.value.insert(0,
                         choose("INSECURE", {"true", "false"}) == "true" ? "http://" : "https://");
    const auto parse = [&] { return Url(given.value); };
    const Url url = given.name.empty() ? parse() : with_context(given.name, parse);
    if (collector.protocol.empty())
      collector.protocol = url.origin.ends_with(":4317") && url.path.empty() ? "grpc" : "http";
    const bool is_whole =
        given.name.empty() ? !url.path.empty() : given.name.starts_with(kForProfiles);
    if (collector.protocol == "grpc") {
      collector.url = fmt::format("{}{}{}", url.origin, url.path, kGrpcPath);
    } else {
      collector.url = is_whole
                          ? given.value
                          : fmt::format("{}{}{}{}", url.origin, url.path, kHttpPath, url.query);
    }
  }

  void settle_headers() {
    const Variable variable = find("HEADERS");
    std::vector<std::string> inherited;
    for (const std::string_view each : split(variable.value, ',')) {
      if (!trim(each).empty()) inherited.push_back(percent_decode(each));
    }
    std::vector<std::string>& headers = settings_.collector.headers;
    headers.insert(headers.begin(), inherited.begin(), inherited.end());
  }

  void settle_timeout() {
    const Variable variable = find("TIMEOUT");
    if (variable.value.empty()) return;
    const std::optional<std::uint64_t> milliseconds = parse_unsigned(variable.value);
    if (!milliseconds) return ignore(variable, "it is not a number of milliseconds");
    const bool is_endless = *milliseconds == 0 || *milliseconds > INT32_MAX;
    settings_.timeout_seconds =
        is_endless ? std::nullopt : std::optional(static_cast<double>(*milliseconds) / 1000);
  }

  void settle_resource() {
    const Variable variable = get("OTEL_RESOURCE_ATTRIBUTES");
    for (const std::string_view each : split(variable.value, ',')) {
      if (trim(each).empty()) continue;
      const std::size_t equals = each.find('=');
      const std::string_view name = trim(each.substr(0, equals));
      if (equals == std::string_view::npos || name.empty()) {
        ignore(variable, fmt::format("\"{}\" is not NAME=VALUE", each));
        settings_.resource.clear();
        break;
      }
      settings_.resource[percent_decode(name)] = percent_decode(trim(each.substr(equals + 1)));
    }
    const Variable service = get("OTEL_SERVICE_NAME");
    if (!service.value.empty()) settings_.resource["service.name"] = service.value;
  }

  const Environment& environment_;
  OtlpSettings settings_;
};

}  // namespace

OtlpSettings settle_otlp(CollectorOptions options, const Environment& environment) {
  return Settler(std::move(options), environment).settle();
}

std::string percent_decode(std::string_view text) {
  int length = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      SKEP_LATE(CURL, curl_easy_unescape)(nullptr, std::string(text).c_str(), 0, &length),
      SKEP_LATE(CURL, curl_free));
  return {plain.get(), static_cast<std::size_t>(length)};
}

}  // namespace skep::profiler
