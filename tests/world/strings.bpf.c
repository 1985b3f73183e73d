#include "expect.h"

extern int bpf_strlen(const char*) __ksym;
extern int bpf_strnlen(const char*, size_t) __ksym;
extern int bpf_strcmp(const char*, const char*) __ksym;
extern int bpf_strcasecmp(const char*, const char*) __ksym;
extern int bpf_strncasecmp(const char*, const char*, size_t) __ksym;
extern int bpf_strchr(const char*, char) __ksym;
extern int bpf_strnchr(const char*, size_t, char) __ksym;
extern int bpf_strchrnul(const char*, char) __ksym;
extern int bpf_strrchr(const char*, int) __ksym;
extern int bpf_strspn(const char*, const char*) __ksym;
extern int bpf_strcspn(const char*, const char*) __ksym;
extern int bpf_strstr(const char*, const char*) __ksym;
extern int bpf_strcasestr(const char*, const char*) __ksym;
extern int bpf_strnstr(const char*, const char*, size_t) __ksym;
extern int bpf_strncasestr(const char*, const char*, size_t) __ksym;
extern int bpf_stream_vprintk(int, const char*, const void*, __u32) __ksym;

char hello[] = "hello world";
char endless[65538];
const char* const unmapped = (const char*)-1;

static long fill(__u32 index, void* data) {
  if (index < sizeof endless - 1) endless[index] = 'a';
  return 0;
}

SEC("syscall") int searches(void* ctx) {
  EXPECT(bpf_strlen(hello), 11);
  EXPECT(bpf_strnlen(hello, 4), 4);
  EXPECT(bpf_strnlen(hello, 40), 11);
  EXPECT(bpf_strcmp(hello, "hello world"), 0);
  EXPECT(bpf_strcmp(hello, "hello"), 1);
  EXPECT(bpf_strcmp(hello, "help"), -1);
  EXPECT(bpf_strcasecmp(hello, "HELLO World"), 0);
  EXPECT(bpf_strcasecmp(hello, "HELP"), -1);
  EXPECT(bpf_strncasecmp(hello, "HELP", 3), 0);
  EXPECT(bpf_strncasecmp(hello, "HELP", 4), -1);
  EXPECT(bpf_strchr(hello, 'o'), 4);
  EXPECT(bpf_strchr(hello, 'x'), -ENOENT);
  EXPECT(bpf_strchr(hello, 0), 11);
  EXPECT(bpf_strnchr(hello, 4, 'o'), -ENOENT);
  EXPECT(bpf_strnchr(hello, 5, 'o'), 4);
  EXPECT(bpf_strnchr(hello, 11, 0), -ENOENT);
  EXPECT(bpf_strchrnul(hello, 'x'), 11);
  EXPECT(bpf_strrchr(hello, 'o'), 7);
  EXPECT(bpf_strrchr(hello, 'x'), -ENOENT);
  EXPECT(bpf_strrchr(hello, 0), 11);
  EXPECT(bpf_strspn(hello, "leh"), 4);
  EXPECT(bpf_strspn(hello, ""), 0);
  EXPECT(bpf_strcspn(hello, " w"), 5);
  EXPECT(bpf_strcspn(hello, "xyz"), 11);
  EXPECT(bpf_strstr(hello, "wor"), 6);
  EXPECT(bpf_strstr(hello, ""), 0);
  EXPECT(bpf_strstr(hello, "worlds"), -ENOENT);
  EXPECT(bpf_strcasestr(hello, "WOR"), 6);
  EXPECT(bpf_strnstr(hello, "lo", 5), 3);
  EXPECT(bpf_strnstr(hello, "lo", 4), -ENOENT);
  EXPECT(bpf_strncasestr(hello, "LO", 5), 3);
  return wrong;
}

SEC("syscall") int bad_strings(void* ctx) {
  bpf_loop(sizeof endless, fill, NULL, 0);
  EXPECT(bpf_strlen(NULL), -ERANGE);
  EXPECT(bpf_strlen(unmapped), -EFAULT);
  EXPECT(bpf_strlen(endless), -E2BIG);
  EXPECT(bpf_strcmp(hello, NULL), -ERANGE);
  EXPECT(bpf_strcmp(unmapped, hello), -EFAULT);
  EXPECT(bpf_strcmp(endless, endless), -E2BIG);
  EXPECT(bpf_strcmp(endless, hello), -1);
  EXPECT(bpf_strchr(endless, 'b'), -E2BIG);
  EXPECT(bpf_strchr(endless, 'a'), 0);
  EXPECT(bpf_strrchr(endless, 'a'), -E2BIG);
  EXPECT(bpf_strspn(hello, unmapped), -EFAULT);
  EXPECT(bpf_strstr(NULL, hello), -ERANGE);
  EXPECT(bpf_strstr(hello, unmapped), -EFAULT);
  return wrong;
}

