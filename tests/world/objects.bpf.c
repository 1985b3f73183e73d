#include "expect.h"

// These are newer than Debian 12's headers.
struct bpf_list_head {
  __u64 opaque[2];
};
struct bpf_list_node {
  __u64 opaque[3];
};
struct bpf_rb_root {
  __u64 opaque[2];
};
struct bpf_rb_node {
  __u64 opaque[4];
};
struct bpf_refcount {
  __u32 opaque;
};
struct bpf_res_spin_lock {
  __u32 opaque;
};
struct bpf_iter_num {
  __u64 opaque;
};
struct bpf_iter_bits {
  __u64 opaque[2];
};

typedef struct bpf_list_head List;
typedef struct bpf_list_node* Link;
typedef struct bpf_rb_root Tree;
typedef struct bpf_rb_node* Node;

extern void* bpf_obj_new(__u64) __ksym;
extern void bpf_obj_drop(void*) __ksym;
extern void* bpf_obj_new_impl(__u64, void*) __ksym;
extern void bpf_obj_drop_impl(void*, void*) __ksym;
extern void* bpf_percpu_obj_new(__u64) __ksym;
extern void bpf_percpu_obj_drop(void*) __ksym;
extern void* bpf_refcount_acquire(void*) __ksym;
extern int bpf_list_push_front(List*, Link) __ksym;
extern int bpf_list_push_back(List*, Link) __ksym;
extern int bpf_list_add(List*, Link, Link) __ksym;
extern Link bpf_list_pop_front(List*) __ksym;
extern Link bpf_list_pop_back(List*) __ksym;
extern Link bpf_list_front(List*) __ksym;
extern Link bpf_list_back(List*) __ksym;
extern Link bpf_list_del(List*, Link) __ksym;
extern bool bpf_list_empty(List*) __ksym;
extern bool bpf_list_is_first(List*, Link) __ksym;
extern bool bpf_list_is_last(List*, Link) __ksym;
extern int bpf_rbtree_add(Tree*, Node, bool (*)(Node, const struct bpf_rb_node*)) __ksym;
extern Node bpf_rbtree_remove(Tree*, Node) __ksym;
extern Node bpf_rbtree_first(Tree*) __ksym;
extern Node bpf_rbtree_root(Tree*) __ksym;
extern Node bpf_rbtree_left(Tree*, Node) __ksym;
extern Node bpf_rbtree_right(Tree*, Node) __ksym;
extern int bpf_iter_num_new(struct bpf_iter_num*, int, int) __ksym;
extern int* bpf_iter_num_next(struct bpf_iter_num*) __ksym;
extern void bpf_iter_num_destroy(struct bpf_iter_num*) __ksym;
extern int bpf_iter_bits_new(struct bpf_iter_bits*, const __u64*, __u32) __ksym;
extern int* bpf_iter_bits_next(struct bpf_iter_bits*) __ksym;
extern void bpf_iter_bits_destroy(struct bpf_iter_bits*) __ksym;
extern void bpf_throw(__u64) __ksym;
extern void __bpf_trap(void) __ksym;
extern void bpf_preempt_disable(void) __ksym;
extern void bpf_preempt_enable(void) __ksym;
extern void bpf_local_irq_save(unsigned long*) __ksym;
extern void bpf_local_irq_restore(unsigned long*) __ksym;
extern int bpf_res_spin_lock(struct bpf_res_spin_lock*) __ksym;
extern void bpf_res_spin_unlock(struct bpf_res_spin_lock*) __ksym;
extern int bpf_res_spin_lock_irqsave(struct bpf_res_spin_lock*, unsigned long*) __ksym;
extern void bpf_res_spin_unlock_irqrestore(struct bpf_res_spin_lock*, unsigned long*) __ksym;

#define NEW(Type) bpf_obj_new(bpf_core_type_id_local(Type))
#define ITEM(node, member) ((struct item*)((char*)(node) - offsetof(struct item, member)))
#define CONTAINS(member) __attribute__((btf_decl_tag("contains:item:" #member)))

struct item {
  long key;
  struct bpf_list_node link;
  struct bpf_rb_node node;
  struct bpf_refcount count;
};

struct count {
  long value;
};

struct holder {
  struct bpf_spin_lock lock;
  struct bpf_list_head list CONTAINS(link);
  struct bpf_rb_root tree CONTAINS(node);
  struct item __attribute__((btf_type_tag("kptr"))) * item;
  struct count __attribute__((btf_type_tag("percpu_kptr"))) * counts;
};

MAP(holders, BPF_MAP_TYPE_ARRAY, int, struct holder, 1);

