add_executable(fuzz fuzz.cpp targets.cpp)
posweep_configure(fuzz)
target_link_libraries(fuzz PRIVATE posweep_datasets posweep_analysis)
add_test(NAME fuzz COMMAND fuzz)
