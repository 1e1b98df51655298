option(POSWEEP_PIP_TORCH "Build against the torch package of the Python that is found" OFF)
option(POSWEEP_CUDA "Use GPUs, if LibTorch has CUDA" ON)

find_package(OpenMP REQUIRED COMPONENTS CXX)  # at::parallel_for is inlined into our code
add_library(posweep_torch INTERFACE)
target_link_libraries(posweep_torch INTERFACE OpenMP::OpenMP_CXX)

if(POSWEEP_PIP_TORCH)
  include(${CMAKE_CURRENT_LIST_DIR}/pip_torch.cmake)
else()
  # We compile no CUDA kernels, but a CUDA LibTorch asks the machine's GPU for its architecture
  # unless it is told one, and a login node has no GPU.
  if(NOT DEFINED ENV{TORCH_CUDA_ARCH_LIST})
    set(ENV{TORCH_CUDA_ARCH_LIST} 8.0)
  endif()
  find_package(Torch 2.10 REQUIRED)
  target_link_libraries(posweep_torch INTERFACE ${TORCH_LIBRARIES})
  if(NOT TARGET torch_cuda)
    set(POSWEEP_CUDA OFF)
  endif()
endif()

# LibTorch's headers cost several times more to compile than any file of ours, so they are
# compiled once, here. Sources still include what they use: the linter builds without this.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/torch_headers.cpp CONTENT "")
add_library(posweep_torch_headers OBJECT ${PROJECT_BINARY_DIR}/torch_headers.cpp)
posweep_configure(posweep_torch_headers)
target_link_libraries(posweep_torch_headers PRIVATE posweep_torch)
target_precompile_headers(posweep_torch_headers PRIVATE
  <ATen/core/Tensor.h> <ATen/TensorOperators.h> <filesystem>)
# Code that calls LibTorch only arranges work for it and for our kernels; -O1 builds much sooner.
target_compile_options(posweep_torch_headers PRIVATE -O1)

function(posweep_use_torch target)
  target_link_libraries(${target} PUBLIC posweep_torch)
  target_compile_options(${target} PRIVATE -O1)
  target_precompile_headers(${target} REUSE_FROM posweep_torch_headers)
endfunction()
