#pragma once

namespace skep {

// A base for objects that others hold by address, which therefore are never copied or moved.
class Pinned {
 public:
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 protected:
  Pinned() = default;
  ~Pinned() = default;
};

}  // namespace skep
