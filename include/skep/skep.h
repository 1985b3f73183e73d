/* skep: links, verifies and runs compiled BPF objects, in the Linux kernel or without it.
 *
 * A struct that starts with `size` may grow in later releases. Set that to its sizeof, and zero
 * what you do not use. A pointer to options may be NULL for the defaults.
 *
 * Handles may be closed in any order, and closing NULL does nothing. Any thread may use any handle,
 * but an object or a runner serves one thread at a time. Callbacks must not throw or longjmp. */
#ifndef SKEP_SKEP_H
#define SKEP_SKEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum skep_status {
  SKEP_OK = 0,
  SKEP_REFUSED = 1,   /* The verifier, an engine or a map said no. */
  SKEP_FAILED = 2,    /* Bad input, or a failing system. */
  SKEP_NOT_FOUND = 3, /* A map has no such key, or no more. */
  SKEP_FAULT = 4      /* A check stopped the program. */
} skep_status;

/* Why this thread's last call that did not return SKEP_OK failed. It lasts until the next such. */
const char* skep_last_error(void);

/* If that was a verifier's rejection, its log, which traces the instructions; or else "". */
const char* skep_last_log(void);

/* Such as "0.1.0". */
const char* skep_version(void);

/* Objects: compiled BPF files, as plain data. */

typedef struct skep_object skep_object;

skep_status skep_object_open(const char* path, skep_object** object);

/* It copies the bytes. `name` stands for them in messages. */
skep_status skep_object_open_memory(const void* bytes, size_t size, const char* name,
                                    skep_object** object);

/* A library comes in only if something refers to it. The inputs' settings do not carry over. */
skep_status skep_object_link(skep_object* const* objects, size_t object_count,
                             skep_object* const* libraries, size_t library_count,
                             skep_object** linked);

/* NULL past the last. */
const char* skep_object_program_name(const skep_object* object, size_t index);

/* A global's first value, as JSON. It is checked when the object is verified or loaded. */
skep_status skep_object_set(skep_object* object, const char* variable, const char* json);

/* Likewise, a map's size. */
skep_status skep_object_set_max_entries(skep_object* object, const char* map, uint32_t entries);

/* The first value of a global, or of a whole data section such as ".rodata", to be changed in
 * place. `size` must be its size. skep_object_set has the last word. It lasts as long as the
 * object. */
skep_status skep_object_data(skep_object* object, const char* name, size_t size, void** data);

void skep_object_close(skep_object* object);

/* Verifying: what a kernel would say, without asking it. */

typedef struct skep_verify_options {
  size_t size;
  const char* kernel;  /* A version such as "5.10", or a kernel's file; by default the newest. */
  const char* btf;     /* A path or "none"; by default that file's, or the running kernel's. */
  const char* kconfig; /* Likewise. */
  const char* arch;    /* "x86-64", the default, or "arm64". */
  const char* target;  /* What the named program traces, in place of its section's target. */
  uint32_t cpus;       /* Of the kernel's machine; by default 1. */

  /* These decide only what counts as "passed". */
  double budget; /* The highest percentage of the limit that passes; by default any. */
  bool strict;   /* Borrowed types fail, and so does a SEC("?...") program that does not load. */
} skep_verify_options;

typedef enum skep_answer { SKEP_ACCEPT = 0, SKEP_REJECT = 1, SKEP_UNKNOWN = 2 } skep_answer;

typedef struct skep_verdict {
  size_t size;
  skep_answer answer;
  uint32_t processed_insns; /* Of the budget of 1,000,000. */
  const char* message;      /* It lasts until the object is verified again, or closed. */
  bool borrowed;            /* It rests on the types or configuration of the running kernel. */
  bool estimated;           /* The kernel is a vendor's, of which skep knows only what is public. */
  bool passed;              /* It is accepted, and meets `budget` and `strict`. */
} skep_verdict;

/* A rejection is an answer, and so returns SKEP_OK. Here and below, a program's name may be NULL if
 * the object has just one. */
skep_status skep_verify(skep_object* object, const char* program,
                        const skep_verify_options* options, skep_verdict* verdict);

