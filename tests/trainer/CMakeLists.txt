add_library(posweep_rig STATIC rig.cpp encoding_cases.cpp)
posweep_configure(posweep_rig)
posweep_use_torch(posweep_rig)
target_link_libraries(posweep_rig PUBLIC posweep_trainer)

# These run on the test device too.
add_library(posweep_device_cases OBJECT every_encoding.cpp kernel_cases.cpp)
posweep_configure(posweep_device_cases)
posweep_use_torch(posweep_device_cases)
target_link_libraries(posweep_device_cases PRIVATE posweep_rig posweep_testing)

posweep_test(trainer posweep_device_cases posweep_rig posweep_cpu_kernels)
posweep_use_torch(trainer_test)

# Programs that the Python tests run.
foreach(program IN ITEMS model_dump across_ranks)
  add_executable(${program} ${program}.cpp)
  posweep_configure(${program})
  posweep_use_torch(${program})
  target_link_libraries(${program} PRIVATE posweep_rig)
endforeach()
target_link_libraries(across_ranks PRIVATE posweep_testing)
