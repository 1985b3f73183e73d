# What `cmake --install` and `cpack` put where.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/skep)
set(tools_dir libexec/skep)
configure_package_config_file(
  cmake/skep-config.cmake.in skep-config.cmake INSTALL_DESTINATION ${package_dir}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR tools_dir)
write_basic_package_version_file(skep-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN SKEP_SYSTEM_LIBRARIES " -l" system_flags)
if(SKEP_HAS_SHARED)
  set(link_flags "-Wl,-rpath,\${libdir} -lskep") # The prefix may be one that ld.so does not search.
else()
  set(link_flags "-lskep -l${system_flags}")
endif()
configure_file(cmake/skep.pc.in skep.pc @ONLY)

set(libraries skep_library)
if(SKEP_HAS_SHARED)
  list(APPEND libraries skep_shared)
endif()
install(TARGETS ${libraries})
install(TARGETS skep-skeleton DESTINATION ${tools_dir})
install(DIRECTORY include/skep TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/skep-config.cmake ${PROJECT_BINARY_DIR}/skep-config-version.cmake
              cmake/skep-skeleton.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/skep.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(doc_dir ${CMAKE_INSTALL_DATADIR}/doc/skep)
install(FILES README.md CONTRIBUTING.md DESTINATION ${doc_dir})
install(FILES LICENSE DESTINATION ${doc_dir} RENAME copyright)
install(DIRECTORY docs examples DESTINATION ${doc_dir} USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

# Debian's Python looks under /usr/local in a folder of its version's. The prefix can be chosen as
# late as installing.
if(SKEP_HAS_SHARED)
  install(CODE "set(package [[${PROJECT_SOURCE_DIR}/python/skep]])")
  install(CODE [[
    set(version 3)
    if(CMAKE_INSTALL_PREFIX STREQUAL "/usr/local")
      execute_process(COMMAND /usr/bin/python3 -c "import sys; print(end='.%d' % sys.version_info[1])"
                      OUTPUT_VARIABLE minor)
      string(APPEND version "${minor}")
    endif()
    file(INSTALL "${package}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/python${version}/dist-packages"
         PATTERN __pycache__ EXCLUDE)
  ]])
endif()

if(NOT SKEP_COMMAND)
  return()
endif()

install(TARGETS skep skep-capture)
install(PROGRAMS scripts/in-guest DESTINATION ${tools_dir})
install(DIRECTORY scripts/guest DESTINATION ${tools_dir})
set(forms man bash zsh fish)
set(places man/man1/skep.1 bash-completion/completions/skep zsh/vendor-completions/_skep
           fish/vendor_completions.d/skep.fish)
foreach(form place IN ZIP_LISTS forms places)
  set(made ${PROJECT_BINARY_DIR}/share/${place})
  cmake_path(GET place PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${made} COMMAND skep manual ${form} > ${made} DEPENDS skep)
  list(APPEND manuals ${made})
  install(FILES ${made} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endforeach()
add_custom_target(skep_installed ALL DEPENDS ${manuals} ${libraries} skep-capture skep-skeleton)

# The unit names the command by its whole path, and the prefix can be chosen as late as this.
install(CODE "set(bindir [[${CMAKE_INSTALL_BINDIR}]])
              file(READ [[${PROJECT_SOURCE_DIR}/deploy/skep-profiler.service]] unit)
              set(made [[${PROJECT_BINARY_DIR}/skep-profiler.service]])")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}")
  string(REGEX REPLACE "^(.* .*)$" "\"\\1\"" command "${bindir}/skep")
  string(REPLACE "=/usr/bin/skep" "=${command}" unit "${unit}")
  file(WRITE "${made}" "${unit}")
]])
install(FILES ${PROJECT_BINARY_DIR}/skep-profiler.service DESTINATION lib/systemd/system)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SET_DESTDIR ON) # So that the prefix above is /usr, not the folder that is packed.
  set(CPACK_INSTALL_PREFIX /usr)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The skep project")
  set(CPACK_PACKAGE_DESCRIPTION "The skep command, and libskep for C, C++ and Python.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl3-gnutls, libdebuginfod1") # These are opened late.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdw-dev, libfmt-dev, libzstd-dev")
  if(NOT SKEP_ASMJIT_OBJECT)
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libasmjit-dev")
  endif()
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "skep-kernels, clang-19, libbpf-dev, python3 (>= 3.11), qemu-system-x86, busybox-static, cpio, xz-utils, zstd")
  include(CPack)
endif()
