// Loads every program of an object through libbpf, the optional ones too, as bpftool cannot.

#include <bpf/libbpf.h>

#include <memory>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::unique_ptr<bpf_object, decltype(&bpf_object__close)> object(bpf_object__open(argv[1]),
                                                                         bpf_object__close);
  if (!object) return 1;
  for (bpf_program* each = nullptr;
       (each = bpf_object__next_program(object.get(), each)) != nullptr;)
    bpf_program__set_autoload(each, true);
  return bpf_object__load(object.get()) == 0 && bpf_object__btf_fd(object.get()) >= 0 ? 0 : 1;
}
