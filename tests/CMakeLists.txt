find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# posweep_test(NAME libraries... [FILTER pattern]): the program NAME_test, from every *_test.cpp in
# and below the current folder.
function(posweep_test name)
  cmake_parse_arguments(ARG "" "FILTER" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${name}_test ${sources})
  posweep_configure(${name}_test)
  target_compile_options(${name}_test PRIVATE -O0)  # builds sooner; the code under test is optimised
  target_link_libraries(${name}_test PRIVATE ${ARG_UNPARSED_ARGUMENTS} posweep_testing)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    TEST_FILTER ${ARG_FILTER} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

add_library(posweep_testing STATIC testing.cpp)
posweep_configure(posweep_testing)
target_compile_definitions(posweep_testing PRIVATE POSWEEP_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(posweep_testing PUBLIC posweep_support GTest::gtest_main rapidcheck)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