/* The JSON that `skep verify --explain --json` prints: each verdict, with the functions, loops and
 * lines that used the budget, and what kept paths from being pruned. Here a NULL `program` stands
 * for the whole object, with the faults that belong to no single program, and `kernel` may be a
 * list, such as "5.10,6.1". The text lasts until the object is explained again, or closed. */
skep_status skep_explain(skep_object* object, const char* program,
                         const skep_verify_options* options, const char** json);

/* Your own helpers and program types, for the JIT and the interpreter. */

typedef struct skep_call skep_call;

/* It takes the place of any of skep's with that number, but cannot be bpf_tail_call or bpf_loop.
 * Numbers from 1000 to 2^24 - 1 are free of Linux's. */
typedef struct skep_helper {
  uint32_t number;
  uint64_t (*function)(skep_call* call, const uint64_t arguments[5], void* data);
  void* data;
} skep_helper;

/* Checks a pointer that the program passed, as an argument or inside memory that this has already
 * returned. NULL unless the pointer's own object holds all of those bytes; the run then faults once
 * the helper returns. The run is charged a step for each 8 bytes. */
void* skep_call_memory(skep_call* call, uint64_t address, size_t size, bool writes);

/* Makes the run fault once the helper returns. */
void skep_call_fault(skep_call* call, const char* cause);

/* Programs whose section starts with `section` get a pointer to a copy of the context, which they
 * may change, and its size. They may call only the helpers listed, or any if `helpers` is NULL.
 * A list marks the engine as one for untrusted code: see the last two of skep_engine_options. */
typedef struct skep_program_type {
  const char* section;
  const uint32_t* helpers;
  size_t helper_count;
} skep_program_type;

/* Engines. */

typedef struct skep_engine skep_engine;

typedef enum skep_engine_kind {
  SKEP_JIT = 0,
  SKEP_INTERPRETER = 1,
  SKEP_KERNEL = 2
} skep_engine_kind;

/* The JIT and the interpreter refuse what the newest kernel would reject. A program with a helper
 * or a type of yours cannot be verified, and relies on the checks while it runs. */
typedef struct skep_engine_options {
  size_t size;
  skep_engine_kind kind;
  bool unchecked;         /* Leaves those checks out, and so refuses what is not verified. */
  bool skip_verification; /* With `unchecked`, a bad program can corrupt the process. */
  int64_t max_steps;      /* Of a checked run; by default 2,000,000,000. */
  const char* btf;        /* As in skep_verify_options. */
  const char* kconfig;
  const skep_helper* helpers; /* Both lists are copied. */
  size_t helper_count;
  const skep_program_type* program_types;
  size_t program_type_count;

  /* If a type has a list of helpers, programs in sections that are of no type of yours are refused,
   * since no list would bind them. This lets them load. */
  bool allow_other_sections;

  /* A map or program that could take the engine past this is refused. Maps count as if full. By
   * default it is 256 MiB if a type has a list of helpers, and otherwise unlimited (UINT64_MAX). */
  uint64_t max_memory;

  /* Programs see a made-up task, clock and random numbers, the same on every run, as in a test. */
  bool simulated;

  /* The other engines ignore these two, which are folders of a BPF file system. */
  const char* pin_folder; /* Keeps the maps that say LIBBPF_PIN_BY_NAME; by default none is kept. */
  const char* token_folder; /* Delegates BPF, to a process without capabilities of its own. */

  /* Hears of what is probably wrong, but is no failure. It must not call skep. */
  void (*notice)(const char* text, void* data);
  void* notice_data;
} skep_engine_options;

skep_status skep_engine_open(const skep_engine_options* options, skep_engine** engine);
void skep_engine_close(skep_engine* engine);

/* Instances: an object on an engine, with maps of its own. Each program and map is made when it is
 * first needed, and its handle belongs to the instance. */

typedef struct skep_instance skep_instance;
typedef struct skep_program skep_program;
typedef struct skep_map skep_map;

skep_status skep_load(skep_engine* engine, const skep_object* object, skep_instance** instance);
skep_status skep_instance_program(skep_instance* instance, const char* name,
                                  skep_program** program);

/* A data section, such as ".bss", is a map too. */
skep_status skep_instance_map(skep_instance* instance, const char* name, skep_map** map);

