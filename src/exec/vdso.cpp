#include "exec/vdso.h"

#include <elf.h>
#include <fcntl.h>

#include <fstream>

#include "base/mapping.h"

namespace skep::exec {

bool set_vdso_version(const Call& call, std::uint32_t code) {
  std::ifstream vector(call.proc_path("auxv"));
  std::array<std::uint64_t, 2> entry{};
  while (entry[0] != AT_SYSINFO_EHDR) {
    if (!vector.read(pointer_to<char>(address_of(&entry)), sizeof entry)) return false;
  }
  const UniqueFd memory(open(call.proc_path("mem").c_str(), O_RDWR | O_CLOEXEC));
  std::string image(page_bytes(), '\0');  // The notes come before the code.
  const auto start = static_cast<off_t>(entry[1]);
  if (pread(memory.get(), image.data(), image.size(), start) < 0) return false;
  std::string note(as_text(bytes_of(Elf64_Nhdr{.n_namesz = 6, .n_descsz = sizeof code})));
  note.append("Linux\0\0", 8);
  const std::size_t found = image.find(note);
  return found != std::string::npos && pwrite(memory.get(), &code, sizeof code,
                                              start + static_cast<off_t>(found + note.size())) > 0;
}

}  // namespace skep::exec