#define HOLDER(name)                                              \
  struct holder* name = bpf_map_lookup_elem(&holders, &(int){0}); \
  REQUIRE(name)

static __always_inline int push(struct holder* holder, long key, bool at_front) {
  struct item* item = NEW(struct item);
  REQUIRE(item);
  item->key = key;
  bpf_spin_lock(&holder->lock);
  at_front ? bpf_list_push_front(&holder->list, &item->link)
           : bpf_list_push_back(&holder->list, &item->link);
  bpf_spin_unlock(&holder->lock);
  return 0;
}

static __always_inline long pop(struct holder* holder, bool at_front) {
  bpf_spin_lock(&holder->lock);
  Link link = at_front ? bpf_list_pop_front(&holder->list) : bpf_list_pop_back(&holder->list);
  bpf_spin_unlock(&holder->lock);
  if (!link) return -1;
  const long key = ITEM(link, link)->key;
  bpf_obj_drop(ITEM(link, link));
  return key;
}

SEC("tc") int lists(void* ctx) {
  HOLDER(holder);
  push(holder, 2, true);
  push(holder, 3, false);
  push(holder, 1, true);
  struct item* extra = NEW(struct item);
  REQUIRE(extra);
  extra->key = 9;
  bpf_spin_lock(&holder->lock);
  Link first = bpf_list_front(&holder->list);
  Link last = bpf_list_back(&holder->list);
  if (!first || !last) {
    bpf_spin_unlock(&holder->lock);
    bpf_obj_drop(extra);
    return -__LINE__;
  }
  const int facts = bpf_list_is_first(&holder->list, first) * 1000 +
                    bpf_list_is_last(&holder->list, first) * 100 +
                    bpf_list_is_last(&holder->list, last) * 10 + bpf_list_empty(&holder->list);
  bpf_list_add(&holder->list, &extra->link, first);
  Link deleted = bpf_list_del(&holder->list, last);
  bpf_spin_unlock(&holder->lock);
  REQUIRE(deleted);
  EXPECT(ITEM(deleted, link)->key, 3);
  bpf_obj_drop(ITEM(deleted, link));
  EXPECT(facts, 1010);
  EXPECT(pop(holder, false), 2);
  EXPECT(pop(holder, true), 1);
  EXPECT(pop(holder, true), 9);
  EXPECT(pop(holder, true), -1);
  return wrong;
}

static bool is_less(Node a, const struct bpf_rb_node* b) {
  return ITEM(a, node)->key < ITEM(b, node)->key;
}

__u32 seed = 1;
__u32 shape;  // Of all that was seen on the ways down the tree.

// Each round adds a node, or else removes one that it finds by a random way from the root.
static __always_inline int change_tree(void) {
  HOLDER(holder);
  const __u32 chance = (seed = seed * 1664525 + 1013904223) >> 8;
  if (chance % 5 < 3) {
    struct item* item = NEW(struct item);
    REQUIRE(item);
    item->key = chance % 1000;
    bpf_spin_lock(&holder->lock);
    bpf_rbtree_add(&holder->tree, &item->node, is_less);
    bpf_spin_unlock(&holder->lock);
    return 0;
  }
  bpf_spin_lock(&holder->lock);
  Node least = bpf_rbtree_first(&holder->tree);
  if (least) shape += ITEM(least, node)->key;
  Node at = bpf_rbtree_root(&holder->tree);
  for (int depth = 0; at && depth < (chance >> 16 & 7); ++depth) {
    shape = shape * 31 + ITEM(at, node)->key;
    Node next = chance >> depth & 1 ? bpf_rbtree_left(&holder->tree, at)
                                    : bpf_rbtree_right(&holder->tree, at);
    if (!next) break;
    at = next;
  }
  Node removed = at ? bpf_rbtree_remove(&holder->tree, at) : NULL;
  bpf_spin_unlock(&holder->lock);
  if (removed) bpf_obj_drop(ITEM(removed, node));
  return 0;
}

static long take_turn(__u32 round, void* data) { return change_tree() != 0; }

SEC("tc") int trees(void* ctx) { return bpf_loop(400, take_turn, NULL, 0); }

SEC("tc") int shared(void* ctx) {
  HOLDER(holder);
  struct item* item = bpf_obj_new_impl(bpf_core_type_id_local(struct item), NULL);
  REQUIRE(item);
  EXPECT(item->key, 0);
  __sync_fetch_and_add(&item->key, 5);
  struct item* again = bpf_refcount_acquire(item);
  struct item* kept = bpf_refcount_acquire(item);
  bpf_spin_lock(&holder->lock);
  const int first = bpf_list_push_back(&holder->list, &item->link);
  const int second = bpf_list_push_back(&holder->list, &again->link);
  bpf_spin_unlock(&holder->lock);
  struct item* old = bpf_kptr_xchg(&holder->item, kept);
  if (old) bpf_obj_drop_impl(old, NULL);
  EXPECT(first, 0);
  EXPECT(second, -EINVAL);
  EXPECT(pop(holder, true), 5);
  EXPECT(pop(holder, true), -1);
  return wrong;
}

