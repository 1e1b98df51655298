if(NOT POSWEEP_CUDA OR NOT POSWEEP_PIP_TORCH)
  return()
endif()

add_custom_command(OUTPUT stubs.c DEPENDS stubs.py
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/stubs.py ${CMAKE_NM} ${TORCH_INSTALL_PREFIX} stubs.c)
add_library(null_card SHARED card.cpp runtime.cpp libraries.cpp stubs.c)
posweep_configure(null_card)
target_include_directories(null_card SYSTEM PRIVATE
  ${POSWEEP_CUDA_INCLUDES} ${TORCH_INSTALL_PREFIX}/../nvidia/cudnn/include)
# Preloaded, it also answers to the driver's name. It brings no C++ library into a program.
set_target_properties(null_card PROPERTIES
  NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_options(null_card PRIVATE
  LINKER:-soname,libcuda.so.1 -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
target_link_libraries(null_card PRIVATE ${CMAKE_DL_LIBS})
