#include "profiler/export/collector.h"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/late_library.h"
#include "profiler/compression.h"
#include "profiler/export/message.h"
#include "profiler/export/otlp_fields.h"

namespace skep::profiler {
namespace {

using Fate = Delivery::Fate;
using Transfer = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

// Both as OTLP recommends.
constexpr std::size_t kLongestReply = 4 << 20;
constexpr std::size_t kLongestRequest = 64 << 20;
constexpr std::size_t kGrpcPrefixBytes = 5;

std::string make_header_line(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string_view name = trim(assignment.substr(0, equals));
  const auto is_of_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  if (equals == std::string_view::npos || name.empty() || !std::ranges::all_of(name, is_of_name))
    fail(
        "a header is given as NAME=VALUE, with a name of letters, digits, dashes, dots and "
        "underscores");
  const std::string_view text = assignment.substr(equals + 1);
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; }))
    fail("header {} has a line break or another control character", name);
  return trim(text).empty() ? fmt::format("{};", name) : fmt::format("{}: {}", name, trim(text));
}

std::string decode_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::uint32_t bits = 0;
  for (std::size_t i = 0; i < text.size() && kDigits.find(text[i]) != std::string_view::npos; ++i) {
    bits = bits << 6 | kDigits.find(text[i]);
    if (i % 4 != 0) bytes.push_back(static_cast<char>(bits >> (6 - i % 4 * 2)));
  }
  return bytes;
}

std::string header_of(const Transfer& transfer, const char* name) {
  curl_header* header = nullptr;
  return SKEP_LATE(CURL, curl_easy_header)(transfer.get(), name, 0, CURLH_HEADER | CURLH_TRAILER,
                                           -1, &header) == CURLHE_OK
             ? header->value
             : "";
}

// From a google.rpc.Status with a RetryInfo among its details.
std::optional<double> find_retry_delay(const std::string& status) {
  Fields fields(status);
  for (const std::string_view detail : fields.parts[3]) {
    Fields any(detail);
    if (!any.text(1).ends_with("google.rpc.RetryInfo")) continue;
    Fields delay(Fields(any.text(2)).text(1));
    return static_cast<double>(delay.number(1)) + static_cast<double>(delay.number(2)) / 1e9;
  }
  return std::nullopt;
}

Delivery read_acceptance(std::string_view reply) {
  using Partial = otlp::ExportProfilesPartialSuccess;
  Fields partial(Fields(reply).text(otlp::ExportProfilesServiceResponse::kPartialSuccess));
  return {Fate::kAccepted, std::string(partial.text(Partial::kErrorMessage)),
          partial.number(Partial::kRejectedProfiles)};
}

// The body of a failure is a google.rpc.Status, unless a proxy wrote it.
std::string explain_failure(const Transfer& transfer, const std::string& reply) {
  constexpr std::size_t kLongestMessage = 500;
  if (!header_of(transfer, "Content-Type").starts_with("application/x-protobuf")) return "";
  try {
    const std::string message(Fields(reply).text(2).substr(0, kLongestMessage));
    return message.empty() ? "" : ": " + message;
  } catch (const std::exception&) {
    return "";
  }
}

Delivery judge_http(const Transfer& transfer, long code, const std::string& reply) {
  if (code / 100 == 2) return read_acceptance(reply);
  const bool may_pass = code == 429 || code == 502 || code == 503 || code == 504;
  Delivery delivery{may_pass ? Fate::kTryAgain : Fate::kRefused,
                    fmt::format("HTTP status {}{}", code, explain_failure(transfer, reply))};
  const std::string wait = header_of(transfer, "Retry-After");
  if (const std::optional<std::uint64_t> seconds = parse_unsigned(wait)) {
    delivery.wait_seconds = *seconds;
  } else if (const time_t date = SKEP_LATE(CURL, curl_getdate)(wait.c_str(), nullptr); date > 0) {
    delivery.wait_seconds = std::difftime(date, std::time(nullptr));
  }
  return delivery;
}

