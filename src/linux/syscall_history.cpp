#include "linux/syscall_history.h"

#include <initializer_list>

#include "linux/version_order.h"
#include "uapi/numbers.h"

namespace skep {
namespace {

struct Growth {
  KernelVersion since;
  std::uint32_t value;
};

std::uint32_t grown(const KernelDescription& kernel, std::uint32_t value,
                    std::initializer_list<Growth> steps) {
  for (const Growth& step : steps) {
    if (step.since <= kernel.facts().baseline) value = step.value;
  }
  return value;
}

}  // namespace

// clang-format off
std::uint32_t count_commands(const KernelDescription& kernel) {
  return grown(kernel, 24, {{{5, 6}, 28}, {{5, 7}, 30}, {{5, 8}, 34}, {{5, 9}, 35}, {{5, 10}, 36},
                            {{6, 9}, 37}, {{6, 17}, 38}, {{7, 0}, UINT32_MAX}});
}

std::uint32_t count_attach_types(const KernelDescription& kernel) {
  return grown(kernel, 23, {{{5, 5}, 26}, {{5, 7}, 28}, {{5, 8}, 34}, {{5, 9}, 38}, {{5, 13}, 39},
                            {{5, 14}, 41}, {{5, 15}, 42}, {{5, 18}, 43}, {{6, 0}, 44}, {{6, 4}, 46},
                            {{6, 6}, 49}, {{6, 7}, 56}, {{6, 10}, 57}, {{6, 13}, 58},
                            {{7, 0}, 59}, {{7, 2}, UINT32_MAX}});
}

std::uint32_t count_btf_kinds(const KernelDescription& kernel) {
  return grown(kernel, 16, {{{5, 13}, 17}, {{5, 16}, 18}, {{5, 17}, 19}, {{6, 0}, 20}});
}

bool has_link_type(const KernelDescription& kernel, std::uint32_t type) {
  return type < grown(kernel, 4, {{{5, 8}, 6}, {{5, 9}, 7}, {{5, 15}, 8}, {{5, 18}, 9}, {{6, 4}, 11},
                                  {{6, 6}, 13}, {{6, 7}, 14}, {{6, 10}, UINT32_MAX}});
}

std::uint32_t known_cgroup_flags(const KernelDescription& kernel) {
  return grown(kernel, 0x3, {{{5, 6}, 0x7}, {{6, 15}, 0x47}, {{6, 17}, 0x207f}});
}

bool has_sha256_tags(const KernelDescription& kernel) {
  return KernelVersion{6, 18} <= kernel.facts().baseline;
}

std::uint32_t known_program_flags(const KernelDescription& kernel) {
  return grown(kernel, 0xf, {{{5, 10}, 0x1f}, {{5, 18}, 0x3f}, {{6, 3}, 0x7f}, {{6, 8}, 0xff}});
}

std::size_t count_attribute_bytes(const KernelDescription& kernel) {
  return (count_attribute_bytes(kernel, uapi::BPF_PROG_LOAD) + 7) & ~std::size_t{7};
}

std::size_t count_attribute_bytes(const KernelDescription& kernel, std::uint32_t command) {
  using enum uapi::bpf_cmd;
  switch (command) {
    case BPF_MAP_CREATE:
      return grown(kernel, 60, {{{5, 6}, 64}, {{5, 16}, 72}, {{6, 9}, 80}, {{6, 18}, 92}});
    case BPF_PROG_LOAD:
      return grown(kernel, 108, {{{5, 5}, 116}, {{5, 14}, 128}, {{5, 17}, 140}, {{6, 4}, 144},
                                 {{6, 9}, 148}, {{6, 14}, 152}, {{6, 18}, 168}});
    case BPF_BTF_LOAD: return grown(kernel, 28, {{{6, 4}, 32}, {{6, 9}, 40}});
    case BPF_PROG_TEST_RUN: return grown(kernel, 64, {{{5, 10}, 72}, {{5, 18}, 76}});
    case BPF_OBJ_PIN:
    case BPF_OBJ_GET: return grown(kernel, 16, {{{6, 5}, 20}});
    case BPF_MAP_LOOKUP_AND_DELETE_ELEM: return grown(kernel, 24, {{{5, 14}, 32}});
    case BPF_PROG_ATTACH: return grown(kernel, 16, {{{5, 6}, 20}, {{6, 6}, 32}});
    case BPF_PROG_DETACH: return grown(kernel, 12, {{{6, 6}, 32}});
    case BPF_PROG_QUERY: return grown(kernel, 28, {{{6, 0}, 40}, {{6, 6}, 64}});
    case BPF_RAW_TRACEPOINT_OPEN: return grown(kernel, 12, {{{6, 10}, 24}});
    case BPF_LINK_CREATE:
      return grown(kernel, 16, {{{5, 9}, 28}, {{5, 18}, 48}, {{6, 6}, 60}, {{7, 0}, UINT32_MAX}});
    default: return UINT32_MAX;
  }
}
// clang-format on

}  // namespace skep
