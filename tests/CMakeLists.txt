find_package(GTest REQUIRED)

file(GLOB programs CONFIGURE_DEPENDS programs/*.bpf.c)
skep_bpf_objects(skep_test_objects ${programs})

add_custom_command(
  OUTPUT generated.o
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/vm/generate_c.py 0 100 generated.c
  COMMAND ${SKEP_BPF_CLANG} -O2 -g -target bpf -mcpu=v4 -w -fno-strict-aliasing -fno-builtin -c
          generated.c -o generated.o
  DEPENDS vm/generate_c.py
  VERBATIM)
add_custom_target(skep_generated_programs DEPENDS generated.o)
add_dependencies(skep_test_objects skep_generated_programs)

add_subdirectory(world)
add_dependencies(skep_test_objects skep_world_objects)

add_library(skep_test_support STATIC support/engines.cpp ukernel/helper_generator.cpp
                                     vm/program_generator.cpp vm/program_shapes.cpp)
target_include_directories(skep_test_support PUBLIC .)
target_link_libraries(skep_test_support PUBLIC skep_loader GTest::gtest)
target_compile_definitions(skep_test_support PUBLIC SKEP_TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                                                    SKEP_TEST_OBJECTS="${CMAKE_CURRENT_BINARY_DIR}")

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp sys/stimuli.cpp)
if(NOT SKEP_COMMAND)
  list(FILTER tests EXCLUDE REGEX "/tests/(sys|object|profiler)/")
endif()
add_executable(skep-tests ${tests})
target_link_libraries(skep-tests PRIVATE skep_test_support skep_api GTest::gtest_main)
target_compile_options(skep-tests PRIVATE -O1)
skep_compile_by_folder(skep-tests)
add_dependencies(skep-tests skep_test_objects)
add_test(NAME layers COMMAND skep-tests)

add_executable(skep-conformance-plugin conformance/plugin.cpp)
target_link_libraries(skep-conformance-plugin PRIVATE skep_loader)

if(NOT SKEP_COMMAND)
  return()
endif()

target_link_libraries(skep-tests PRIVATE skep_cli)

add_executable(skep-load-all corpus/load_all.cpp)
target_link_libraries(skep-load-all PRIVATE skep_loader)

# The sanitizers would change its stacks, so it is built outside the project's flags. Only gcc can
# be told to keep every function whole.
foreach(name shapes events)
  add_custom_command(
    OUTPUT ${name}
    COMMAND gcc -O2 -g -fomit-frame-pointer -pthread -Wall -Werror
            ${CMAKE_CURRENT_SOURCE_DIR}/targets/${name}.c -o ${name}
    DEPENDS targets/${name}.c targets/target.h
    VERBATIM)
endforeach()
add_custom_command(
  OUTPUT libprobed.so probed.zip
  COMMAND gcc -O2 -shared -fPIC -Wall -Werror ${CMAKE_CURRENT_SOURCE_DIR}/targets/probed.c
          -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/targets/probed.versions -o libprobed.so
  COMMAND python3 -c "import zipfile; zipfile.ZipFile('probed.zip', 'w').write('libprobed.so')"
  DEPENDS targets/probed.c targets/probed.versions
  VERBATIM)
set(tls_global -fPIC)
set(tls_local -DLINKAGE=static -fPIC)
set(tls_initial -fPIC -ftls-model=initial-exec)
set(tls_descriptor -DLINKAGE=static -fPIC $<$<STREQUAL:${SKEP_MACHINE},x86>:-mtls-dialect=gnu2>)
set(tls_direct -DLINKAGE=static -fPIE -ftls-model=initial-exec)
foreach(model global local initial descriptor direct)
  set(compile gcc -O2 ${tls_${model}} ${CMAKE_CURRENT_SOURCE_DIR}/targets/thread_local.c)
  add_custom_command(
    OUTPUT tls-${model} tls-${model}.so
    COMMAND ${compile} -o tls-${model}
    COMMAND ${compile} -fPIC -shared -o tls-${model}.so
    DEPENDS targets/thread_local.c
    VERBATIM COMMAND_EXPAND_LISTS)
  list(APPEND tls_programs tls-${model})
endforeach()
add_custom_target(skep_shapes DEPENDS shapes events libprobed.so ${tls_programs})
add_dependencies(skep-tests skep_shapes)

add_executable(skep-libbpf-load corpus/libbpf_load.cpp)
target_link_libraries(skep-libbpf-load PRIVATE bpf)

# These run under `skep exec`, where LeakSanitizer could not use ptrace.
foreach(name agent contain networker)
  add_executable(skep-${name} exec/${name}.cpp)
  target_compile_options(skep-${name} PRIVATE -fno-sanitize=all)
  target_link_options(skep-${name} PRIVATE -fno-sanitize=all)
endforeach()
target_link_libraries(skep-agent PRIVATE bpf)
target_link_libraries(skep-networker PRIVATE bpf)

add_subdirectory(verifier)
