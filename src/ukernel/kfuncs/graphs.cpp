// Lists and trees of allocated objects. Their links are kept apart from the objects, where no
// program can break them. A head's field holds only the number of its Container, which owns one
// reference to each of its objects.

#include <list>
#include <set>

#include "ukernel/helpers/define.h"
#include "ukernel/kfuncs/red_black_tree.h"
#include "ukernel/world/allocations.h"

namespace skep::ukernel {
namespace {

struct Container {
  using List = std::list<std::uint64_t>;

  List list;
  std::map<std::uint64_t, List::iterator> listed;  // By the node's address, as the next is.
  std::map<std::uint64_t, TreeNode> nodes;
  RedBlackTree tree;
};

class Containers {
 public:
  explicit Containers(World& world) : allocations_(world.part<Allocations>()) {}

  Container& at(Thread& thread, Address head) {
    std::uint8_t* place = thread.reach(head, sizeof(std::uint64_t), Access::kWrite);
    if (place == nullptr) refuse("this is not the head of a list or a tree");
    if (!all_.contains(read_unaligned<std::uint64_t>(place))) {
      const std::uint64_t id =
          allocations_.make({.bytes = 1, .on_free = std::bind_front(&Containers::destroy, this)});
      if (id == 0) refuse("the kernel's memory is full");
      write_unaligned(place, id);
    }
    return all_[read_unaligned<std::uint64_t>(place)];
  }

  // A node that is in a container already cannot go in another, and the reference is then dropped.
  bool claim(std::uint64_t node) {
    if (allocations_.find(node) == nullptr) refuse("this node is not in an allocated object");
    const bool is_free = linked_.insert(node).second;
    if (!is_free) allocations_.release(node);
    return is_free;
  }

  KernelPointer let_go(std::uint64_t node) {
    linked_.erase(node);
    return {node};
  }

 private:
  void destroy(std::uint64_t id) {
    const auto dead = all_.extract(id);
    if (!dead) return;
    for (const std::uint64_t node : dead.mapped().list) allocations_.release(let_go(node).address);
    for (const auto& [node, links] : dead.mapped().nodes)
      allocations_.release(let_go(node).address);
  }

