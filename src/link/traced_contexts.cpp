#include "link/traced_contexts.h"

#include <cstddef>
#include <initializer_list>

namespace skep {
namespace {

using btf::info_word;
using btf::Kind;

struct Field {
  std::string_view name;
  std::uint32_t type;
  std::size_t offset;
};

btf::Btf describe_contexts() {
  btf::Btf types;
  const auto add = [&](const btf::Words& words) { return index_of(types.add(words)); };
  const auto add_int = [&](std::string_view name, std::uint32_t bytes, bool is_signed) {
    return add({types.add_string(name), info_word(Kind::kInt), bytes,
                (is_signed ? 1U << 24 : 0) | bytes * 8});
  };
  const auto add_struct = [&](std::string_view name, std::uint32_t bytes,
                              std::initializer_list<Field> fields) {
    btf::Words words{types.add_string(name), info_word(Kind::kStruct, fields.size()), bytes};
    for (const Field& field : fields)
      words.insert(words.end(), {types.add_string(field.name), field.type,
                                 static_cast<std::uint32_t>(field.offset * 8)});
    return add(words);
  };
  const auto pointer_at = [&](std::uint32_t type) {
    return add({0, info_word(Kind::kPointer), type});
  };
  const std::uint32_t u16 = add_int("unsigned short", 2, false);
  const std::uint32_t u32 = add_int("unsigned int", 4, false);
  const std::uint32_t s32 = add_int("int", 4, true);
  const std::uint32_t text = add(
      {0, info_word(Kind::kArray), 0, add_int("char", 1, true), u32, sizeof(TracedDevice::name)});
  const std::uint32_t address = pointer_at(0);

  const std::uint32_t device =
      pointer_at(add_struct("net_device", sizeof(TracedDevice),
                            {
                                {"ifindex", s32, offsetof(TracedDevice, ifindex)},
                                {"name", text, offsetof(TracedDevice, name)},
                            }));
  const std::uint32_t queue =
      pointer_at(add_struct("xdp_rxq_info", sizeof(TracedQueue),
                            {
                                {"dev", device, offsetof(TracedQueue, device)},
                                {"queue_index", u32, offsetof(TracedQueue, index)},
                            }));
  add_struct("xdp_buff", sizeof(TracedXdp),
             {
                 {"data", address, offsetof(TracedXdp, data)},
                 {"data_end", address, offsetof(TracedXdp, data_end)},
                 {"data_meta", address, offsetof(TracedXdp, data_meta)},
                 {"data_hard_start", address, offsetof(TracedXdp, data_hard_start)},
                 {"rxq", queue, offsetof(TracedXdp, queue)},
             });
  add_struct("sk_buff", sizeof(TracedSkb),
             {
                 {"len", u32, offsetof(SkbContext, len)},
                 {"mark", u32, offsetof(SkbContext, mark)},
                 {"queue_mapping", u16, offsetof(SkbContext, queue_mapping)},
                 {"protocol", u16, offsetof(SkbContext, protocol)},
                 {"priority", u32, offsetof(SkbContext, priority)},
                 {"skb_iif", s32, offsetof(SkbContext, ingress_ifindex)},
                 {"hash", u32, offsetof(SkbContext, hash)},
                 {"data", address, offsetof(TracedSkb, data)},
                 {"dev", device, offsetof(TracedSkb, device)},
                 {"data_len", u32, offsetof(TracedSkb, paged_bytes)},
             });
  return types;
}

}  // namespace

const btf::NameIndex& traced_context_types() {
  static const btf::NameIndex types(std::make_shared<const btf::Btf>(describe_contexts()));
  return types;
}

}  // namespace skep
