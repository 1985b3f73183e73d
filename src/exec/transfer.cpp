#include "exec/transfer.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <vector>

namespace skep::exec {
namespace {

bool has_header(const Call& call) {
  return call.number == SYS_sendmsg || call.number == SYS_recvmsg;
}

// A call with other arguments is described as a msghdr would describe it.
struct Transfer {
  msghdr header{};
  std::vector<iovec> pieces;
};

std::optional<Transfer> read_transfer(Call& call) {
  Transfer transfer;
  msghdr& header = transfer.header;
  if (has_header(call)) {
    if (!call.read(call.arguments[1], mutable_bytes_of(header))) return std::nullopt;
  } else if (call.number == kSpareForWritev) {
    header = {.msg_iov = pointer_to<iovec>(call.arguments[1]), .msg_iovlen = call.arguments[2]};
  } else {
    transfer.pieces = {{pointer_to(call.arguments[1]), call.arguments[2]}};
    return transfer;
  }
  if (header.msg_iovlen > UIO_MAXIOV) return std::nullopt;
  transfer.pieces.resize(header.msg_iovlen);
  const MutableByteView list(pointer_to(address_of(transfer.pieces.data())),
                             header.msg_iovlen * sizeof(iovec));
  return call.read(address_of(header.msg_iov), list) ? std::optional(transfer) : std::nullopt;
}

}  // namespace

std::optional<Bytes> read_sent(Call& call, std::size_t most) {
  const std::optional<Transfer> transfer = read_transfer(call);
  if (!transfer) return std::nullopt;
  Bytes data;
  for (const iovec& piece : transfer->pieces) {
    const std::size_t start = data.size();
    data.resize(start + std::min(piece.iov_len, most - start));
    if (!call.read(address_of(piece.iov_base), MutableByteView(data).subspan(start)))
      return std::nullopt;
  }
  return data;
}

int transfer_flags(const Call& call) {
  if (call.number == kSpareForWrite || call.number == kSpareForWritev) return 0;
  return call.fd_at(has_header(call) ? 2 : 3);
}

std::int64_t give_datagram(Call& call, ByteView datagram, ByteView sender) {
  std::optional<Transfer> transfer = read_transfer(call);
  if (!transfer) return -EFAULT;
  ByteView rest = datagram;
  for (const iovec& piece : transfer->pieces) {
    const ByteView part = rest.first(std::min(piece.iov_len, rest.size()));
    if (!call.write(address_of(piece.iov_base), part)) return -EFAULT;
    rest = rest.subspan(part.size());
  }
  msghdr& header = transfer->header;
  if (!has_header(call) && call.read(call.arguments[5], mutable_bytes_of(header.msg_namelen)))
    header.msg_name = pointer_to(call.arguments[4]);
  if (header.msg_name != nullptr) {
    call.write(address_of(header.msg_name),
               sender.first(std::min<std::size_t>(header.msg_namelen, sender.size())));
    header.msg_namelen = sender.size();
    if (!has_header(call)) call.write(call.arguments[5], bytes_of(header.msg_namelen));
  }
  header.msg_controllen = 0;
  header.msg_flags = rest.empty() ? 0 : MSG_TRUNC;
  if (has_header(call)) call.write(call.arguments[1], bytes_of(header));
  return std::ssize(datagram) - ((transfer_flags(call) & MSG_TRUNC) != 0 ? 0 : std::ssize(rest));
}

}  // namespace skep::exec
