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

# From v3 on, clang makes every atomic add one that needs Linux 5.12.
set(flags -mcpu=v2 -Wall -Werror)

set(tested firewall opens guard tracker)
foreach(name filter ${tested})
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  skep_compile_bpf(${object} ${name}.bpf.c ${flags})
  list(APPEND objects ${object})
endforeach()
foreach(name IN LISTS tested)
  configure_file(${name}.skep ${name}.skep COPYONLY)
endforeach()
add_custom_target(skep_examples ALL DEPENDS ${objects})

add_executable(filter-host filter_host.c)
target_link_libraries(filter-host PRIVATE skep::skep)

skep_add_skeleton(firewall firewall.bpf.c FLAGS ${flags})

add_executable(firewall-run firewall_run.c)
target_link_libraries(firewall-run PRIVATE firewall)

add_executable(firewall-test firewall_test.cpp)
target_compile_features(firewall-test PRIVATE cxx_std_20)
target_link_libraries(firewall-test PRIVATE firewall GTest::gtest_main)
