#include "base/output.h"

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace skep {

void write_output(std::string_view text) {
  if (!text.empty() && std::fwrite(text.data(), text.size(), 1, stdout) != 1)
    fail_with_errno("cannot write to standard output");
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    fail_with_errno("cannot write to standard output");
}

void write_notice(std::string_view text) {
  // Results that came first are shown first. A failure stays in the stream, for flush_output.
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fputs(fmt::format("skep: {}\n", printable(text)).c_str(), stderr));
}

void Spool::write(std::string_view text) {
  if (file_ == nullptr) file_.reset(std::tmpfile());
  if (file_ == nullptr || std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size())
    fail_with_errno("cannot write a temporary file");
}

void Spool::copy_to_output() {
  if (file_ == nullptr) return;
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0) fail_with_errno("cannot write a temporary file");
  std::array<char, 1 << 16> chunk{};
  while (std::feof(file_.get()) == 0) {
    const std::size_t bytes = std::fread(chunk.data(), 1, chunk.size(), file_.get());
    if (std::ferror(file_.get()) != 0) fail_with_errno("cannot read a temporary file");
    write_output({chunk.data(), bytes});
  }
}

}  // namespace skep
