#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace skep::ukernel {

// Programs can walk a tree from its root, so it must take the shape that Linux's would.
struct TreeNode {
  std::uint64_t address = 0;
  TreeNode* parent = nullptr;
  std::array<TreeNode*, 2> children{};  // Left and right.
  bool is_red = true;
};

class RedBlackTree {
 public:
  TreeNode* root() const { return root_; }
  static TreeNode* leftmost(TreeNode* node);

  // As a child of `parent`, which must have none on that side; or as the first node.
  void insert(TreeNode& node, TreeNode* parent, std::size_t side);
  void erase(TreeNode& node);

 private:
  void replace(TreeNode& old, TreeNode* node);
  void rotate(TreeNode& node, std::size_t side);
  void restore_height(TreeNode* node, TreeNode* parent);

  TreeNode* root_ = nullptr;
};

}  // namespace skep::ukernel
