#pragma once

#include <cstdint>
#include <vector>

#include "base/mapping.h"
#include "object/map_spec.h"

namespace skep::ukernel {

// Chooses the entries that an LRU map evicts, as Linux does. The caller holds the map's lock.
class Lru {
 public:
  using Entry = std::uint32_t;  // From 1.

  // What this needs of the map.
  class Entries {
   public:
    // Whether a program has looked it up since the last call.
    virtual bool take_mark(Entry entry) noexcept = 0;
    virtual bool is_marked(Entry entry) const noexcept = 0;
    virtual void evict(Entry entry) noexcept = 0;

   protected:
    ~Entries() = default;
  };

  // With a list for each CPU, max_entries is rounded up so that all get the same share.
  static std::uint32_t capacity_of(const MapSpec& spec);

  // No entry's number is above `last`.
  Lru(const MapSpec& spec, Entries& entries, Entry last);

  // Sees to it that this CPU has room for one entry, which add() then takes.
  void make_room(std::uint32_t cpu) noexcept;
  void add(Entry entry, std::uint32_t cpu) noexcept;
  void remove(Entry entry) noexcept;

  std::uint64_t bytes() const { return nodes_.size(); }
  void reset();

 private:
  // A list is a ring through a head node of its own. Its newest entry is the head's `older`.
  using List = std::uint32_t;

  struct Node {
    std::uint32_t newer;
    std::uint32_t older;
    std::uint32_t list_or_size;  // An entry's list, or a head's count of entries.
  };

  // The lists that one CPU has, or that all have in common.
  struct Pool {
    List active;
    List inactive;
    std::uint32_t hand;  // Where the next scan of `inactive` starts.
    std::uint32_t free;
  };

  // What a CPU keeps to itself of a common pool.
  struct Local {
    List pending;
    std::uint32_t free;
    std::uint32_t next_victim;  // The CPU to steal from first.
  };

  Node& node(std::uint32_t index) const { return nodes_.data<Node>()[index]; }
  std::uint32_t size_of(List list) const { return node(list).list_or_size; }
  Entry oldest_in(List list) const { return node(list).newer; }
  std::uint32_t cpu_of(Entry entry) const;

  void push(Entry entry, List list);
  void unlink(Entry entry);
  void move(Entry entry, List list);
  void evict(Entry entry);

  void age(Pool& pool);
  std::uint32_t shrink(Pool& pool, std::uint32_t wanted);
  void refill(Local& local);
  void steal(Local& thief);

  Entries& entries_;
  bool is_common_;
  std::uint32_t cpus_;
  std::uint32_t capacity_;
  std::uint32_t batch_;  // How many entries are freed at a time.
  std::uint32_t scan_length_;
  List first_list_;
  Mapping nodes_;
  std::vector<Pool> pools_;
  std::vector<Local> locals_;
};

}  // namespace skep::ukernel
