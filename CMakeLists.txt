cmake_minimum_required(VERSION 3.25)
project(skep VERSION 0.1.0 LANGUAGES CXX)

option(SKEP_TESTS "Build the tests and benchmarks" ON)
option(SKEP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/toolchain.cmake)
include(cmake/layers.cmake)
include(cmake/bpf.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(asmjit REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(libpcap REQUIRED IMPORTED_TARGET libpcap)

add_subdirectory(src)
add_executable(skep-conformance-plugin tests/conformance/plugin.cpp)
target_link_libraries(skep-conformance-plugin PRIVATE skep_load)

if(SKEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
