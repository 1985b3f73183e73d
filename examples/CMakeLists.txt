skep_bpf_objects(skep_examples firewall.bpf.c)
