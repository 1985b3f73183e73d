# Debian 12's archive of asmjit cannot go into a shared library. There, SKEP_ASMJIT_OBJECT is a
# build of it that can, which both libraries take in. SKEP_HAS_SHARED is off if neither is to be had.

include(CheckCXXSourceCompiles)
include(CMakePushCheckState)

find_package(asmjit REQUIRED)

cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_LIBRARIES asmjit::asmjit)
set(CMAKE_REQUIRED_FLAGS -fPIC)
set(CMAKE_REQUIRED_LINK_OPTIONS -shared)
check_cxx_source_compiles(
  "#include <asmjit/x86.h>
   int main() { asmjit::CodeHolder code; asmjit::x86::Assembler(&code).ret(); asmjit::StringLogger(); }"
  SKEP_ASMJIT_IS_PIC)
cmake_pop_check_state()

set(SKEP_HAS_SHARED ON)
set(SKEP_ASMJIT_OBJECT "")
if(NOT SKEP_ASMJIT_IS_PIC)
  set(compiler ${CMAKE_CXX_COMPILER})
  if(CMAKE_SYSROOT)
    list(APPEND compiler --sysroot=${CMAKE_SYSROOT})
  endif()
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/build-asmjit ${compiler} RESULT_VARIABLE failed
                  OUTPUT_VARIABLE cached ERROR_VARIABLE log OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    message(WARNING "libskep.so is left out, since the installed asmjit is not position-independent "
                    "and its source package could not be compiled:\n${log}")
    set(SKEP_HAS_SHARED OFF)
  else()
    # A copy, so that the cache may be emptied.
    set(SKEP_ASMJIT_OBJECT ${PROJECT_BINARY_DIR}/asmjit.o)
    file(COPY_FILE ${cached} ${SKEP_ASMJIT_OBJECT} ONLY_IF_DIFFERENT)
  endif()
endif()
