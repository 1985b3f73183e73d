file(GLOB workloads CONFIGURE_DEPENDS workloads/*.bpf.c)
skep_bpf_objects(skep_workloads ${workloads})

# Compiles each NAME.bpf.c as plain C, to NAME.so in the current binary folder.
function(skep_native_twins target)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM stem)
    set(twin ${CMAKE_CURRENT_BINARY_DIR}/${stem}.so)
    add_custom_command(
      OUTPUT ${twin}
      COMMAND ${SKEP_BPF_CLANG} -O2 -fno-strict-aliasing -fPIC -shared -fvisibility=hidden -MD -MF
              ${twin}.d ${source} -o ${twin}
      DEPENDS ${source}
      DEPFILE ${twin}.d
      VERBATIM)
    list(APPEND twins ${twin})
  endforeach()
  add_custom_target(${target} DEPENDS ${twins})
endfunction()

skep_native_twins(skep_native_workloads ${workloads})
add_subdirectory(programs)

add_executable(skep-bench-varied varied.cpp)
target_link_libraries(skep-bench-varied PRIVATE skep_loader ${CMAKE_DL_LIBS})
target_compile_definitions(skep-bench-varied PRIVATE SKEP_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                                                     SKEP_BUILT="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(skep-bench-varied skep_programs skep_twins skep_workloads skep_native_workloads)

add_executable(skep-bench engines.cpp)
target_link_libraries(skep-bench PRIVATE skep_loader ${CMAKE_DL_LIBS})
target_compile_definitions(skep-bench PRIVATE SKEP_PACKETS="${CMAKE_CURRENT_SOURCE_DIR}/workloads"
                                              SKEP_WORKLOADS="${CMAKE_CURRENT_BINARY_DIR}"
                                              SKEP_TRACER="${PROJECT_BINARY_DIR}/tests/tracer.o")
add_dependencies(skep-bench skep_test_objects skep_workloads skep_native_workloads)

add_executable(skep-relocate relocate.cpp)
target_link_libraries(skep-relocate PRIVATE skep_link)

add_executable(skep-bench-load load.cpp)
target_link_libraries(skep-bench-load PRIVATE skep_api bpf)

add_executable(skep-bench-verifier verifier.cpp)
target_link_libraries(skep-bench-verifier PRIVATE skep_judges)

add_executable(skep-bench-target profiled.cpp)
target_compile_options(skep-bench-target PRIVATE -g -fomit-frame-pointer)

add_executable(skep-bench-compile compile.cpp)
target_link_libraries(skep-bench-compile PRIVATE skep_test_support)

add_executable(skep-bench-library library_jobs.cpp)
target_link_libraries(skep-bench-library PRIVATE skep_api)

add_executable(skep-bench-reload reload.cpp)
target_link_libraries(skep-bench-reload PRIVATE skep_api)

add_executable(skep-bench-lookups lookups.cpp)
target_link_libraries(skep-bench-lookups PRIVATE bpf)

skep_add_skeleton(skep_dumped dumped.bpf.c NAME dumped)
add_executable(skep-bench-dump dump.cpp)
target_link_libraries(skep-bench-dump PRIVATE skep_dumped bpf)
