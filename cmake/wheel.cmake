# What the build adds to python/posweep: the program, and the torch that it was built for.
install(TARGETS posweep DESTINATION posweep/bin)
file(CONFIGURE OUTPUT build.json CONTENT [[
{"torch": "@POSWEEP_TORCH_VERSION@", "cuda": "@POSWEEP_CUDA_VERSION@"}
]] @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/build.json DESTINATION posweep)

# The launcher says where torch is, in LD_LIBRARY_PATH, which RUNPATH yields to and RPATH does not.
target_link_options(posweep PRIVATE LINKER:--enable-new-dtags)
