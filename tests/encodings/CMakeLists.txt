posweep_test(encodings posweep_rig)
posweep_use_torch(encodings_test)

# The manual's worked example. test_installation.py also builds it as a project of its own.
add_executable(own_posweep ${PROJECT_SOURCE_DIR}/examples/own_encoding/main.cpp)
posweep_configure(own_posweep)
posweep_use_torch(own_posweep)
target_link_libraries(own_posweep PRIVATE posweep_launch)

# Encodings written against the first release, compiled with no headers but the installed ones.
set(installed ${CMAKE_CURRENT_BINARY_DIR}/installed)
foreach(header IN LISTS POSWEEP_PUBLIC_HEADERS)
  cmake_path(GET header PARENT_PATH folder)
  file(MAKE_DIRECTORY ${installed}/${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${installed}/${header} SYMBOLIC)
endforeach()
add_executable(released_posweep released_encoding.cpp)
posweep_configure(released_posweep)
posweep_use_torch(released_posweep)
set_target_properties(released_posweep PROPERTIES INCLUDE_DIRECTORIES ${installed})
target_link_libraries(released_posweep PRIVATE $<LINK_ONLY:posweep_launch>)
