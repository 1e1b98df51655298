posweep_test(launch posweep_launch)
target_compile_definitions(launch_test PRIVATE POSWEEP_ROOT_FOLDER="${PROJECT_SOURCE_DIR}")
