#include "ukernel/helpers/table.h"

#include "linux/kfuncs.h"
#include "ukernel/helpers/define.h"
#include "ukernel/network/helpers.h"

namespace skep::ukernel {

const vm::HelperTable& helper_table() {
  static const vm::HelperTable table = [] {
    vm::HelperTable filled;
    for (const auto group : {map_helpers, event_helpers, bpf_command_helpers, control_helpers,
                             system_helpers, text_helpers, checksum_helpers, xdp_helpers,
                             socket_buffer_helpers, resize_helpers, tracing_helpers}) {
      for (const Helper& helper : group()) filled.add(helper);
    }
    for (const auto group :
         {probe_helpers, task_helpers, storage_helpers, stack_helpers, hook_helpers, file_helpers,
          timer_helpers, dynptr_kfuncs, iterator_kfuncs, string_kfuncs, cpumask_kfuncs,
          object_kfuncs, graph_kfuncs, control_kfuncs, network_helpers}) {
      for (const Helper& helper : group()) filled.add(helper);
    }
    // Before a kfunc could have arguments that the kernel passes, those were in its declaration.
    constexpr std::string_view kOldSuffix = "_impl";
    for (const Kfunc& known : known_kfuncs()) {
      if (!known.name.ends_with(kOldSuffix)) continue;
      const Helper* ours =
          filled.find_kfunc(known.name.substr(0, known.name.size() - kOldSuffix.size()));
      if (ours == nullptr) continue;
      Helper alias = *ours;
      alias.name = known.name;
      filled.add(alias);
    }
    return filled;
  }();
  return table;
}

}  // namespace skep::ukernel
