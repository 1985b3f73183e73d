# skep_compile_by_folder(TARGET)
#
# Compiles the sources of each folder as one unit, since most of a compiler's time goes to headers.
# So the private names of one folder's files must differ.
function(skep_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SKEP_UNITY} UNITY_BUILD_MODE GROUP
                        UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE")
endfunction()

# skep_layer(NAME [ONE_UNIT] [USES layer...] [LIBRARIES target...])
#
# Makes the library skep_NAME from src/NAME. src/ itself is never on the include path: a layer
# exports a folder that holds only a link to its own sources, so including a header of a layer
# that is not in USES, directly or through another, fails to compile. ONE_UNIT compiles its
# subfolders together, for a layer in which all include the same slow header.
function(skep_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg ONE_UNIT "" "USES;LIBRARIES")
  set(sources_dir ${PROJECT_SOURCE_DIR}/src/${name})
  set(include_dir ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_dir})
  file(CREATE_LINK ${sources_dir} ${include_dir}/${name} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${sources_dir}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$|/arch/${SKEP_OTHER_MACHINE}/[^/]*$")
  list(TRANSFORM arg_USES PREPEND skep_)
  add_library(skep_${name} STATIC ${sources})
  # Only for quoted names, so that src/linux and src/sys hide no header of the system's.
  target_compile_options(skep_${name} PUBLIC -iquote${include_dir})
  skep_compile_by_folder(skep_${name})
  if(arg_ONE_UNIT)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP src_${name})
  endif()
  target_link_libraries(skep_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  if(SKEP_PRECOMPILE AND name STREQUAL "base")
    target_precompile_headers(
      skep_base PRIVATE <algorithm> <atomic> <deque> <functional> <map> <memory> <mutex> <optional>
      <ranges> <set> <span> <string> <unordered_map> <vector> <fmt/format.h>)
  elseif(SKEP_PRECOMPILE)
    target_precompile_headers(skep_${name} REUSE_FROM skep_base)
  endif()
endfunction()

# skep_late_library(TARGET NAME FILE INCLUDE_DIRS)
#
# Lets the target's sources call the shared library FILE, unlinked, through SKEP_LATE(NAME, ...).
function(skep_late_library target name file include_dirs)
  file(REAL_PATH ${file} path)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${path} OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" ignored "${headers}")
  target_compile_definitions(${target} PRIVATE SKEP_SONAME_OF_${name}="${CMAKE_MATCH_1}")
  target_include_directories(${target} SYSTEM PRIVATE ${include_dirs})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

# skep_embed_text(TARGET FILE NAME)
#
# Lets the target's sources #include "NAME" to get the file as a string literal.
function(skep_embed_text target file name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${folder}/${name} CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# skep_embed_files(TARGET PATTERN NAME)
#
# Lets the target's sources #include "NAME" to get a {"file name", "text"} pair for each file.
function(skep_embed_files target pattern name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  foreach(file IN LISTS files)
    file(READ ${file} text)
    cmake_path(GET file FILENAME file_name)
    string(APPEND pairs "{\"${file_name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${folder}/${name} CONTENT "@pairs@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# skep_embed_syscalls(TARGET NAME)
#
# Lets the target's sources #include "NAME" to get a {"name", number} pair for each system call
# that the C library's headers know.
function(skep_embed_syscalls target name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -E -dM -include sys/syscall.h -x c++ /dev/null
                  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "SYS_[a-z0-9_]+ __NR_" calls "${macros}")
  list(SORT calls)
  list(TRANSFORM calls REPLACE "SYS_(.*) __NR_" "{\"\\1\", SYS_\\1},")
  list(JOIN calls "\n" pairs)
  file(CONFIGURE OUTPUT ${folder}/${name} CONTENT "@pairs@" @ONLY)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
