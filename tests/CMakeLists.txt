find_package(GTest REQUIRED)

file(GLOB programs CONFIGURE_DEPENDS programs/*.bpf.c)
skep_bpf_objects(skep_test_objects ${programs})

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(skep-tests ${tests} support/engines.cpp engine/program_generator.cpp)
target_include_directories(skep-tests PRIVATE .)
target_link_libraries(skep-tests PRIVATE skep_report GTest::gtest_main)
target_compile_definitions(skep-tests PRIVATE SKEP_TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                                              SKEP_TEST_OBJECTS="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(skep-tests PRIVATE -O1)
add_dependencies(skep-tests skep_test_objects)
add_test(NAME layers COMMAND skep-tests)

add_executable(skep-load-all corpus/load_all.cpp)
target_link_libraries(skep-load-all PRIVATE skep_load)

# The sanitizers would change its stacks, so it is built outside the project's flags.
add_custom_command(
  OUTPUT shapes
  COMMAND ${CMAKE_CXX_COMPILER} -x c -O2 -g -fomit-frame-pointer -pthread -Wall -Werror
          ${CMAKE_CURRENT_SOURCE_DIR}/targets/shapes.c -o shapes
  DEPENDS targets/shapes.c targets/target.h
  VERBATIM)
add_custom_target(skep_shapes DEPENDS shapes)
add_dependencies(skep-tests skep_shapes)

add_executable(skep-libbpf-load corpus/libbpf_load.cpp)
target_link_libraries(skep-libbpf-load PRIVATE bpf)