Delivery judge_grpc(const Transfer& transfer, std::uint64_t status, const std::string& reply) {
  enum : std::uint8_t {
    kOk,
    kCancelled,
    kTooLate = 4,
    kExhausted = 8,
    kAborted = 10,
    kOutOfRange,
    kUnavailable = 14,
    kDataLoss
  };
  if (status == kOk) {
    const std::string body = reply.substr(std::min(reply.size(), kGrpcPrefixBytes));
    return read_acceptance(reply.starts_with('\1') ? gunzip(body, kLongestReply) : body);
  }
  const std::optional<double> wait =
      find_retry_delay(decode_base64(header_of(transfer, "grpc-status-details-bin")));
  const bool may_pass = status == kCancelled || status == kTooLate || status == kAborted ||
                        status == kOutOfRange || status == kUnavailable || status == kDataLoss ||
                        (status == kExhausted && wait);
  return {may_pass ? Fate::kTryAgain : Fate::kRefused,
          fmt::format("gRPC status {}: {}", status,
                      percent_decode(header_of(transfer, "grpc-message"))),
          0, wait};
}

std::size_t keep_reply(char* bytes, std::size_t /*one*/, std::size_t count, void* reply) {
  return static_cast<std::string*>(reply)->append(bytes, count).size() > kLongestReply ? 0 : count;
}

// As curl_easy_perform, but on a connection that outlasts the transfer. Absent if it was given up.
std::optional<CURLcode> perform(CURLM* connections, const Transfer& transfer,
                                const std::function<bool()>& gives_up) {
  constexpr int kPatienceMs = 100;
  SKEP_LATE(CURL, curl_multi_add_handle)(connections, transfer.get());
  int running = 0;
  while (SKEP_LATE(CURL, curl_multi_perform)(connections, &running) == CURLM_OK && running != 0 &&
         !gives_up())
    SKEP_LATE(CURL, curl_multi_poll)(connections, nullptr, 0, kPatienceMs, nullptr);
  int others = 0;
  const CURLMsg* done = SKEP_LATE(CURL, curl_multi_info_read)(connections, &others);
  const auto outcome = done == nullptr ? std::nullopt : std::optional(done->data.result);
  SKEP_LATE(CURL, curl_multi_remove_handle)(connections, transfer.get());
  return outcome;
}

// Debian 12's libcurl starts HTTP/2 again on a kept connection, and so breaks it, if it is told
// that the server speaks that. So it is told only once we know that it needs a new one.
std::optional<CURLcode> perform_in_clear_http2(CURLM* connections, const Transfer& transfer,
                                               const std::function<bool()>& gives_up) {
  const curl_opensocket_callback no_socket = [](void*, curlsocktype, curl_sockaddr*) {
    return CURL_SOCKET_BAD;
  };
  SKEP_LATE(CURL, curl_easy_setopt)(transfer.get(), CURLOPT_OPENSOCKETFUNCTION, no_socket);
  const std::optional<CURLcode> outcome = perform(connections, transfer, gives_up);
  if (outcome != CURLE_COULDNT_CONNECT) return outcome;
  SKEP_LATE(CURL, curl_easy_setopt)(transfer.get(), CURLOPT_OPENSOCKETFUNCTION,
                                    curl_opensocket_callback{});
  SKEP_LATE(CURL, curl_easy_setopt)(transfer.get(), CURLOPT_HTTP_VERSION,
                                    long{CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE});
  return perform(connections, transfer, gives_up);
}

}  // namespace