/* The `section` of its type, if that is one of yours; or else Linux's name, such as "xdp". It lasts
 * as long as the program's handle. */
const char* skep_program_type_name(const skep_program* program);

/* `size` must be the variable's. Where skep_instance_data gives no address, a write must not
 * overlap a run that changes globals. */
skep_status skep_global_read(skep_instance* instance, const char* name, void* value, size_t size);
skep_status skep_global_write(skep_instance* instance, const char* name, const void* value,
                              size_t size);

/* 0 and false if there is none of that name. */
size_t skep_global_size(const skep_instance* instance, const char* name);
bool skep_global_is_constant(const skep_instance* instance, const char* name);

/* The memory that programs use for a global, or for a whole data section. `size` must be its size,
 * and constants must not be written. It lasts as long as the instance. SKEP_NOT_FOUND if Linux will
 * not map the section: before 5.5, or if it holds a lock, a timer or a kptr, or only statics. */
skep_status skep_instance_data(skep_instance* instance, const char* name, size_t size, void** data);

/* Values as JSON, by the object's types, in the form that `skep run --json` has. `name` is a
 * global's or a map's, and `size` must be the part's, but a record has any size. */
typedef enum skep_part { SKEP_GLOBAL = 0, SKEP_KEY = 1, SKEP_VALUE = 2, SKEP_RECORD = 3 } skep_part;

skep_status skep_encode(skep_instance* instance, const char* name, skep_part part, const char* json,
                        void* bytes, size_t size);

/* The text lasts until this thread's next such call. */
skep_status skep_decode(skep_instance* instance, const char* name, skep_part part,
                        const void* bytes, size_t size, const char** json);

/* Its maps and programs are freed once its runners and links are closed too, unless a map or a
 * program of another instance holds them. As in Linux, its program arrays are then emptied, and its
 * timers cancelled. */
void skep_instance_close(skep_instance* instance);

/* Running. */

typedef struct skep_runner skep_runner;

typedef struct skep_runner_options {
  size_t size;
  uint32_t cpu; /* Whose per-CPU values it uses. Give runners that run at once one each. */
  /* Hears bpf_printk. In the kernel, only from runs on the thread that opened the runner. */
  void (*print)(const char* line, void* data);
  void* data;
} skep_runner_options;

typedef struct skep_input {
  size_t size;
  const void* packet; /* From its Ethernet header on. */
  size_t packet_size;
  const void* context; /* A packet program's may be empty or short. */
  size_t context_size;
} skep_input;

/* The pointers last until the runner's next run. */
typedef struct skep_result {
  size_t size;
  uint64_t value; /* The kernel reports only the low half. */
  const uint8_t* packet;
  size_t packet_size;
  const uint8_t* context;
  size_t context_size;
} skep_result;

skep_status skep_runner_open(skep_program* program, const skep_runner_options* options,
                             skep_runner** runner);
skep_status skep_run(skep_runner* runner, const skep_input* input, skep_result* result);

/* One run of a batch: a packet or, for a program that takes none, a context. */
typedef struct skep_batch_item {
  void* data;
  size_t size;
  size_t capacity; /* Unless it is 0, `data` and `size` get the packet or context that is left. */
  uint64_t value;  /* Gets the result. */
} skep_batch_item;

/* Runs an array of `*count` in order, as skep_run would but faster, and notes no effects. Each
 * packet gets `context`. It stops at the first failure, and leaves in `*count` how many came before
 * that one. An item whose output exceeds its capacity has run, and fails with its data unchanged.
 */
skep_status skep_run_batch(skep_runner* runner, skep_batch_item* items, size_t* count,
                           const void* context, size_t context_size);

/* Makes a packet from a test file's layers, such as "ipv4 dst=10.0.0.1 / tcp dport=443". The bytes
 * last until this thread's next such call. */
skep_status skep_packet(const char* layers, const uint8_t** bytes, size_t* size);

/* Takes a test file's statements about the world, the clock and a hook's arguments, such as
 * "route 10.0.0.0/8 dev 3" or "advance 31s". It needs a `simulated` engine. The world is the
 * engine's, and the arguments serve this runner's runs that have no context. */
