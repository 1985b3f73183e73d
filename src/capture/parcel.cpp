#include "capture/parcel.h"

#include <algorithm>

namespace skep {
namespace {

struct Label {
  std::uint32_t index;
  std::uint32_t bytes;
  std::uint32_t missing_bytes;
};

}  // namespace

void Parcel::resize(std::size_t bytes) {
  if (memory_.size() < bytes) memory_ = Bytes(bytes + bytes / 4);
  bytes_ = bytes;
}

void Parcel::pack(std::span<const Packet> block, std::span<const std::uint32_t> indices) {
  packets_ = indices.size();
  block_packets_ = block.size();
  std::size_t bytes = packets_ * sizeof(Label);
  for (const std::uint32_t index : indices) bytes += block[index].bytes.size();
  resize(bytes);
  std::uint8_t* label = memory_.data();
  std::uint8_t* contents = label + packets_ * sizeof(Label);
  for (const std::uint32_t index : indices) {
    const Packet& packet = block[index];
    write_unaligned(
        label, Label{index, static_cast<std::uint32_t>(packet.bytes.size()), packet.missing_bytes});
    label += sizeof(Label);
    contents = std::copy_n(packet.bytes.data(), packet.bytes.size(), contents);
  }
}

void Parcel::copy_from(const Parcel& other) {
  packets_ = other.packets_;
  block_packets_ = other.block_packets_;
  resize(other.bytes_);
  std::copy_n(other.memory_.data(), bytes_, memory_.data());
}

void Parcel::unpack(std::vector<Packet>& block, std::vector<std::uint32_t>& indices) const {
  if (block.size() < block_packets_) block.resize(block_packets_);
  indices.resize(packets_);
  const std::uint8_t* next = memory_.data();
  const std::uint8_t* contents = next + packets_ * sizeof(Label);
  for (std::uint32_t& index : indices) {
    const auto label = read_unaligned<Label>(next);
    next += sizeof label;
    index = label.index;
    block[index] = {{contents, label.bytes}, label.missing_bytes};
    contents += label.bytes;
  }
}

}  // namespace skep
