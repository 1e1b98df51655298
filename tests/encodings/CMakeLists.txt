posweep_test(encodings posweep_rig)
posweep_use_torch(encodings_test)

# The manual's worked example. test_installation.py also builds it as a project of its own.
add_executable(own_posweep ${PROJECT_SOURCE_DIR}/examples/own_encoding/main.cpp)
posweep_configure(own_posweep)
posweep_use_torch(own_posweep)
target_link_libraries(own_posweep PRIVATE posweep_launch)
