# From v3 on, clang makes every atomic add one that needs Linux 5.12.
skep_bpf_objects(skep_examples firewall.bpf.c FLAGS -mcpu=v2)
