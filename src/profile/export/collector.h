#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace skep::profile {

struct CollectorOptions {
  std::string url;
  std::string protocol;              // "grpc" or "http"; by default gRPC on its usual port alone.
  std::vector<std::string> headers;  // NAME=VALUE
  std::string authorities;           // Files in PEM.
  std::string certificate;
  std::string key;
};

struct Delivery {
  enum class Fate : std::uint8_t { kAccepted, kTryAgain, kRefused };

  Fate fate = Fate::kAccepted;
  std::string complaint;               // An accepted one may have one too.
  std::uint64_t rejected = 0;          // Profiles, of an accepted request.
  std::optional<double> wait_seconds;  // As the collector asks.
};

// The far end of OTLP, over gRPC or HTTP.
class Collector {
 public:
  // Fails on options that cannot work.
  explicit Collector(CollectorOptions options);

  // One attempt.
  Delivery send(const std::string& request, double timeout_seconds) const;

 private:
  CollectorOptions options_;
  bool uses_grpc_ = false;
  std::string url_;
  std::vector<std::string> header_lines_;
};

}  // namespace skep::profile
