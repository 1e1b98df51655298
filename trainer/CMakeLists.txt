find_package(HDF5 1.10.7 REQUIRED COMPONENTS C GLOBAL)
find_package(hwy REQUIRED GLOBAL)

# The vector kernels, compiled once for each instruction set and chosen at run time. They keep
# vectors in arrays, which rules out the sets whose vectors have no fixed size.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/cpu/simd/*.cpp)
add_library(posweep_cpu_kernels STATIC ${kernel_sources})
posweep_configure(posweep_cpu_kernels)
target_compile_options(posweep_cpu_kernels PRIVATE -O3 -fno-math-errno)
target_compile_definitions(posweep_cpu_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON_BF16|HWY_ALL_SVE|HWY_RVV)")
target_link_libraries(posweep_cpu_kernels PUBLIC hwy::hwy)

cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
set(POSWEEP_TRITON ${python_folder}/../opt/triton CACHE PATH "A folder with Triton 3.6")

# All code that needs CUDA's headers.
if(POSWEEP_CUDA)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include REQUIRED)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
    HINTS ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/lib REQUIRED)
  add_library(posweep_gpu OBJECT device/cuda/gpu.cpp device/cuda/graph.cpp device/cuda/triton_kernels.cpp
    ../dist/tensors/nccl.cpp)
  target_include_directories(posweep_gpu SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${POSWEEP_CUDA_INCLUDES})

  file(GLOB triton_sources CONFIGURE_DEPENDS kernels/gpu/*.py)
  set(compiled ${CMAKE_CURRENT_BINARY_DIR}/compiled_kernels.bin)
  # Checkouts share Triton's cache, as they do ccache's.
  set(cache $ENV{HOME}/.cache)
  if(DEFINED ENV{XDG_CACHE_HOME})
    set(cache $ENV{XDG_CACHE_HOME})
  endif()
  # Their calling convention belongs to one version of Triton, which may be installed apart from
  # the one that torch wants. Without it catalogue.py fails, and says how to get it.
  add_custom_command(OUTPUT ${compiled} DEPENDS ${triton_sources} COMMENT "Compiling the GPU kernels"
    COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${POSWEEP_TRITON}
      TRITON_DISABLE_LINE_INFO=1 TRITON_CACHE_DIR=${cache}/posweep/triton
      ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/kernels/gpu/catalogue.py ${compiled})
  add_library(posweep_gpu_kernels STATIC)
  posweep_embed(posweep_gpu_kernels compiled_kernels ${compiled})
  set(gpu_libraries ${NCCL_LIBRARY} posweep_gpu_kernels)
else()
  add_library(posweep_gpu OBJECT device/cuda/absent.cpp)
endif()
posweep_configure(posweep_gpu)
target_link_libraries(posweep_gpu PRIVATE posweep_torch fmt::fmt)

posweep_library(trainer EXCLUDE "^(kernels/cpu/simd|device/cuda)/")
target_sources(posweep_trainer PRIVATE $<TARGET_OBJECTS:posweep_gpu>)
target_link_libraries(posweep_trainer PRIVATE ${gpu_libraries})
posweep_use_torch(posweep_trainer)
target_link_libraries(posweep_trainer
  PUBLIC posweep_encodings posweep_datasets posweep_collectives
  PRIVATE $<LINK_ONLY:posweep_cpu_kernels> HDF5::HDF5)
set_source_files_properties(run/execution.cpp tools/doctor/devices.cpp PROPERTIES
  COMPILE_DEFINITIONS POSWEEP_VERSION="${PROJECT_VERSION}")
