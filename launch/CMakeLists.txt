find_package(CLI11 REQUIRED GLOBAL)

posweep_library(launch EXCLUDE "^main\\.cpp$")
target_link_libraries(posweep_launch PUBLIC posweep_trainer PRIVATE CLI11::CLI11)
foreach(library IN ITEMS posweep_datasets posweep_analysis)
  if(TARGET ${library})
    target_link_libraries(posweep_launch PUBLIC ${library})
  endif()
endforeach()
# Nothing here is hot, and this builds in half the time.
target_compile_options(posweep_launch PRIVATE -O1)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(program.cpp PROPERTIES
  COMPILE_DEFINITIONS POSWEEP_VERSION="${PROJECT_VERSION}")

add_executable(posweep main.cpp)
posweep_configure(posweep)
target_link_libraries(posweep PRIVATE posweep_launch)
install(TARGETS posweep)
set_target_properties(posweep PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
