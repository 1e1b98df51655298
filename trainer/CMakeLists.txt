find_package(HDF5 1.10.7 REQUIRED COMPONENTS C GLOBAL)
find_package(hwy REQUIRED GLOBAL)

# The vector kernels, compiled once for each instruction set and chosen at run time. They keep
# vectors in arrays, which rules out the sets whose vectors have no fixed size.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)
add_library(posweep_cpu_kernels STATIC ${kernel_sources})
posweep_configure(posweep_cpu_kernels)
target_compile_options(posweep_cpu_kernels PRIVATE -O3 -fno-math-errno)
target_compile_definitions(posweep_cpu_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON_BF16|HWY_ALL_SVE|HWY_RVV)")
target_link_libraries(posweep_cpu_kernels PUBLIC hwy::hwy)

posweep_library(trainer EXCLUDE "^kernels/cpu/")
posweep_use_torch(posweep_trainer)
target_link_libraries(posweep_trainer
  PUBLIC posweep_encodings posweep_datasets posweep_dist
  PRIVATE $<LINK_ONLY:posweep_cpu_kernels> HDF5::HDF5)
set_source_files_properties(run.cpp PROPERTIES COMPILE_DEFINITIONS POSWEEP_VERSION="${PROJECT_VERSION}")
