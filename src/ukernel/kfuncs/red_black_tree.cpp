// The textbook's algorithms, with each pair of mirrored cases written once, by side.

#include "ukernel/kfuncs/red_black_tree.h"

#include <utility>

namespace skep::ukernel {
namespace {

bool is_red(const TreeNode* node) { return node != nullptr && node->is_red; }
std::size_t side_in_parent(const TreeNode& node) {
  return node.parent->children[1] == &node ? 1 : 0;
}

void adopt(TreeNode& parent, std::size_t side, TreeNode* child) {
  parent.children.at(side) = child;
  if (child != nullptr) child->parent = &parent;
}

}  // namespace

TreeNode* RedBlackTree::leftmost(TreeNode* node) {
  while (node != nullptr && node->children[0] != nullptr) node = node->children[0];
  return node;
}

void RedBlackTree::replace(TreeNode& old, TreeNode* node) {
  (old.parent == nullptr ? root_ : old.parent->children.at(side_in_parent(old))) = node;
  if (node != nullptr) node->parent = old.parent;
}

// The node goes down on that side.
void RedBlackTree::rotate(TreeNode& node, std::size_t side) {
  TreeNode& riser = *node.children.at(1 - side);
  replace(node, &riser);
  adopt(node, 1 - side, riser.children.at(side));
  adopt(riser, side, &node);
}

void RedBlackTree::insert(TreeNode& node, TreeNode* parent, std::size_t side) {
  if (parent == nullptr) root_ = &node;
  if (parent != nullptr) adopt(*parent, side, &node);
  for (TreeNode* at = &node; is_red(at->parent);) {
    TreeNode& grandparent = *at->parent->parent;
    const std::size_t own = side_in_parent(*at->parent);
    grandparent.is_red = true;
    if (TreeNode* uncle = grandparent.children.at(1 - own); is_red(uncle)) {
      uncle->is_red = at->parent->is_red = false;
      at = &grandparent;
      continue;
    }
    if (side_in_parent(*at) != own) rotate(*at->parent, own);
    grandparent.children.at(own)->is_red = false;
    rotate(grandparent, 1 - own);
    break;
  }
  root_->is_red = false;
}

void RedBlackTree::erase(TreeNode& node) {
  const auto [left, right] = node.children;
  // A node with two children trades places with the next, which has at most one.
  TreeNode& leaving = left != nullptr && right != nullptr ? *leftmost(right) : node;
  TreeNode* orphan = leaving.children[leaving.children[0] == nullptr ? 1 : 0];
  TreeNode* parent = leaving.parent == &node ? &leaving : leaving.parent;
  replace(leaving, orphan);
  const bool was_red = std::exchange(leaving.is_red, node.is_red);
  if (&leaving != &node) {
    replace(node, &leaving);
    for (const std::size_t side : {0, 1}) adopt(leaving, side, node.children.at(side));
  }
  if (!was_red) restore_height(orphan, parent);
}

// Paths through `node`, which may be null, have one black node too few.
void RedBlackTree::restore_height(TreeNode* node, TreeNode* parent) {
  while (parent != nullptr && !is_red(node)) {
    const std::size_t own = parent->children[0] == node ? 0 : 1;
    const auto sibling = [&]() -> TreeNode& { return *parent->children.at(1 - own); };
    if (sibling().is_red) {
      std::swap(sibling().is_red, parent->is_red);
      rotate(*parent, own);
    }
    if (!is_red(sibling().children[0]) && !is_red(sibling().children[1])) {
      sibling().is_red = true;
      node = std::exchange(parent, parent->parent);
      continue;
    }
    if (!is_red(sibling().children.at(1 - own))) {
      std::swap(sibling().is_red, sibling().children.at(own)->is_red);
      rotate(sibling(), 1 - own);
    }
    sibling().is_red = std::exchange(parent->is_red, false);
    sibling().children.at(1 - own)->is_red = false;
    rotate(*parent, own);
    return;
  }
  if (node != nullptr) node->is_red = false;
}

}  // namespace skep::ukernel
