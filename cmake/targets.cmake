# Settings that every target of the project shares.
function(posweep_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  # Designated initializers that leave members at their defaults are our usual style.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    $<$<BOOL:${POSWEEP_WERROR}>:-Werror>)
endfunction()

# posweep_library(NAME [EXCLUDE regex]): the library posweep_NAME, from every .cpp file in and
# below the current folder.
function(posweep_library name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCLUDE}")
  endif()
  add_library(posweep_${name} STATIC ${sources})
  posweep_configure(posweep_${name})
endfunction()
