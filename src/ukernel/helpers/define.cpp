#include "ukernel/helpers/define.h"

namespace skep::ukernel {

std::uint64_t call_in_world(Thread& thread, const vm::Arguments& arguments,
                            std::uint64_t (*body)(Thread&, const vm::Arguments&)) noexcept {
  const std::scoped_lock lock(thread.world().mutex);
  thread.has_acted = true;
  try {
    return body(thread, arguments);
  } catch (const Error& error) {
    thread.fault_with_remedy(error.message());
    return 0;
  }
}

}  // namespace skep::ukernel
