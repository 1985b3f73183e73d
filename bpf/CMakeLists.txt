file(GLOB sources CONFIGURE_DEPENDS *.bpf.c)
skep_bpf_objects(skep_unwinder_objects ${sources})

foreach(source IN LISTS sources)
  cmake_path(GET source STEM stem)
  list(APPEND objects ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
  string(APPEND listing "SKEP_OBJECT(${stem}, \"${CMAKE_CURRENT_BINARY_DIR}/${stem}.o\")\n")
endforeach()
set(SKEP_UNWINDER_OBJECTS ${objects} PARENT_SCOPE)

# Its users see bpf/protocol.h, and objects.inc, which lists the objects.
set(include_dir ${PROJECT_BINARY_DIR}/layers/unwinder)
file(CONFIGURE OUTPUT ${include_dir}/objects.inc CONTENT "${listing}")
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_dir}/bpf SYMBOLIC)
add_library(skep_unwinder INTERFACE)
target_include_directories(skep_unwinder INTERFACE ${include_dir})
add_dependencies(skep_unwinder skep_unwinder_objects)
