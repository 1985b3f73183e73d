// Causes each kind of event in two functions, three times as much in `most` as in `rest`.
//
//   events faults|switches|waits|storm|pingpong|locks|calls|allocations|mallocs ROUNDS
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

enum { PAGE = 4096 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static void* volatile kept;
static double waited[2];

// A clock that runs while the thread is off the CPU.
static double now(void) {
  struct timespec all, own;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
  clock_gettime(CLOCK_MONOTONIC, &all);
  return all.tv_sec - own.tv_sec + (all.tv_nsec - own.tv_nsec) / 1e9;
}

FRAME static void faults(int much) {
  char* pages = mmap(0, 20 * much * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int page = 0; page < 20 * much; ++page) pages[page * PAGE] = 1;
  sink = munmap(pages, 20 * much * PAGE);
}

FRAME static void switches(int much) {
  while (much-- > 0) usleep(100);
}

FRAME static void pass(int out, int in) {
  char byte = 0;
  if (write(out, &byte, 1) != 1 || read(in, &byte, 1) != 1) exit(1);
}

// `most` has many waits that are short, and `rest` one that is longer.
FRAME static void waits(int much) {
  for (int left = much == 3 ? 12 : 1; left > 0; --left) usleep(much == 3 ? 30 : 250);
}

// A wait that is long, at the site of thousands that are short.
FRAME static void storm(int much) {
  for (int left = 2000; left >= 0; --left) sink = usleep(left > 0 ? 30 : much * 100000);
}

FRAME static void pingpong(int much) { pass(there[1], back[0]); }

static void* echo(void* unused) {
  for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) continue;
  return 0;
}

static void* hold(void* much) {
  pthread_mutex_lock(&mutex);
  if (write(back[1], "", 1) == 1) usleep(*(int*)much * 10000);
  pthread_mutex_unlock(&mutex);
  usleep(10000);  // While it is being joined, which is no wait for a lock.
  return 0;
}

FRAME static void locks(int much) {
  pthread_t holder;
  pthread_create(&holder, 0, hold, &much);
  pass(there[1], back[0]);
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  pthread_join(holder, 0);
}

FRAME void probed(void) {
  __asm__ volatile(  // The USDT probe events:called.
      "1: nop\n.pushsection .note.stapsdt, \"\", %note\n"
      ".balign 4\n.4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"
      "2: .8byte 1b, 0, 0\n.asciz \"events\", \"called\", \"\"\n3: .balign 4\n.popsection");
  sink += syscall(SYS_getppid);
}

FRAME static void calls(int much) {
  while (much-- > 0) probed();
  ++sink;
}

// `most` frees its memory, in blocks of every kind, and `rest` keeps its own.
FRAME static void allocations(int much) {
  void* block = 0;
  if (much == 1) {
    kept = malloc(4000);
    return;
  }
  free(kept = realloc(kept = calloc(10, 100), 3000));
  free(kept = realloc(block, 4000));
  free(kept = aligned_alloc(64, 1984));
  if (posix_memalign(&block, 64, 2016) == 0) free(kept = block);
}

FRAME static void mallocs(int much) { free(kept = malloc(32 * much)); }

#define CALLER(name, much)                               \
  FRAME static void name(void (*work)(int)) {            \
    const int is_timed = work == waits || work == storm; \
    if (is_timed) waited[(much) == 1] -= now();          \
    work(much);                                          \
    sink = is_timed ? waited[(much) == 1] += now() : 0;  \
  }
CALLER(most, 3)
CALLER(rest, 1)

int main(int argc, char** argv) {
#define MODE(name) {#name, name}
  static const struct {
    const char* name;
    void (*work)(int);
  } modes[] = {MODE(faults), MODE(switches), MODE(waits),       MODE(storm),  MODE(pingpong),
               MODE(locks),  MODE(calls),    MODE(allocations), MODE(mallocs)};
  if (argc != 3 || pipe(there) || pipe(back)) return 2;
  prctl(PR_SET_TIMERSLACK, 1);
  if (getenv("STOPS")) raise(SIGSTOP);  // For a profiler to attach.
  for (unsigned mode = 0; mode < sizeof modes / sizeof *modes; ++mode) {
    if (strcmp(argv[1], modes[mode].name) != 0) continue;
    pthread_t other;
    if (modes[mode].work == pingpong) pthread_create(&other, 0, echo, 0);
    for (long left = atol(argv[2]); left > 0; --left) {
      most(modes[mode].work);
      rest(modes[mode].work);
    }
    // Its CPU time, and how long each of the two has waited.
    printf("%f %f %f\n", (double)clock() / CLOCKS_PER_SEC, waited[0], waited[1]);
    return 0;
  }
  return 2;
}
