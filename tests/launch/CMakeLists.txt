posweep_test(launch posweep_launch)
target_compile_definitions(launch_test PRIVATE POSWEEP_ROOT_FOLDER="${PROJECT_SOURCE_DIR}")

# The leases without LibTorch, for ThreadSanitizer.
add_executable(lease_test EXCLUDE_FROM_ALL lease_test.cpp
  ${PROJECT_SOURCE_DIR}/launch/folder/lease.cpp ${PROJECT_SOURCE_DIR}/trainer/run/run_folder.cpp)
posweep_configure(lease_test)
target_link_libraries(lease_test PRIVATE posweep_testing)

# The Python tests preload this, to hold a program while they disturb it.
add_library(hold MODULE hold.cpp)
posweep_configure(hold)
set_target_properties(hold PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_options(hold PRIVATE LINKER:--as-needed)
target_link_libraries(hold PRIVATE ${CMAKE_DL_LIBS})
