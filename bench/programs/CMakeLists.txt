file(GLOB programs CONFIGURE_DEPENDS tuned/*.bpf.c untuned/*.bpf.c)
skep_bpf_objects(skep_programs ${programs} FLAGS -fno-strict-aliasing)
skep_native_twins(skep_twins ${programs})