SEC("tc") int peek(void* ctx) {
  HOLDER(holder);
  struct item* item = holder->item;
  return item ? item->key : -1;
}

SEC("tc") int per_cpu(void* ctx) {
  HOLDER(holder);
  void* made = bpf_percpu_obj_new(bpf_core_type_id_local(struct count));
  REQUIRE(made);
  void* old = bpf_kptr_xchg(&holder->counts, made);
  if (old) bpf_percpu_obj_drop(old);
  struct count* counts = holder->counts;
  REQUIRE(counts);
  ((struct count*)bpf_this_cpu_ptr(counts))->value = 4;
  struct count* own = bpf_per_cpu_ptr(counts, bpf_get_smp_processor_id());
  REQUIRE(own);
  EXPECT(own->value, 4);
  EXPECT(bpf_per_cpu_ptr(counts, 100000) != NULL, false);
  return wrong;
}

static __always_inline long add_up(int start, int end, int status) {
  struct bpf_iter_num numbers;
  long sum = 0;
  EXPECT(bpf_iter_num_new(&numbers, start, end), status);
  for (int* each; (each = bpf_iter_num_next(&numbers));) sum += *each;
  bpf_iter_num_destroy(&numbers);
  return sum;
}

static __always_inline long add_bits(const __u64* words, __u32 count, int status) {
  struct bpf_iter_bits bits;
  long sum = 0;
  EXPECT(bpf_iter_bits_new(&bits, words, count), status);
  for (int* each; (each = bpf_iter_bits_next(&bits));) sum += *each;
  bpf_iter_bits_destroy(&bits);
  return sum;
}

__u64 words[2] = {0x12, 1};

SEC("syscall") int iterators(void* ctx) {
  EXPECT(add_up(-3, 6, 0), 9);
  EXPECT(add_up(4, 4, 0), 0);
  EXPECT(add_up(5, 4, -EINVAL), 0);
  EXPECT(add_up(0, 0x7fffffff, -E2BIG), 0);
  EXPECT(add_up(-0x7fffffff - 1, -0x7fffffff, 0), -0x80000000L);
  EXPECT(add_bits(words, 2, 0), 1 + 4 + 64);
  EXPECT(add_bits(words, 0, -EINVAL), 0);
  EXPECT(add_bits(words, 512, -E2BIG), 0);
  EXPECT(add_bits((void*)8, 1, -EFAULT), 0);
  return wrong;
}

__u64 cookie;

static __noinline int maybe_throw(void) {
  if (cookie) bpf_throw(cookie);
  return 1;
}

SEC("tc") int throws(void* ctx) { return maybe_throw() + 1; }

__noinline int caught(__u64 thrown) { return thrown + 100; }

SEC("tc") __attribute__((btf_decl_tag("exception_callback:caught"))) int catches(void* ctx) {
  return maybe_throw() + 1;
}

SEC("?tc") int traps(void* ctx) {
  __bpf_trap();
  return 0;
}

struct guarded {
  struct bpf_res_spin_lock lock;
};

MAP(guards, BPF_MAP_TYPE_ARRAY, int, struct guarded, 1);

SEC("tc") int locks(void* ctx) {
  struct guarded* one = bpf_map_lookup_elem(&guards, &(int){0});
  struct guarded* same = bpf_map_lookup_elem(&guards, &(int){0});
  unsigned long flags;
  REQUIRE(one && same);
  REQUIRE(!bpf_res_spin_lock(&one->lock));
  const int again = bpf_res_spin_lock(&same->lock);
  if (!again) bpf_res_spin_unlock(&same->lock);
  bpf_res_spin_unlock(&one->lock);
  REQUIRE(!bpf_res_spin_lock_irqsave(&one->lock, &flags));
  bpf_res_spin_unlock_irqrestore(&one->lock, &flags);
  bpf_preempt_disable();
  bpf_local_irq_save(&flags);
  bpf_local_irq_restore(&flags);
  bpf_preempt_enable();
  EXPECT(again, -EDEADLK);
  return wrong;
}

MAP(counted, BPF_MAP_TYPE_HASH, int, int, 8);
extern __s64 bpf_map_sum_elem_count(const void* map) __ksym;

SEC("syscall") int counts_elements(void* ctx) { return bpf_map_sum_elem_count(&counted); }
