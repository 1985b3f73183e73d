#pragma once

#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "btf/btf.h"

namespace skep::ukernel {

// BTF_F_COMPACT, BTF_F_NONAME, BTF_F_PTR_RAW and BTF_F_ZERO.
inline constexpr std::uint64_t kAllShowFlags = 15;

// A value as bpf_snprintf_btf writes it.
std::string show_typed_value(btf::Type type, ByteView bytes, std::uint64_t flags);

}  // namespace skep::ukernel
