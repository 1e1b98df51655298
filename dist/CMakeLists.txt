set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX GLOBAL)

posweep_library(dist)
target_link_libraries(posweep_dist PUBLIC posweep_support PRIVATE MPI::MPI_CXX)
