find_package(CLI11 REQUIRED GLOBAL)

posweep_library(launch EXCLUDE "^main\\.cpp$")
target_link_libraries(posweep_launch
  PUBLIC posweep_trainer posweep_datasets posweep_analysis
  PRIVATE CLI11::CLI11)
# Nothing here is hot, and this builds in half the time.
target_compile_options(posweep_launch PRIVATE -O1)
set_source_files_properties(cli/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(corpus ${CMAKE_CURRENT_BINARY_DIR}/cmake-manual.txt)
add_custom_command(OUTPUT ${corpus} DEPENDS demo_corpus.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${corpus} -P ${here}/demo_corpus.cmake)
posweep_embed(posweep_launch demo_corpus ${corpus})
posweep_embed(posweep_launch demo_sweep sweeps/demo.yaml)
posweep_embed(posweep_launch supervise_script slurm/supervise.sh)

# The tests link the same main() with a device of their own.
add_library(posweep_main OBJECT main.cpp)
posweep_configure(posweep_main)
target_link_libraries(posweep_main PUBLIC posweep_launch)
target_compile_definitions(posweep_main PRIVATE POSWEEP_VERSION="${PROJECT_VERSION}")
add_executable(posweep)
target_link_libraries(posweep PRIVATE posweep_main)
