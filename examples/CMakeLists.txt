# These build with skep, or by themselves: against an installed skep, or with -DSKEP_GIT=URL.
cmake_minimum_required(VERSION 3.25)
project(skep_examples LANGUAGES C CXX)

if(DEFINED SKEP_GIT)
  include(FetchContent)
  FetchContent_Declare(skep GIT_REPOSITORY ${SKEP_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(skep)
elseif(NOT TARGET skep::skep)
  find_package(skep REQUIRED)
endif()
find_package(GTest REQUIRED)
find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)

set(tested firewall opens guard tracker)
foreach(name filter ${tested})
  # From v3 on, clang makes every atomic add one that needs Linux 5.12.
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${BPF_CLANG} -O2 -g -target bpf -mcpu=v2 -Wall -Werror
            -I/usr/include/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.o
    DEPENDS ${name}.bpf.c filter.h
    VERBATIM)
  list(APPEND objects ${name}.o)
endforeach()
foreach(name IN LISTS tested)
  configure_file(${name}.skep ${name}.skep COPYONLY)
endforeach()
add_custom_target(skep_examples ALL DEPENDS ${objects})

add_executable(filter-host filter_host.c)
target_link_libraries(filter-host PRIVATE skep::skep)

add_executable(firewall-test firewall_test.cpp)
target_compile_features(firewall-test PRIVATE cxx_std_20)
target_compile_definitions(firewall-test PRIVATE FIREWALL="${CMAKE_CURRENT_BINARY_DIR}/firewall.o")
target_link_libraries(firewall-test PRIVATE skep::skep GTest::gtest_main)
