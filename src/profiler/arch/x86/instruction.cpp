#include "profiler/arch/x86/instruction.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace skep::profiler {
namespace {

// What follows each opcode, sixteen to a line:
//   .  nothing     m  ModRM              b  a byte       w  two bytes     e  three
//   d  four bytes  z  four, or two       v  by its size  a  an address
//   B  m, then b   Z  m, then z          p  a prefix     x  invalid, or an escape
constexpr std::string_view kOneByteForms =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx"
    "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp"
    "................"
    "xxxmppppzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx."
    "mmmmxxx.mmmmmmmm"
    "bbbbbbbbddxb...."
    "p.pp..BZ......mm";
constexpr std::string_view kTwoByteForms =
    "mmmmx.....x.xm.B"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "...mBmmm...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";
static_assert(kOneByteForms.size() == 256 && kTwoByteForms.size() == 256);

constexpr std::size_t kLongest = 15;

class Decoder {
 public:
  explicit Decoder(ByteView code) : available_(std::min(code.size(), kLongest)) {
    std::copy_n(code.begin(), available_, bytes_.begin());
  }

  std::optional<Instruction> decode() {
    read_opcode();
    char form = found_.map == 0   ? kOneByteForms[found_.opcode]
                : found_.map == 1 ? kTwoByteForms[found_.opcode]
                : found_.map == 3 ? 'B'
                                  : 'm';
    if (form == 'x' || form == 'p') return std::nullopt;
    found_.reg = extended(found_.opcode, kBase);
    if (form == 'm' || form == 'B' || form == 'Z') read_operands();
    // Of this group, only `test` has an immediate.
    if (found_.map == 0 && (found_.opcode | 1) == 0xf7 && found_.reg % 8 > 1) form = 'm';
    found_.immediate = number(immediate_bytes(form));
    found_.is_wide = (rex_ & kWide) != 0;
    found_.bytes = at_;
    return at_ <= available_ ? std::optional(found_) : std::nullopt;
  }

 private:
  enum Rex : std::uint8_t { kBase = 1, kIndex = 2, kReg = 4, kWide = 8 };

  std::uint8_t next() { return bytes_[at_++]; }

  std::int64_t number(unsigned bytes) {
    const auto bits = read_unaligned<std::uint64_t>(&bytes_[at_]);
    at_ += bytes;
    return bytes == 0 ? 0 : sign_extend(bits, 8 * bytes);
  }

  std::uint8_t extended(unsigned field, Rex bit) const {
    return field % 8 + ((rex_ & bit) != 0 ? 8 : 0);
  }

  void read_opcode() {
    enum : std::uint8_t { kEscape = 0x0f, kEvex = 0x62, kLongVex = 0xc4, kShortVex = 0xc5 };
    std::uint8_t byte = next();
    for (; kOneByteForms[byte] == 'p' && at_ < kLongest; byte = next()) {
      rex_ = byte >> 4 == 4 ? byte : 0;
      is_short_ = is_short_ || byte == 0x66;
      found_.is_in_thread = found_.is_in_thread || byte == 0x64;
    }
    found_.is_vector = byte == kEvex || byte == kLongVex || byte == kShortVex;
    if (found_.is_vector) {
      found_.map = byte == kShortVex ? 1 : std::max(bytes_[at_] % 8, 1);
      at_ += byte == kShortVex ? 1 : byte == kLongVex ? 2 : 3;
    } else if (byte == kEscape) {
      found_.map = bytes_[at_] == 0x38 ? 2 : bytes_[at_] == 0x3a ? 3 : 1;
      if (found_.map != 1) ++at_;
    }
    found_.opcode = found_.map == 0 ? byte : next();
  }

  void read_operands() {
    constexpr unsigned kHasSib = 4;
    constexpr unsigned kNoIndex = 4;
    constexpr unsigned kNoBase = 5;
    const std::uint8_t modrm = next();
    const unsigned mode = modrm >> 6;
    found_.reg = extended(modrm >> 3, kReg);
    if (mode == 3) {
      found_.rm = extended(modrm, kBase);
      return;
    }
    const std::uint8_t last = modrm % 8 == kHasSib ? next() : modrm;
    const bool has_index = modrm % 8 == kHasSib && extended(last >> 3, kIndex) != kNoIndex;
    const bool has_base = mode != 0 || last % 8 != kNoBase;
    if (has_base && !has_index) found_.base = extended(last, kBase);
    found_.is_relative = !has_base && modrm % 8 != kHasSib;
    found_.displacement = static_cast<std::int32_t>(number(mode == 2 || !has_base ? 4 : mode));
  }

  unsigned immediate_bytes(char form) const {
    const bool is_wide = (rex_ & kWide) != 0;
    const unsigned usual = is_short_ && !is_wide ? 2 : 4;
    switch (form) {
      case 'b':
      case 'B': return 1;
      case 'w': return 2;
      case 'e': return 3;
      case 'd': return 4;
      case 'z':
      case 'Z': return usual;
      case 'v': return is_wide ? 8 : usual;
      case 'a': return 8;
      default: return 0;
    }
  }

  std::array<std::uint8_t, 3 * kLongest> bytes_{};  // With room to read past the end.
  std::size_t available_;
  std::uint8_t at_ = 0;
  std::uint8_t rex_ = 0;
  bool is_short_ = false;
  Instruction found_;
};

}  // namespace

std::optional<Instruction> Instruction::decode(ByteView code) { return Decoder(code).decode(); }

// Those on single bytes are left out, since without a REX prefix they number registers otherwise.
std::uint8_t Instruction::destination() const {
  constexpr std::uint8_t kCompare = 7;
  const auto is_any = [&](std::initializer_list<std::uint8_t> opcodes) {
    return std::ranges::find(opcodes, opcode) != opcodes.end();
  };
  if (is_vector || map > 1) return kNone;
  if (map == 1) return opcode >> 4 == 4 || is_any({0xaf, 0xb6, 0xb7, 0xbe, 0xbf}) ? reg : kNone;
  if (opcode < 8 * kCompare) return opcode % 8 == 1 ? rm : opcode % 8 == 3 ? reg : kNone;
  if (is_any({0x81, 0x83})) return reg % 8 == kCompare ? kNone : rm;
  if (opcode == 0xf7) return reg % 8 / 2 == 1 ? rm : kNone;  // not, neg
  if (opcode == 0xff) return reg % 8 / 2 == 0 ? rm : kNone;  // inc, dec
  if (is_any({0x87, 0x89, 0x8f, 0xc1, 0xc7, 0xd1, 0xd3})) return rm;
  return opcode >> 3 == 0xb8 >> 3 || is_any({0x63, 0x69, 0x6b, 0x8b, 0x8d}) ? reg : kNone;
}

}  // namespace skep::profiler
