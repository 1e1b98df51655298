posweep_library(dist EXCLUDE "^tensors/")
target_link_libraries(posweep_dist PUBLIC posweep_support PRIVATE ${CMAKE_DL_LIBS})

# The part that needs LibTorch. tensors/nccl.cpp needs CUDA too, and belongs to posweep_gpu.
add_library(posweep_collectives STATIC tensors/collectives.cpp)
posweep_configure(posweep_collectives)
posweep_use_torch(posweep_collectives)
target_link_libraries(posweep_collectives PUBLIC posweep_dist)
