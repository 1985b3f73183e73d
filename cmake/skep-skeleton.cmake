# Building BPF C. It is installed too, for find_package(skep).

find_program(SKEP_BPF_CLANG NAMES clang-19 clang DOC "The compiler of BPF C")
set(SKEP_SKELETON_COMMAND skep::skeleton CACHE STRING "skep-skeleton; when cross-compiling, the build machine's")

# skep_compile_bpf(OBJECT SOURCE [FLAG...])
#
# A rule that makes the object, whose path must be absolute, for a target of this folder to depend on.
function(skep_compile_bpf object source)
  if(NOT SKEP_BPF_CLANG)
    message(FATAL_ERROR "clang is needed to compile BPF programs: install it, or set SKEP_BPF_CLANG")
  endif()
  cmake_path(ABSOLUTE_PATH source)
  # With -target bpf, clang does not search the host's folder for <asm/types.h>.
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${SKEP_BPF_CLANG} -O2 -g -target bpf ${ARGN}
            -idirafter /usr/include/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu
            -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    VERBATIM)
endfunction()

# skep_add_skeleton(TARGET SOURCE... [NAME name] [SHARED] [FLAGS flag...] [TYPES type...]
#                   [EVENT_TYPES map=type...])
#
# Compiles and links the sources, which may also be objects. What links with TARGET gets libskep, and
# can include "NAME.skel.h" or "NAME.skel.hpp". NAME is by default TARGET.
function(skep_add_skeleton target)
  cmake_parse_arguments(PARSE_ARGV 1 arg SHARED NAME "FLAGS;TYPES;EVENT_TYPES")
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "skep_add_skeleton(${target}) has no sources; give them first")
  endif()
  if(NOT arg_NAME)
    string(MAKE_C_IDENTIFIER ${target} arg_NAME)
  endif()
  # For <bpf/bpf_tracing.h>.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(architecture arm64)
  else()
    set(architecture x86)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.skeleton)
  set(objects "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source)
    if(source MATCHES "\\.[oa]$")
      list(APPEND objects ${source})
      continue()
    endif()
    # Two sources may have one name.
    list(LENGTH objects index)
    cmake_path(GET source STEM stem)
    file(MAKE_DIRECTORY ${folder}/${index})
    list(APPEND objects ${folder}/${index}/${stem}.o)
    skep_compile_bpf(${folder}/${index}/${stem}.o ${source} -D__TARGET_ARCH_${architecture} ${arg_FLAGS})
  endforeach()

  file(MAKE_DIRECTORY ${folder})
  set(headers ${folder}/${arg_NAME}.skel.h ${folder}/${arg_NAME}.skel.hpp)
  foreach(header IN LISTS headers)
    add_custom_command(
      OUTPUT ${header}
      COMMAND ${SKEP_SKELETON_COMMAND} ${header} ${arg_NAME} ${arg_TYPES} ${arg_EVENT_TYPES} -- ${objects}
      DEPENDS ${objects} ${SKEP_SKELETON_COMMAND}
      VERBATIM)
  endforeach()
  add_custom_target(${target}_headers DEPENDS ${headers})

  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_headers)
  target_include_directories(${target} INTERFACE ${folder})
  target_link_libraries(${target} INTERFACE $<IF:$<BOOL:${arg_SHARED}>,skep::shared,skep::skep>)
endfunction()
