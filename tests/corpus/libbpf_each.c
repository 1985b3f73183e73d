// As load_all.cpp, but through libbpf, which is linked in from source with the wrappers below:
//
//   libbpf-each BTF KALLSYMS OBJ...
//
// Only the program in question is loaded with log level 4.

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "btf.h"
#include "libbpf.h"

static struct btf* kernel_types;
static const char* symbols;
static char complaint[256];

struct btf* __wrap_btf__load_vmlinux_btf(void) { return kernel_types; }

void __real_btf__free(struct btf* types);
void __wrap_btf__free(struct btf* types) {
  if (types != kernel_types) __real_btf__free(types);
}

// The kernel's configuration is empty, as it was for the corpus's records.
gzFile __wrap_gzopen64(const char* path, const char* mode) {
  return gzdopen(open("/dev/null", O_RDONLY), mode);
}

FILE* __real_fopen64(const char* path, const char* mode);
FILE* __wrap_fopen64(const char* path, const char* mode) {
  return __real_fopen64(strcmp(path, "/proc/kallsyms") == 0 ? symbols : path, mode);
}

// libbpf would ask this machine's kernel, with a kprobe.
int __wrap_probe_kern_syscall_wrapper(int token) { return 1; }

static int keep_complaint(enum libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_WARN && complaint[0] == '\0') {
    vsnprintf(complaint, sizeof complaint, format, arguments);
    complaint[strcspn(complaint, "\t\n")] = '\0';
  }
  return 0;
}

// Returns whether the object has such a program.
static int load_alone(const char* path, int index) {
  complaint[0] = '\0';
  struct bpf_object* object = bpf_object__open_file(path, NULL);
  if (object == NULL) {
    printf("%s\t*\t\t%s\n", path, complaint);
    return 0;
  }
  struct bpf_program *program, *chosen = NULL;
  bpf_object__for_each_program(program, object) {
    if (index-- == 0) chosen = program;
    bpf_program__set_autoload(program, program == chosen);
  }
  struct bpf_map* map;
  bpf_object__for_each_map(map, object) {
    bpf_map__set_pin_path(map, NULL);
    // Users of cilium/ebpf give the records' type as the value's, whose size Linux would refuse.
    if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF) bpf_map__set_value_size(map, 0);
  }
  if (chosen != NULL) {
    // The instructions do not depend on the type, which an application would have to give.
    const int is_typed = bpf_program__type(chosen) != BPF_PROG_TYPE_UNSPEC;
    if (!is_typed) bpf_program__set_type(chosen, BPF_PROG_TYPE_SOCKET_FILTER);
    bpf_program__set_log_level(chosen, 4);
    complaint[0] = '\0';
    const int failed = bpf_object__load(object);
    printf("%s\t%s\t%s\t%s\n", path, bpf_program__name(chosen), is_typed ? "" : "untyped",
           failed ? complaint : "");
  }
  bpf_object__close(object);
  return chosen != NULL;
}

int main(int argc, char** argv) {
  libbpf_set_print(keep_complaint);
  kernel_types = argc < 3 ? NULL : btf__parse(argv[1], NULL);
  if (kernel_types == NULL) return 2;
  symbols = argv[2];
  for (int argument = 3; argument < argc; ++argument) {
    for (int index = 0; load_alone(argv[argument], index); ++index) {
    }
  }
  return 0;
}
