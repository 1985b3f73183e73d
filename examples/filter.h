// What filter_host.c and its filters agree on.
#pragma once

// The context of a program in a section "datagram".
struct datagram {
  unsigned length;
  unsigned char payload[256];
};

enum { HELPER_REPORT = 1000 };
enum { DROP, PASS };
