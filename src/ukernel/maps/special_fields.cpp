#include "ukernel/maps/special_fields.h"

#include "verifier/memory/special_fields.h"

namespace skep::ukernel {

std::vector<OwnedField> find_owned_fields(std::optional<btf::Type> type, std::uint64_t bytes) {
  using enum verifier::Special;
  std::vector<OwnedField> owned;
  if (!type) return owned;
  std::uint64_t end = 0;
  const verifier::SpecialFields fields(*type);
  for (const verifier::SpecialField& field : fields.all()) {
    if (field.offset < end || field.offset + std::uint64_t{field.bytes} > bytes) continue;
    end = field.offset + field.bytes;
    const bool is_plain = field.kind == kSpinLock || field.kind == kResSpinLock ||
                          field.kind == kRefcount || field.kind == kListNode ||
                          field.kind == kRbNode || field.kind == kUntrustedKptr ||
                          field.kind == kUptr;
    owned.push_back({field.offset, field.bytes, !is_plain && field.bytes >= 8, field.is_kptr(),
                     field.kind == kTimer || field.kind == kWorkqueue || field.kind == kTaskWork});
  }
  return owned;
}

}  // namespace skep::ukernel