skep_status skep_runner_describe(skep_runner* runner, const char* statements);

/* What the last run did to the world, such as "redirect 3". NULL past the last. It lasts until the
 * next such call. */
const char* skep_runner_effect(skep_runner* runner, size_t index);

void skep_runner_close(skep_runner* runner);

/* Tests. */

typedef struct skep_test_options {
  size_t size;
  skep_engine_kind kind;
  bool skip_verification;
  const char* path; /* Stands for the text in messages. Other files are found from its folder. */
  const char* btf;  /* As in skep_verify_options. */
  const char* kconfig;
} skep_test_options;

/* Runs the text of a test file. It is SKEP_REFUSED if a test fails, and SKEP_FAILED if one is
 * malformed. The last error then has what `skep test` prints of each. */
skep_status skep_test(const char* text, const skep_test_options* options);

/* Maps. Sizes must be the map's. Where one says no, errno is what bpf(2) would give. */

enum { SKEP_ANY = 0, SKEP_NOEXIST = 1, SKEP_EXIST = 2 };

size_t skep_map_key_size(const skep_map* map);

/* A per-CPU map's value has a part for each possible CPU, each padded to 8 bytes. */
size_t skep_map_value_size(const skep_map* map);

skep_status skep_map_lookup(skep_map* map, const void* key, size_t key_size, void* value,
                            size_t value_size);

/* On a user ring buffer, which has no keys, this adds a sample of any size. */
skep_status skep_map_update(skep_map* map, const void* key, size_t key_size, const void* value,
                            size_t value_size, uint64_t flags);
skep_status skep_map_delete(skep_map* map, const void* key, size_t key_size);

/* Looks up and deletes in one step. It pops a queue or a stack, which have no keys. */
skep_status skep_map_take(skep_map* map, const void* key, size_t key_size, void* value,
                          size_t value_size);

/* A NULL `key` asks for the first. */
skep_status skep_map_next_key(skep_map* map, const void* key, void* next, size_t key_size);

/* Reads every entry, many at a time, in as few system calls as the kernel allows. `receive` gets
 * arrays that are aligned as malloc's are. With `takes`, each entry is deleted as it is read. */
skep_status skep_map_read_all(skep_map* map, size_t key_size, size_t value_size, bool takes,
                              void (*receive)(const void* keys, const void* values, size_t count,
                                              void* data),
                              void* data);

/* These take arrays of `*count`, stop at the first failure, and leave there how many were done. */
skep_status skep_map_update_batch(skep_map* map, const void* keys, size_t key_size,
                                  const void* values, size_t value_size, size_t* count);
skep_status skep_map_delete_batch(skep_map* map, const void* keys, size_t key_size, size_t* count);

/* An arena's pages, or the values of an array with BPF_F_MMAPABLE, each padded to 8 bytes. They
 * last as long as the instance, and must not be written if the map is frozen. */
skep_status skep_map_memory(skep_map* map, void** memory, size_t* size);

/* Fills a slot of a program array, or of a map of maps, with something of the same engine. */
skep_status skep_map_set_program(skep_map* map, uint32_t index, const skep_program* program);
skep_status skep_map_set_map(skep_map* map, const void* key, size_t key_size,
                             const skep_map* inner);

/* Consumes the waiting records of a ring buffer or a perf event array. `lost` may be NULL. */
skep_status skep_map_drain(skep_map* map,
                           void (*receive)(const void* record, size_t size, void* data), void* data,
                           uint64_t* lost);

/* Waits until there is a record to drain, for ever if `timeout_ms` is negative. SKEP_NOT_FOUND if
 * the time ran out or a signal came, and errno is then ETIMEDOUT or EINTR. */
skep_status skep_map_wait(skep_map* map, int timeout_ms);

/* For an event loop, on any engine: a descriptor that polls readable when a record comes. Drain the
 * map after adding it to the loop, and whenever it is readable. It belongs to the map. */
skep_status skep_map_poll_fd(skep_map* map, int* fd);

/* Attaching. A program stays attached until its link is closed. */

typedef struct skep_link skep_link;

