// Publishes spans as OpenTelemetry's SDKs do. It is built as a library, or with -DMAIN as a
// program.
#include <string.h>

#include "target.h"

struct record {
  unsigned char trace_id[16], span_id[8], is_valid, flags;
  unsigned short attributes_bytes;
};

__thread struct record* volatile otel_thread_ctx_v1;

#define SPIN(name, milliseconds) \
  FRAME static void name(void) { spin(milliseconds); }
SPIN(first, 150)
SPIN(second, 150)
SPIN(changing, 100)
SPIN(outside, 200)

FRAME int serve(void) {
  static struct record record = {.trace_id = "0123456789abcdef", .is_valid = 1};
  memcpy(record.span_id, "span one", 8);
  outside();
  otel_thread_ctx_v1 = &record;
  first();
  record.is_valid = 0;
  memcpy(record.span_id, "span two", 8);
  changing();
  record.is_valid = 1;
  second();
  otel_thread_ctx_v1 = 0;
  return 0;
}

#ifdef MAIN
// With an argument, it never ends.
int main(int argc, char** argv) {
  do serve();
  while (argc > 1);
  return 0;
}
#endif
