// Does all that comes before loading, for every program of an object: skep-relocate BTF OBJ

#include "base/error.h"
#include "base/output.h"
#include "link/link_program.h"
#include "link/map_plan.h"
#include "object/read_object.h"

int main(int argc, char** argv) {
  using namespace skep;
  try {
    if (argc != 3) fail("usage: skep-relocate BTF OBJ");
    Target target({.types = argv[1]});
    const Object object = read_object(argv[2]);
    plan_maps(object, target, {});
    for (std::uint32_t index = 0; index < object.functions.size(); ++index) {
      // As for the peer, it does not matter whether this kernel has what the program attaches to.
      if (object.functions[index].is_program())
        link_program(object, index, target, {.traces_program = true});
    }
    return 0;
  } catch (const std::exception& error) {
    write_notice(error.what());
    return 1;
  }
}
