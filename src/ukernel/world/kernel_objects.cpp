#include "ukernel/world/kernel_objects.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

using btf::Kind;

constexpr std::uint64_t kObjectAlignment = 16;

// For a type of unknown size; and after any other, for a flexible array's first few elements.
constexpr std::uint64_t kUntypedBytes = 1024;
constexpr std::uint64_t kTailBytes = 64;

bool has_size(btf::Type type) {
  return !type.is(Kind::kVoid) && !type.is(Kind::kForward) && !type.is(Kind::kPrototype);
}

// Programs cast these to the structs that start with them.
std::string_view find_largest_heir(std::string_view name) {
  constexpr std::array kSockets{"sock_common", "sock", "inet_sock", "tcp_sock"};
  return std::ranges::count(kSockets, name) != 0 ? "tcp6_sock" : "";
}

}  // namespace

KernelObject KernelObject::walk(std::string_view path, bool makes) const {
  KernelObject found = *this;
  for (const std::string_view name : split(path, '.')) {
    if (found.type_ && found.type_->resolved().is(Kind::kPointer)) found = found.target(makes);
    found = found.step(name);
  }
  return found;
}

KernelObject KernelObject::step(std::string_view name) const {
  if (!*this || !type_) return {};
  const btf::Type whole = type_->resolved();
  if (whole.is(Kind::kArray)) {
    const std::uint64_t index = parse_unsigned(name).value_or(kNever);
    const std::uint64_t step = whole.element().size_bytes();
    if (index >= whole.length() && (index >= kTailBytes || (index + 1) * step > kTailBytes))
      return {};
    return {*world_, address_ + (index * step), whole.element()};
  }
  const auto member =
      whole.is_composite() ? world_->objects.find_member(whole, name) : std::nullopt;
  if (!member) return {};
  KernelObject found(*world_, address_ + (member->offset_bits / 8), whole.btf().type(member->type));
  found.field_ = btf::bitfield_of(*member, found.type_->resolved());
  if (found.field_) found.address_ = address_;
  return found;
}

KernelObject KernelObject::target(bool makes) const {
  if (!*this || !type_ || !type_->resolved().is(Kind::kPointer)) return {};
  btf::Type pointee = type_->resolved().target();
  if (pointee.resolved().is(Kind::kForward))
    pointee = world_->objects.find_type(pointee.resolved().name()).value_or(pointee);
  if (get() == 0 && makes) set(world_->objects.make(pointee).address());
  return {*world_, get(), pointee};
}

MutableByteView KernelObject::bytes() const {
  if (!*this || !type_ || !has_size(type_->resolved())) return {};
  return world_->objects.bytes_at(
      address_, field_ ? (field_->offset + field_->width + 7) / 8 : type_->size_bytes());
}

std::uint64_t KernelObject::get() const {
  const ByteView all = bytes();
  const auto width = static_cast<std::uint32_t>(std::min<std::size_t>(all.size(), 8) * 8);
  return all.empty() ? 0 : btf::read_bits(all, field_.value_or(btf::BitField{0, width}));
}

void KernelObject::set(std::uint64_t value) const {
  const MutableByteView all = bytes();
  const auto width = static_cast<std::uint32_t>(std::min<std::size_t>(all.size(), 8) * 8);
  if (!all.empty()) btf::write_bits(all, field_.value_or(btf::BitField{0, width}), value);
}

void KernelObject::set_text(std::string_view text) const {
  const MutableByteView all = bytes();
  if (all.empty()) return;
  if (type_->resolved().is(Kind::kPointer)) return set(world_->objects.make_string(text));
  std::ranges::fill(all, 0);
  std::ranges::copy(text.substr(0, all.size() - 1), all.begin());
}

std::string KernelObject::text() const {
  if (bytes().empty()) return "";
  return type_->resolved().is(Kind::kPointer) ? world_->objects.string_at(get())
                                              : std::string(as_c_string(bytes()));
}

void KernelObjects::use_own_types(std::shared_ptr<const btf::Btf> types) {
  if (types == nullptr || types == own_types_) return;
  types_.clear();
  members_.clear();
  own_types_ = std::move(types);
}

