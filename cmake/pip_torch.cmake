# pip's torch, without its own CMake files: those want nvcc and the whole CUDA toolkit, while the
# headers and libraries that we use all come as packages of pip's.
execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE found COMMAND ${Python_EXECUTABLE} -c [[
import importlib.util, runpy
torch = importlib.util.find_spec("torch").submodule_search_locations[0]
version = runpy.run_path(torch + "/version.py")
print(torch, version["__version__"], version["cuda"] or "", sep=";", end="")
]])
list(POP_FRONT found TORCH_INSTALL_PREFIX POSWEEP_TORCH_VERSION POSWEEP_CUDA_VERSION)
if(NOT POSWEEP_CUDA OR NOT POSWEEP_CUDA_VERSION)
  set(POSWEEP_CUDA OFF)
  set(POSWEEP_CUDA_VERSION "")
endif()

set(torch ${TORCH_INSTALL_PREFIX})
# Its own headers must precede those of another LibTorch, and its copy of fmt must not precede ours.
set(headers ${PROJECT_BINARY_DIR}/torch_include)
file(MAKE_DIRECTORY ${headers})
foreach(folder IN ITEMS ATen c10 caffe2 torch)
  file(CREATE_LINK ${torch}/include/${folder} ${headers}/${folder} SYMBOLIC)
endforeach()
include_directories(BEFORE SYSTEM ${headers} ${headers}/torch/csrc/api/include)
target_link_libraries(posweep_torch INTERFACE ${torch}/lib/libtorch_cpu.so ${torch}/lib/libc10.so)

if(POSWEEP_CUDA)
  string(REGEX MATCH "^[0-9]+" major ${POSWEEP_CUDA_VERSION})
  # CUDA 13's packages share one folder, and CUDA 12's have one each.
  set(packages cu${major})
  if(major LESS 13)
    set(packages cuda_runtime cuda_nvcc cuda_cccl cublas cusparse cusolver)
  endif()
  cmake_path(SET nvidia NORMALIZE ${torch}/../nvidia)
  list(TRANSFORM packages PREPEND ${nvidia}/)
  list(GET packages 0 cuda)
  list(TRANSFORM packages APPEND /include OUTPUT_VARIABLE POSWEEP_CUDA_INCLUDES)
  find_file(CUDA_HOST_CONFIG crt/host_config.h PATHS ${POSWEEP_CUDA_INCLUDES} NO_DEFAULT_PATH NO_CACHE)
  if(NOT CUDA_HOST_CONFIG)
    message(FATAL_ERROR "${nvidia} lacks CUDA's headers. Install cuda-toolkit[crt,cccl], or for "
      "CUDA 12 cuda-toolkit[nvcc,cccl], in torch's version of CUDA; or set POSWEEP_CUDA=OFF")
  endif()
  # torch_cuda registers its operations when it is loaded, whether or not we name a symbol of it.
  target_link_libraries(posweep_torch INTERFACE
    -Wl,--push-state,--no-as-needed ${torch}/lib/libtorch_cuda.so -Wl,--pop-state
    ${torch}/lib/libc10_cuda.so ${cuda}/lib/libcudart.so.${major})
endif()
