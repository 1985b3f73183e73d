// Spins under each kind of frame that a C library makes, and under functions that never return.

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "target.h"

FRAME static void leaf(void) { spin(80); }

FRAME static int compare(const void* left, const void* right) {
  leaf();
  return 0;
}

FRAME static void sorts(void) {
  int pair[2] = {0};
  qsort(pair, 2, sizeof *pair, compare);
  sink = 0;
}

FRAME static void handler(int number) {
  leaf();
  sink = 0;
}

FRAME static void signals(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
  sink = raise(SIGUSR1);
}

FRAME static void* serve(void* unused) {
  leaf();
  pthread_exit(NULL);
}

FRAME _Noreturn static void never_returns(void) {
  leaf();
  exit(0);
}

int main(void) {
  pthread_t thread;
  sorts();
  signals();
  pthread_create(&thread, NULL, serve, NULL);
  pthread_join(thread, NULL);
  never_returns();
}