  Allocations& allocations_;
  std::map<std::uint64_t, Container> all_;
  std::set<std::uint64_t> linked_;
};

Containers& containers_of(Thread& thread) { return thread.world().part<Containers>(); }
Container& container_at(Thread& thread, Address head) {
  return containers_of(thread).at(thread, head);
}

std::int64_t link_before(Thread& thread, Container& container, Container::List::iterator next,
                         KernelPointer node) {
  if (!containers_of(thread).claim(node.address)) return -EINVAL;
  container.listed[node.address] = container.list.insert(next, node.address);
  return 0;
}

template <bool kAtFront>
std::int64_t push_node(Thread& thread, Address head, KernelPointer node) {
  Container& container = container_at(thread, head);
  return link_before(thread, container, kAtFront ? container.list.begin() : container.list.end(),
                     node);
}

std::int64_t add_after(Thread& thread, Address head, KernelPointer node, KernelPointer previous) {
  Container& container = container_at(thread, head);
  const auto found = container.listed.find(previous.address);
  if (found != container.listed.end())
    return link_before(thread, container, std::next(found->second), node);
  thread.world().part<Allocations>().release(node.address);
  return -EINVAL;
}

template <bool kAtFront>
KernelPointer peek_node(Thread& thread, Address head) {
  const Container::List& list = container_at(thread, head).list;
  return {list.empty() ? 0 : kAtFront ? list.front() : list.back()};
}

KernelPointer unlist(Thread& thread, Address head, KernelPointer node) {
  Container& container = container_at(thread, head);
  const auto found = container.listed.extract(node.address);
  if (!found) return {};
  container.list.erase(found.mapped());
  return containers_of(thread).let_go(node.address);
}

template <bool kAtFront>
KernelPointer pop_node(Thread& thread, Address head) {
  return unlist(thread, head, peek_node<kAtFront>(thread, head));
}

template <bool kAtFront>
std::uint64_t is_at_end(Thread& thread, Address head, KernelPointer node) {
  return peek_node<kAtFront>(thread, head).address == node.address;
}

std::uint64_t is_list_empty(Thread& thread, Address head) {
  return container_at(thread, head).list.empty();
}

KernelPointer address_of_node(const TreeNode* node) {
  return {node == nullptr ? 0 : node->address};
}

TreeNode* find_tree_node(Thread& thread, Address root, std::uint64_t address) {
  std::map<std::uint64_t, TreeNode>& nodes = container_at(thread, root).nodes;
  const auto found = nodes.find(address);
  return found == nodes.end() ? nullptr : &found->second;
}

// An unverified callback could change or free the tree, so nothing of it is held across a call.
std::int64_t add_to_tree(Thread& thread, Address root, KernelPointer node, Callback is_less) {
  std::uint64_t parent = 0;
  std::size_t side = 0;
  for (const TreeNode* at = container_at(thread, root).tree.root(); at != nullptr;) {
    parent = at->address;
    side = (thread.call(*is_less.routine, {node.address, parent}, {}) & 0xff) != 0 ? 0 : 1;
    const TreeNode* compared = find_tree_node(thread, root, parent);
    if (compared == nullptr || !thread.charge(1)) refuse("the tree changed while a node was added");
    at = compared->children.at(side);
  }
  if (!containers_of(thread).claim(node.address)) return -EINVAL;
  Container& container = container_at(thread, root);
  container.tree.insert(container.nodes[node.address] = {node.address},
                        find_tree_node(thread, root, parent), side);
  return 0;
}

KernelPointer remove_from_tree(Thread& thread, Address root, KernelPointer node) {
  TreeNode* found = find_tree_node(thread, root, node.address);
  if (found == nullptr) return {};
  container_at(thread, root).tree.erase(*found);
  container_at(thread, root).nodes.erase(node.address);
  return containers_of(thread).let_go(node.address);
}

KernelPointer tree_root(Thread& thread, Address root) {
  return address_of_node(container_at(thread, root).tree.root());
}

KernelPointer tree_first(Thread& thread, Address root) {
  return address_of_node(RedBlackTree::leftmost(container_at(thread, root).tree.root()));
}

template <std::size_t kSide>
KernelPointer tree_child(Thread& thread, Address root, KernelPointer node) {
  const TreeNode* found = find_tree_node(thread, root, node.address);
  return address_of_node(found == nullptr ? nullptr : found->children[kSide]);
}

}  // namespace

std::vector<Helper> graph_kfuncs() {
  return {
      kfunc<push_node<true>, kInWorld>("bpf_list_push_front"),
      kfunc<push_node<false>, kInWorld>("bpf_list_push_back"),
      kfunc<pop_node<true>, kInWorld>("bpf_list_pop_front"),
      kfunc<pop_node<false>, kInWorld>("bpf_list_pop_back"),
      kfunc<peek_node<true>, kInWorld>("bpf_list_front"),
      kfunc<peek_node<false>, kInWorld>("bpf_list_back"),
      kfunc<is_at_end<true>, kInWorld>("bpf_list_is_first"),
      kfunc<is_at_end<false>, kInWorld>("bpf_list_is_last"),
      kfunc<is_list_empty, kInWorld>("bpf_list_empty"),
      kfunc<add_after, kInWorld>("bpf_list_add"),
      kfunc<unlist, kInWorld>("bpf_list_del"),
      kfunc<add_to_tree, kInWorld>("bpf_rbtree_add", {.calls_back_with_kernel = true}),
      kfunc<remove_from_tree, kInWorld>("bpf_rbtree_remove"),
      kfunc<tree_first, kInWorld>("bpf_rbtree_first"),
      kfunc<tree_root, kInWorld>("bpf_rbtree_root"),
      kfunc<tree_child<0>, kInWorld>("bpf_rbtree_left"),
      kfunc<tree_child<1>, kInWorld>("bpf_rbtree_right"),
  };
}

}  // namespace skep::ukernel