Collector::Collector(OtlpSettings settings)
    : settings_(std::move(settings)), uses_grpc_(settings_.collector.protocol == "grpc") {
  const CollectorOptions& options = settings_.collector;
  if (uses_grpc_) {
    header_lines_ = {"content-type: application/grpc", "te: trailers"};
  } else {
    header_lines_ = {"Content-Type: application/x-protobuf", "Expect:"};
  }
  if (settings_.uses_gzip)
    header_lines_.emplace_back(uses_grpc_ ? "grpc-encoding: gzip" : "Content-Encoding: gzip");
  for (const std::string& each : options.headers) header_lines_.push_back(make_header_line(each));
  for (const std::string& path : {options.authorities, options.certificate, options.key}) {
    if (!path.empty()) open_for_reading(path);
  }
  SKEP_LATE(CURL, curl_global_init)(CURL_GLOBAL_DEFAULT);
  connections_.reset(SKEP_LATE(CURL, curl_multi_init)(), SKEP_LATE(CURL, curl_multi_cleanup));
}

Delivery Collector::send(const std::string& request, const std::function<bool()>& gives_up) {
  const CollectorOptions& options = settings_.collector;
  if (request.size() > kLongestRequest)
    return {Fate::kRefused, "a request would be over 64 MiB; send at shorter intervals"};
  std::string body = settings_.uses_gzip ? gzip(request) : request;
  if (uses_grpc_)
    body.insert(0, (settings_.uses_gzip ? '\1' : '\0') +
                       std::string(as_text(bytes_of(__builtin_bswap32(body.size())))));
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      nullptr, SKEP_LATE(CURL, curl_slist_free_all));
  for (const std::string& line : header_lines_)
    headers.reset(SKEP_LATE(CURL, curl_slist_append)(headers.release(), line.c_str()));
  const Transfer transfer(SKEP_LATE(CURL, curl_easy_init)(), SKEP_LATE(CURL, curl_easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    SKEP_LATE(CURL, curl_easy_setopt)(transfer.get(), option, value);
  };
  std::string reply;
  std::array<char, CURL_ERROR_SIZE> cause{};
  set(CURLOPT_URL, options.url.c_str());
  set(CURLOPT_USERAGENT, "skep/" SKEP_VERSION " (OTLP exporter; C++)");
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  set(CURLOPT_POSTFIELDS, body.data());
  set(CURLOPT_WRITEFUNCTION, keep_reply);
  set(CURLOPT_WRITEDATA, &reply);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_QUICK_EXIT, 1L);  // Or giving up would wait for a silent name server.
  set(CURLOPT_TIMEOUT_MS, std::lround(settings_.timeout_seconds.value_or(0) * 1000));
  if (uses_grpc_) set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_2TLS});
  if (!uses_grpc_) set(CURLOPT_ACCEPT_ENCODING, "gzip");
  if (!options.authorities.empty()) set(CURLOPT_CAINFO, options.authorities.c_str());
  if (!options.certificate.empty()) set(CURLOPT_SSLCERT, options.certificate.c_str());
  if (!options.key.empty()) set(CURLOPT_SSLKEY, options.key.c_str());

  const std::optional<CURLcode> outcome =
      uses_grpc_ && options.url.starts_with("http:")
          ? perform_in_clear_http2(connections_.get(), transfer, gives_up)
          : perform(connections_.get(), transfer, gives_up);
  if (!outcome) return {Fate::kAbandoned};
  if (reply.size() > kLongestReply) return {Fate::kRefused, "its reply is over 4 MiB"};
  const std::optional<std::uint64_t> status = parse_unsigned(header_of(transfer, "grpc-status"));
  if (outcome != CURLE_OK && !status)
    return {Fate::kTryAgain,
            cause[0] != 0 ? cause.data() : SKEP_LATE(CURL, curl_easy_strerror)(*outcome)};
  long code = 0;
  SKEP_LATE(CURL, curl_easy_getinfo)(transfer.get(), CURLINFO_RESPONSE_CODE, &code);
  try {
    if (uses_grpc_ && !status && code / 100 == 2) return {Fate::kRefused, "the reply is not gRPC"};
    return uses_grpc_ && status ? judge_grpc(transfer, *status, reply)
                                : judge_http(transfer, code, reply);
  } catch (const std::exception&) {
    return {Fate::kRefused, "the reply is not OTLP"};
  }
}

}  // namespace skep::profiler
