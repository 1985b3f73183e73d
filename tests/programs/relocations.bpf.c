// Every kind of CO-RE relocation, for the fuzzers. Its own types can stand for a kernel's.
#define SEC(name) __attribute__((section(name), used))

enum colour { RED, GREEN = 7 };
typedef long count_t;

struct inner {
  int numbers[4];
  union {
    char letter;
    unsigned flags : 3;
  };
} __attribute__((preserve_access_index));

struct outer {
  count_t count;
  struct inner inners[2];
  struct outer* next;
  enum colour colour;
} __attribute__((preserve_access_index));

SEC("raw_tp/any") int relocations(struct outer* outer) {
  long sum = outer->count + outer->inners[1].numbers[2] + outer->inners[0].letter;
  sum += __builtin_preserve_field_info(outer->inners[0].flags, 0);
  sum += __builtin_preserve_field_info(outer->inners[0].flags, 4);
  sum += __builtin_preserve_field_info(outer->inners[0].flags, 5);
  sum += __builtin_preserve_field_info(outer->colour, 1);
  sum += __builtin_preserve_field_info(outer->next, 2);
  sum += __builtin_preserve_field_info(outer->colour, 3);
  sum += __builtin_btf_type_id(*outer, 1);
  sum += __builtin_preserve_type_info(*(count_t*)0, 0);
  sum += __builtin_preserve_type_info(*(struct inner*)0, 1);
  sum += __builtin_preserve_type_info(*(struct outer*)0, 2);
  sum += __builtin_preserve_enum_value(*(enum colour*)GREEN, 1);
  return (int)sum;
}
