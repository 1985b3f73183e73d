#pragma once

#include <linux/netlink.h>

#include <deque>
#include <map>
#include <mutex>

#include "exec/descriptors.h"
#include "exec/devices.h"

namespace skep::exec {

// Takes the requests that attach a program out of the command's netlink traffic, and gives it our
// replies. Linux answers all the rest. Any thread may call.
class Netlink : Pinned {
 public:
  Netlink(Descriptors& descriptors, Devices& devices)
      : descriptors_(descriptors), devices_(devices) {}

  Reply answer_send(Call& call);
  Reply answer_receive(Call& call);

 private:
  Descriptors& descriptors_;
  Devices& devices_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::deque<Bytes>> unread_;  // By the socket's inode.
};

}  // namespace skep::exec