typedef enum skep_xdp_mode {
  SKEP_XDP_BEST = 0,
  SKEP_XDP_GENERIC = 1,
  SKEP_XDP_NATIVE = 2
} skep_xdp_mode;

typedef enum skep_cgroup_order {
  SKEP_CGROUP_PREORDER = 0,
  SKEP_CGROUP_POSTORDER = 1,
  SKEP_CGROUP_SELF = 2,
  SKEP_CGROUP_ANCESTORS = 3,
  SKEP_CGROUP_CHILDREN = 4
} skep_cgroup_order;

/* What a section's name cannot say. Each kind of hook reads its own. */
typedef struct skep_attach_options {
  size_t size;
  const char* target;    /* In place of what follows the section's prefix. */
  const char* interface; /* For XDP, tc, netkit and socket filters. */
  const char* cgroup;    /* A folder of the version 2 hierarchy. */
  const int* socket;     /* For sk_reuseport; and for a socket filter, in place of an interface. */
  int pid;               /* Limits uprobes, USDT, sampling and task iterators to one process. */
  uint32_t frequency;    /* Samples a second; by default 99. */
  bool egress;           /* For tc and cgroup/skb. */

  /* For skep_instance_attach, a program in Linux whose function `target` is to be traced or
   * replaced: its id, its name or the path of its pin. */
  const char* program;
  const int* map; /* The descriptor of a socket, device or CPU map, or one to iterate over. */
  const int* perf_event; /* Your own event, in place of the CPU clock. */
  uint64_t cookie;       /* What bpf_get_attach_cookie or bpf_usdt_cookie returns. */

  /* For a multi-probe or a session, in place of the target's pattern. `cookies` may be NULL. */
  const char* const* functions;
  const uint64_t* cookies;
  size_t function_count;

  /* Among the programs of tcx, netkit or a cgroup, it goes after the one with the id `anchor`, or
   * `before` it. Without an anchor, it goes after or before them all. */
  uint32_t anchor;
  bool before;

  bool legacy; /* Does without BPF links and probe events, as on a kernel that lacks them. */
  skep_xdp_mode xdp_mode;
  skep_cgroup_order cgroup_order; /* For a cgroup iterator. */
} skep_attach_options;

/* To a hook of the running kernel. It needs the kernel engine. */
skep_status skep_attach(skep_program* program, const skep_attach_options* options,
                        skep_link** link);

/* The same by name, which may also be that of a struct_ops variable. It loads what is not loaded
 * yet, for the options' `target`. */
skep_status skep_instance_attach(skep_instance* instance, const char* name,
                                 const skep_attach_options* options, skep_link** link);

/* Loads an fentry, fexit or freplace program for a function of `target`, and attaches it, on any
 * engine and while that runs. An instance's program can serve only one function. */
skep_status skep_attach_to_function(skep_instance* instance, const char* program,
                                    skep_program* target, const char* function, skep_link** link);

/* Walks an iterator once, and passes on what its program writes, in pieces. */
skep_status skep_link_read(skep_link* link,
                           void (*receive)(const void* bytes, size_t size, void* data), void* data);

/* Puts another program in its place, with no moment at which neither runs. Not every hook can. */
skep_status skep_link_replace(skep_link* link, const skep_program* program);

void skep_link_close(skep_link* link);

/* Sharing with other code. */

/* Makes each later instance of the object use this map in place of a new one, and holds it open. It
 * must have the definition's type and sizes of key and value, and be on the instance's engine, or
 * else both on the kernel. A descriptor is duplicated. */
skep_status skep_object_use_map(skep_object* object, const char* name, const skep_map* map);
skep_status skep_object_use_fd(skep_object* object, const char* name, int fd);

/* Each belongs to its handle. It is -1 on an engine other than the kernel, and for an attachment
 * that is not one BPF link. */
int skep_map_fd(const skep_map* map);
int skep_program_fd(const skep_program* program);
int skep_link_fd(const skep_link* link);

/* Keeps a map, program or link until `path`, in a BPF file system, is unlinked. It makes the last
 * folder if that is missing. */
skep_status skep_pin(int fd, const char* path);

/* The descriptor is yours to close. */
skep_status skep_pin_open(const char* path, int* fd);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
