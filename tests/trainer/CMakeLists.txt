add_library(posweep_rig STATIC rig.cpp encoding_cases.cpp)
posweep_configure(posweep_rig)
posweep_use_torch(posweep_rig)
target_link_libraries(posweep_rig PUBLIC posweep_trainer)


# Programs that the Python tests run.
foreach(program IN ITEMS model_dump)
  add_executable(${program} ${program}.cpp)
  posweep_configure(${program})
  posweep_use_torch(${program})
  target_link_libraries(${program} PRIVATE posweep_rig)
endforeach()
