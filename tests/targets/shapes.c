// Usage: shapes SHAPE [NUMBER]. Each shape is a kind of stack that unwinders get wrong.

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

enum { BRIEFLY = 300 };

FRAME static void leaf(long milliseconds) { spin(milliseconds); }

FRAME static void plain(long milliseconds) {
  leaf(milliseconds);
  sink = 0;
}

FRAME static void descend(long depth) {
  depth > 1 ? descend(depth - 1) : leaf(BRIEFLY);
  sink = 0;
}

FRAME static void realigned(long bytes) {
  volatile char aligned[64] __attribute__((aligned(64)));
  volatile char* sized = alloca(bytes + 1);
  aligned[0] = sized[0] = 1;
  leaf(BRIEFLY);
  sink = aligned[0] + sized[0];
}

FRAME static void handler(int number) { plain(BRIEFLY + number); }

FRAME static void alternate(long unused) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  // The first stacks of a process are walked late, from a copy of just one stack.
  leaf(20);
  usleep(300000);
  sink = raise(SIGUSR1);
}

FRAME static void clocks(long unused) {
  struct timespec now;
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 3; clock() < end;) {
    for (int i = 0; i < 1000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
  }
}

FRAME static void* worker(void* name) {
  prctl(PR_SET_NAME, name);
  plain(BRIEFLY);
  return NULL;
}

// The first thread ends before the others.
FRAME static void threads(long unused) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, "one");
  pthread_create(&thread, NULL, worker, "</script>;two");
  usleep(100000);
  pthread_exit(NULL);
}

FRAME static void children(long count) {
  for (; count > 0; --count) {
    if (fork() == 0) _exit(execl("/proc/self/exe", "shapes", "plain", "20", NULL));
    wait(NULL);
  }
}

FRAME static void call_library(const char* path, const char* name, long milliseconds) {
  void* library = dlopen(path, RTLD_NOW);
  if (milliseconds > BRIEFLY) unlink(path);
  ((void (*)(long))dlsym(library, name))(milliseconds);
  dlclose(library);
}

// The second gets the first one's address.
FRAME static void libraries(long milliseconds) {
  call_library("./first.so", "first", milliseconds);
  call_library("./second.so", "second", milliseconds);
  sink = 0;
}

FRAME static void generated(long unused) {
  // xor ebp, ebp; jmp .
  static const unsigned char kCode[] = {0x31, 0xed, 0xeb, 0xfe};
  void* page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, kCode, sizeof kCode);
  mprotect(page, 1, PROT_READ | PROT_EXEC);
  ualarm(400000, 0);
  ((void (*)(void))page)();
}

FRAME static void nap(long milliseconds) { sink = usleep(milliseconds * 1000); }

FRAME static void doze(long milliseconds) {
  struct epoll_event event;
  const int poller = epoll_create1(0);
  volatile char* sized = alloca(milliseconds);  // So that the walk needs the frame pointer.
  sized[0] = 0;
  if (epoll_wait(poller, &event, 1, (int)milliseconds) != 0) _exit(errno);
  close(poller);
}

FRAME static void waits(long rounds) {
  for (; rounds > 0; --rounds) {
    nap(150);
    doze(50);
    leaf(50);
  }
}

static volatile sig_atomic_t signals_seen;
static void count_signal(int number) { ++signals_seen; }

// Fails if a signal is lost, or a wait is cut short.
FRAME static void signals(long count) {
  (void)signal(SIGUSR1, count_signal);
  for (long i = 1; i <= count; ++i) {
    if (raise(SIGUSR1) != 0 || signals_seen != i) _exit(1);
    if (i % 1000 == 0) doze(1);
  }
}

int main(int argc, char** argv) {
#define SHAPE(function) {#function, function}
  static const struct {
    const char* name;
    void (*run)(long);
  } kShapes[] = {SHAPE(plain),     SHAPE(descend), SHAPE(realigned), SHAPE(alternate),
                 SHAPE(clocks),    SHAPE(threads), SHAPE(children),  SHAPE(libraries),
                 SHAPE(generated), SHAPE(waits),   SHAPE(signals)};
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (size_t i = 0; i < sizeof kShapes / sizeof kShapes[0]; ++i) {
    if (strcmp(kShapes[i].name, argv[1]) == 0)
      kShapes[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : BRIEFLY);
  }
  return 0;
}
