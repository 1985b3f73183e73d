#pragma once

#include <cstdio>
#include <memory>
#include <string_view>

namespace skep {

// Standard output, buffered. Both fail on a full disk or a closed pipe.
void write_output(std::string_view text);
void flush_output();

// "skep: TEXT" on standard error, with what could drive a terminal escaped.
void write_notice(std::string_view text);

using OwnedFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Text that waits in a nameless file, so that there may be any amount of it.
class Spool {
 public:
  void write(std::string_view text);
  void copy_to_output();

 private:
  OwnedFile file_{nullptr, std::fclose};
};

}  // namespace skep
