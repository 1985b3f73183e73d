// Reads a thread-local variable, by whichever model it is compiled for.

#ifndef LINKAGE
#define LINKAGE
#endif

__thread long first = 1;
LINKAGE __thread long second = 2, third = 3;

long read_second(void) { return second + third; }

void write_both(long value) { second = value, third = -value; }

int main(void) { return 0; }
