# How every C++ file of the project is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Which of the folders under an arch/ is built.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(SKEP_MACHINE arm64)
  set(SKEP_OTHER_MACHINE x86)
else()
  set(SKEP_MACHINE x86)
  set(SKEP_OTHER_MACHINE arm64)
endif()

# One set of objects makes both libraries and the command. Only the C API is visible from outside,
# so calls inside stay direct and are inlined as in an executable.
add_compile_options(-fPIC -fvisibility=hidden -fno-semantic-interposition
                    $<$<COMPILE_LANGUAGE:CXX>:-fvisibility-inlines-hidden>)

find_program(SKEP_CCACHE ccache)
if(SKEP_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros
                                  CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${SKEP_CCACHE})
endif()

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor> -Wimplicit-fallthrough
                    -Wno-missing-field-initializers)
# Somebody else's compiler may warn of new things, and that must not stop their build.
if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Werror)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 raises these from inside std::string and std::optional, on correct code.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # libstdc++ 12's stable sorts call what it has itself deprecated.
  add_compile_options(-Wno-deprecated-declarations)
endif()

if(SKEP_SANITIZE)
  add_compile_options(-Og -g1 -fsanitize=${SKEP_SANITIZE} -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SKEP_SANITIZE})
endif()