std::optional<btf::Type> KernelObjects::find_in_kernel(Kind kind, std::string_view name) {
  if (target_ == nullptr || !target_->has_types()) return std::nullopt;
  const std::optional<Target::Found> found = target_->find(kind, name);
  return found ? std::optional(found->type) : std::nullopt;
}

std::optional<btf::Type> KernelObjects::find_type(std::string_view name) {
  if (const auto known = types_.find(name); known != types_.end()) return known->second;
  std::optional<btf::Type> found;
  for (const Kind kind : {Kind::kStruct, Kind::kUnion, Kind::kTypedef, Kind::kInt}) {
    if (!found) found = find_in_kernel(kind, name);
    if (!found && own_types_ != nullptr) found = own_types_->find(kind, name);
  }
  return types_[std::string(name)] = found;
}

std::optional<btf::Type> KernelObjects::find_by_id(std::uint32_t id) {
  const btf::Btf* types =
      target_ != nullptr && target_->has_types() ? &target_->types_of("") : own_types_.get();
  return types != nullptr && id != 0 && id < types->end_id() ? std::optional(types->type(id))
                                                             : std::nullopt;
}

// A task has hundreds of members, and each test makes its tasks anew.
std::optional<btf::FoundMember> KernelObjects::find_member(btf::Type composite,
                                                           std::string_view name) {
  auto& known = members_[composite.words().data()];
  const auto found = known.find(name);
  if (found != known.end()) return found->second;
  return known[std::string(name)] = btf::find_member(composite, name);
}

std::uint64_t KernelObjects::allocate(std::uint64_t bytes) {
  bytes = round_up(std::max<std::uint64_t>(bytes, 1), kObjectAlignment);
  if (std::vector<std::uint64_t>& spare = spare_[bytes]; !spare.empty()) {
    const std::uint64_t address = spare.back();
    spare.pop_back();
    std::ranges::fill(bytes_at(address, bytes), 0);
    return address;
  }
  const std::uint64_t address = world_.memory.heap.extend(bytes);
  if (address == 0) refuse("the kernel's memory is full");
  return address;
}

void KernelObjects::free(std::uint64_t address, std::uint64_t bytes) {
  spare_[round_up(std::max<std::uint64_t>(bytes, 1), kObjectAlignment)].push_back(address);
}

KernelObject KernelObjects::make(btf::Type type) {
  const btf::Type whole = type.resolved();
  std::uint64_t bytes = whole.is_composite() ? whole.size_bytes() + kTailBytes : kUntypedBytes;
  if (whole.is(Kind::kArray)) bytes += whole.size_bytes();
  if (const std::string_view name = find_largest_heir(whole.name()); !name.empty())
    bytes = std::max<std::uint64_t>(bytes, find_type(name).value_or(type).size_bytes());
  return {world_, allocate(bytes), type};
}

KernelObject KernelObjects::make(std::string_view struct_name) {
  const std::optional<btf::Type> type = find_type(struct_name);
  return type ? make(*type) : KernelObject(world_, allocate(kUntypedBytes), std::nullopt);
}

std::uint64_t KernelObjects::make_copy(ByteView bytes) {
  const std::uint64_t address = allocate(bytes.size());
  std::ranges::copy(bytes, bytes_at(address, bytes.size()).begin());
  return address;
}

// With zeroes after it, for programs that copy a fixed length.
std::uint64_t KernelObjects::make_string(std::string_view text) {
  constexpr std::size_t kPaddingBytes = 256;
  return make_copy(bytes_in(std::string(text) + std::string(kPaddingBytes, '\0')));
}

MutableByteView KernelObjects::bytes_at(std::uint64_t address, std::uint64_t bytes) const {
  const MutableByteView found = world_.memory.from(address);
  return found.size() >= bytes ? found.first(bytes) : MutableByteView();
}

std::string KernelObjects::string_at(std::uint64_t address) const {
  constexpr std::size_t kLongestPath = 4096;
  const ByteView found = world_.memory.from(address);
  return std::string(as_c_string(found.first(std::min(found.size(), kLongestPath))));
}

}  // namespace skep::ukernel
