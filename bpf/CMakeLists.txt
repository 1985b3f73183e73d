# The headers in a machine's folder have the same names as the other's.
set(machine_dir ${CMAKE_CURRENT_SOURCE_DIR}/arch/${SKEP_MACHINE})
set(flags -iquote${CMAKE_CURRENT_SOURCE_DIR} -iquote${machine_dir} -D__TARGET_ARCH_${SKEP_MACHINE})
if(SKEP_MACHINE STREQUAL "x86")
  list(APPEND flags -D__x86_64__) # For <asm/unistd.h>.
elseif(CMAKE_SYSROOT)
  list(APPEND flags -isystem${CMAKE_SYSROOT}/usr/include/aarch64-linux-gnu)
endif()
file(GLOB sources CONFIGURE_DEPENDS *.bpf.c ${machine_dir}/*.bpf.c)
skep_bpf_objects(skep_unwinder_objects ${sources} FLAGS ${flags})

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
