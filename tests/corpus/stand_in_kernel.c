// Preloaded into a loader, this answers bpf(2) in Linux's place. It grants everything, and prints
// each program that it is given:
//
//   LOAD log_level type attach_type flags attach_btf_id functions lines INSTRUCTION...
//
// with tabs between. An instruction is in hex. One that names a map has the map's description in
// place of its descriptor, and a frozen map's description has a checksum of its contents.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

// A map is a memory file that is named by its description, which so survives dup2(). The checksum
// of what was last stored lies past anything that a loader maps.
static const off_t kSumOffset = 1LL << 33;

struct Sum {
  unsigned value_bytes, checksum, is_frozen;
};

static struct Sum read_sum(int map) {
  struct Sum sum = {0};
  return pread(map, &sum, sizeof sum, kSumOffset) == sizeof sum ? sum : (struct Sum){0};
}

static int write_sum(int map, struct Sum sum) {
  return pwrite(map, &sum, sizeof sum, kSumOffset) == sizeof sum ? 0 : -1;
}

static int create_map(const union bpf_attr* request) {
  // Loaders name data sections differently, and may or may not make them mappable.
  const int is_data = strchr(request->map_name, '.') != NULL;
  char name[128];
  snprintf(name, sizeof name, "%s,type=%u,key=%u,value=%u,flags=%u",
           is_data ? "data" : request->map_name, request->map_type, request->key_size,
           request->value_size, request->map_flags & ~(is_data ? BPF_F_MMAPABLE : 0));
  const int map = memfd_create(name, MFD_CLOEXEC);
  write_sum(map, (struct Sum){.value_bytes = request->value_size});
  return map;
}

static int change_map(int command, const union bpf_attr* request) {
  struct Sum sum = read_sum(request->map_fd);
  if (command == BPF_MAP_FREEZE) sum.is_frozen = 1;
  if (command == BPF_MAP_UPDATE_ELEM)
    sum.checksum = crc32(0, (const Bytef*)(uintptr_t)request->value, sum.value_bytes);
  return write_sum(request->map_fd, sum);
}

static void print_map(int map) {
  char path[32], name[160] = "";
  snprintf(path, sizeof path, "/proc/self/fd/%d", map);
  if (readlink(path, name, sizeof name - 1) < 0) return;
  const char* start = name + strlen("/memfd:");
  printf("=%.*s", (int)strcspn(start, " "), start);
  if (read_sum(map).is_frozen) printf(",contents=%08x", read_sum(map).checksum);
}

static void print_program(const union bpf_attr* request) {
  printf("LOAD\t%u\t%u\t%u\t%u\t%u\t%u\t%u", request->log_level, request->prog_type,
         request->expected_attach_type, request->prog_flags, request->attach_btf_id,
         request->func_info_cnt, request->line_info_cnt);
  const struct bpf_insn* code = (const struct bpf_insn*)(uintptr_t)request->insns;
  for (const struct bpf_insn* at = code; at < code + request->insn_cnt; ++at) {
    const int names_map = at->code == (BPF_LD | BPF_IMM | BPF_DW) &&
                          (at->src_reg == BPF_PSEUDO_MAP_FD || at->src_reg == BPF_PSEUDO_MAP_VALUE);
    printf("\t%02x:%x:%x:%hx:%x", at->code, at->dst_reg, at->src_reg, at->off,
           names_map ? 0 : at->imm);
    if (names_map) print_map(at->imm);
  }
  putchar('\n');
  fflush(stdout);
}

static long answer(int command, const union bpf_attr* request) {
  switch (command) {
    case BPF_MAP_CREATE: return create_map(request);
    case BPF_MAP_UPDATE_ELEM:
    case BPF_MAP_FREEZE: return change_map(command, request);
    case BPF_PROG_LOAD: print_program(request); return memfd_create("program", MFD_CLOEXEC);
    case BPF_BTF_LOAD: return memfd_create("types", MFD_CLOEXEC);
    case BPF_BTF_GET_NEXT_ID: errno = ENOENT; return -1;  // There are no modules.
    case BPF_OBJ_GET_INFO_BY_FD:
    case BPF_PROG_BIND_MAP: return 0;
    default: errno = EINVAL; return -1;
  }
}

long syscall(long number, ...) {
  long arguments[6];
  va_list list;
  va_start(list, number);
  for (int index = 0; index < 6; ++index) arguments[index] = va_arg(list, long);
  va_end(list);
  if (number == SYS_bpf) return answer((int)arguments[0], (const union bpf_attr*)arguments[1]);
  long (*const real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
              arguments[5]);
}
