# Its objects come first in a link, so the trainer's own trainer/device/cuda/ is never pulled in.
add_library(posweep_test_device OBJECT backend.cpp cuda_operations.cpp as_gpu.cpp graphs.cpp interpreter.cpp)
posweep_configure(posweep_test_device)
posweep_use_torch(posweep_test_device)
target_link_libraries(posweep_test_device PUBLIC posweep_trainer)
set_source_files_properties(interpreter.cpp PROPERTIES COMPILE_DEFINITIONS
  "POSWEEP_BUILD_PYTHON=\"${Python_EXECUTABLE}\";POSWEEP_INTERPRETER=\"${CMAKE_CURRENT_SOURCE_DIR}/interpreter.py\"")

add_executable(posweep_on_test_device)
target_link_libraries(posweep_on_test_device PRIVATE posweep_test_device posweep_main)

posweep_test(test_device posweep_test_device posweep_device_cases posweep_rig FILTER "-*/cpu")
posweep_use_torch(test_device_test)
