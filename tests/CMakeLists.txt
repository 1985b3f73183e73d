add_executable(skep-load-all corpus/load_all.cpp)
target_link_libraries(skep-load-all PRIVATE skep_load)
