find_program(SKEP_BPF_CLANG NAMES clang-19 clang)

# skep_bpf_objects(TARGET SOURCE... [FLAGS flag...])
#
# Compiles each NAME.bpf.c to NAME.o in the current binary folder.
function(skep_bpf_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS")
  if(NOT SKEP_BPF_CLANG)
    message(FATAL_ERROR "clang is needed to compile BPF programs: run scripts/install-packages")
  endif()
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM stem)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
    # With -target bpf, clang does not search the host's folder for <asm/types.h>.
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${SKEP_BPF_CLANG} -O2 -g -target bpf -mcpu=v3 -Wall -Werror
              -I/usr/include/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu ${arg_FLAGS}
              -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  add_custom_target(${target} ALL DEPENDS ${objects})
endfunction()