#define PARSES(helper, text, base, length, number)                     \
  do {                                                                 \
    const char given[] = text;                                         \
    long parsed = 1;                                                   \
    EXPECT(helper(given, sizeof given, base, (void*)&parsed), length); \
    EXPECT(parsed, number);                                            \
  } while (0)

SEC("syscall") int numbers(void* ctx) {
  PARSES(bpf_strtol, " -42x", 0, 4, -42);
  PARSES(bpf_strtol, "0x1f", 0, 4, 31);
  PARSES(bpf_strtol, "017", 0, 3, 15);
  PARSES(bpf_strtol, "0xg", 0, 1, 0);
  PARSES(bpf_strtol, "ff", 16, 2, 255);
  PARSES(bpf_strtol, "+1", 10, -EINVAL, 0);
  PARSES(bpf_strtol, "1", 2, -EINVAL, 0);
  PARSES(bpf_strtol, "9223372036854775808", 10, -ERANGE, 0);
  PARSES(bpf_strtoul, "18446744073709551615", 10, 20, -1);
  PARSES(bpf_strtoul, "18446744073709551616", 10, -ERANGE, 0);
  PARSES(bpf_strtoul, "-1", 10, -EINVAL, 0);
  return wrong;
}

struct list_head {
  struct list_head *next, *prev;
};

char shown[256];

#define SHOWS(Type, value, flags, text)                                                 \
  do {                                                                                  \
    struct btf_ptr pointer = {.ptr = &value, .type_id = bpf_core_type_id_kernel(Type)}; \
    EXPECT(bpf_snprintf_btf(shown, sizeof shown, &pointer, sizeof pointer, flags),      \
           sizeof text - 1);                                                            \
    EXPECT_TEXT(shown, text);                                                           \
  } while (0)

struct bpf_insn instruction = {.code = 7, .dst_reg = 2, .imm = -5};
struct list_head head = {.next = (void*)0x10};
enum bpf_cmd command = BPF_PROG_LOAD;

SEC("syscall") int typed_values(void* ctx) {
  SHOWS(struct bpf_insn, instruction, BTF_F_COMPACT,
        "(struct bpf_insn){.code = (__u8)7,.dst_reg = (__u8)0x2,.imm = (__s32)-5,}");
  SHOWS(struct bpf_insn, instruction, BTF_F_COMPACT | BTF_F_NONAME | BTF_F_ZERO,
        "{7,0x2,0x0,0,-5,}");
  SHOWS(struct bpf_insn, instruction, 0,
        "(struct bpf_insn){\n .code = (__u8)7,\n .dst_reg = (__u8)0x2,\n .imm = (__s32)-5,\n}\n");
  SHOWS(struct list_head, head, BTF_F_COMPACT | BTF_F_PTR_RAW,
        "(struct list_head){.next = (struct list_head *)0x0000000000000010,}");
  SHOWS(enum bpf_cmd, command, BTF_F_COMPACT, "(enum bpf_cmd)BPF_PROG_LOAD");
  struct btf_ptr pointer = {.ptr = &head};
  EXPECT(bpf_snprintf_btf(shown, sizeof shown, &pointer, sizeof pointer, 16), -EINVAL);
  EXPECT(bpf_snprintf_btf(shown, sizeof shown, &pointer, sizeof pointer, 0), -EINVAL);
  pointer.type_id = 0xfffff;
  EXPECT(bpf_snprintf_btf(shown, sizeof shown, &pointer, sizeof pointer, 0), -ENOENT);
  return wrong;
}

SEC("syscall") int streams(void* ctx) {
  __u64 arguments[] = {7};
  EXPECT(bpf_stream_vprintk(1, "seen %d", arguments, sizeof arguments), 0);
  EXPECT(bpf_stream_vprintk(9, "seen %d", arguments, sizeof arguments), -ENOENT);
  return wrong;
}
