posweep_test(launch posweep_launch)
target_compile_definitions(launch_test PRIVATE POSWEEP_ROOT_FOLDER="${PROJECT_SOURCE_DIR}")

# The leases without LibTorch, for ThreadSanitizer.
add_executable(lease_test EXCLUDE_FROM_ALL lease_test.cpp
  ${PROJECT_SOURCE_DIR}/launch/folder/lease.cpp ${PROJECT_SOURCE_DIR}/trainer/run/run_folder.cpp)
posweep_configure(lease_test)
target_link_libraries(lease_test PRIVATE posweep_testing)
