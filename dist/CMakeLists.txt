posweep_library(dist)
target_link_libraries(posweep_dist PUBLIC posweep_support PRIVATE ${CMAKE_DL_LIBS})
