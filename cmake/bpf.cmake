include(${CMAKE_CURRENT_LIST_DIR}/skep-skeleton.cmake)

# skep_bpf_objects(TARGET SOURCE... [FLAGS flag...])
#
# Compiles each NAME.bpf.c to NAME.o in the current binary folder.
function(skep_bpf_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(GET source STEM stem)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
    skep_compile_bpf(${object} ${source} -mcpu=v3 -Wall -Werror ${arg_FLAGS})
    list(APPEND objects ${object})
  endforeach()
  add_custom_target(${target} ALL DEPENDS ${objects})
endfunction()
