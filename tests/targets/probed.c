// A library to put uprobes in: a function with two versions, and a USDT probe with two sites.

__attribute__((symver("answer@V1"))) int old_answer(void) { return 1; }
__attribute__((symver("answer@@V2"))) int new_answer(void) { return 2; }

__attribute__((section(".probes"))) static volatile unsigned short listeners;

// The note is SystemTap's: the site, a base for prelinking, the semaphore, and three strings.
#define PROBE(first_place, first, second_place, second)                                       \
  __asm__ volatile(                                                                           \
      "1: nop\n"                                                                              \
      ".pushsection .note.stapsdt, \"\", %%note\n"                                            \
      ".balign 4\n.4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"                                 \
      "2: .8byte 1b, 0, listeners\n.asciz \"shop\", \"sale\", \"-4@%0 8@%1\"\n3: .balign 4\n" \
      ".popsection" ::first_place(first),                                                     \
      second_place(second))

// Returns how many are listening.
int sell(int price, const long* count) {
  PROBE("r", price, "m", *count);
  PROBE("n", -7, "r", *count + 1);
  return listeners;
}
