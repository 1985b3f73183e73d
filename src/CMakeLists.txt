skep_layer(base LIBRARIES nlohmann_json::nlohmann_json)
target_link_libraries(skep_base PUBLIC fmt::fmt Threads::Threads)

skep_layer(elf USES base LIBRARIES PkgConfig::libelf PkgConfig::libdw PkgConfig::libzstd
                                   LibLZMA::LibLZMA ZLIB::ZLIB)
skep_layer(isa USES base)
skep_layer(abi USES base)
skep_layer(btf USES base)
skep_layer(object USES elf isa abi btf)
skep_layer(link USES object LIBRARIES ZLIB::ZLIB)
skep_layer(verify USES link)
skep_embed_text(skep_verify verify/kernels/probed.txt probed.inc)
skep_layer(engine USES link)
skep_layer(runtime USES engine)
skep_layer(jit USES runtime LIBRARIES asmjit::asmjit)
skep_layer(kernel USES engine)
skep_layer(capture USES base LIBRARIES PkgConfig::libpcap)
skep_layer(load USES verify jit kernel capture)

if(NOT SKEP_COMMAND)
  return()
endif()

skep_layer(profile USES load unwinder LIBRARIES CURL::libcurl PkgConfig::libdebuginfod ZLIB::ZLIB
                                                ${SKEP_LIBIBERTY})
target_compile_definitions(skep_profile PRIVATE SKEP_VERSION="${PROJECT_VERSION}")
set_source_files_properties(profile/unwind/embedded.cpp PROPERTIES
                            OBJECT_DEPENDS "${SKEP_UNWINDER_OBJECTS}")
file(GLOB offset_tables CONFIGURE_DEPENDS profile/languages/*/offsets.txt)
foreach(table IN LISTS offset_tables)
  cmake_path(GET table PARENT_PATH folder)
  cmake_path(GET folder FILENAME language)
  skep_embed_text(skep_profile ${table} ${language}_offsets.inc)
endforeach()
skep_layer(report USES profile)
skep_embed_text(skep_report report/flame.js flame.inc)

skep_layer(cli USES report)

add_executable(skep cli/main.cpp)
target_link_libraries(skep PRIVATE skep_cli CLI11::CLI11)
target_compile_definitions(skep PRIVATE SKEP_VERSION="${PROJECT_VERSION}")
