add_library(posweep_rig STATIC rig.cpp encoding_cases.cpp)
posweep_configure(posweep_rig)
posweep_use_torch(posweep_rig)
target_link_libraries(posweep_rig PUBLIC posweep_trainer)

# It runs on the test device too.
add_library(posweep_every_encoding OBJECT every_encoding.cpp)
posweep_configure(posweep_every_encoding)
posweep_use_torch(posweep_every_encoding)
target_link_libraries(posweep_every_encoding PRIVATE posweep_rig posweep_testing)

posweep_test(trainer posweep_every_encoding posweep_rig posweep_cpu_kernels)
posweep_use_torch(trainer_test)

# Programs that the Python tests run.
foreach(program IN ITEMS model_dump across_ranks)
  add_executable(${program} ${program}.cpp)
  posweep_configure(${program})
  posweep_use_torch(${program})
  target_link_libraries(${program} PRIVATE posweep_rig)
endforeach()
target_link_libraries(across_ranks PRIVATE posweep_testing)
