// Loads the firewall through its C skeleton, and runs a packet through it.
//
//   firewall-run [kernel]

#include <inttypes.h>
#include <stdio.h>

#include "firewall.skel.h"

static void check(skep_status status) {
  if (status == SKEP_OK) return;
  (void)fprintf(stderr, "%s\n", skep_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  const bool in_kernel = argc > 1 && strcmp(argv[1], "kernel") == 0;
  const skep_engine_options options = {.size = sizeof options,
                                       .kind = in_kernel ? SKEP_KERNEL : SKEP_JIT};
  skep_engine* engine = NULL;
  check(skep_engine_open(&options, &engine));

  struct firewall firewall;
  check(firewall_open(&firewall));
  firewall.initial.rodata->closed_port = 23;
  check(firewall_load(&firewall, engine));

  skep_runner* runner = NULL;
  const uint8_t* packet = NULL;
  skep_input input = {.size = sizeof input};
  skep_result result = {.size = sizeof result};
  check(skep_runner_open(firewall.programs.firewall, NULL, &runner));
  check(skep_packet("ipv4 / tcp dport=80", &packet, &input.packet_size));
  input.packet = packet;
  check(skep_run(runner, &input, &result));

  struct firewall_traffic web;
  check(firewall_services_lookup(&firewall, (struct firewall_service){firewall_TCP, 80}, &web));
  (void)printf("returned %" PRIu64 "; port 80 has had %" PRIu64 " bytes\n", result.value,
               web.bytes);

  skep_runner_close(runner);
  firewall_close(&firewall);
  skep_engine_close(engine);
}
