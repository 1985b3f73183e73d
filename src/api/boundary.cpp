#include "api/boundary.h"
#include "api/wording.h"

namespace skep::api {
namespace {

thread_local std::string last_error;
thread_local std::string last_log;
thread_local std::string coming_log;

skep_status set_last_error(skep_status status, const auto& make_text) noexcept {
  last_log = std::exchange(coming_log, {});
  try {
    last_error = make_text();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // It fits inside the string.
  }
  return status;
}

}  // namespace

void note_log(std::string log) { coming_log = std::move(log); }

skep_status report(skep_status status, std::string_view text) noexcept {
  return set_last_error(status, [&] { return text; });
}

skep_status report_message(skep_status status, const Message& message) noexcept {
  return set_last_error(status, [&] { return message.text(word_for_c); });
}

skep_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report_message(error.kind() == ErrorKind::kRefused ? SKEP_REFUSED : SKEP_FAILED,
                          error.message());
  } catch (const std::bad_alloc&) {
    return report(SKEP_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return report(SKEP_FAILED, error.what());
  } catch (...) {
    return report(SKEP_FAILED, "a callback threw an exception");
  }
}

}  // namespace skep::api

const char* skep_last_error() { return skep::api::last_error.c_str(); }

const char* skep_last_log() { return skep::api::last_log.c_str(); }

const char* skep_version() { return SKEP_VERSION; }
