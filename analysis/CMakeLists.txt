# Headers only, which some distributions ship without Boost's own CMake files.
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)

posweep_library(analysis)
target_include_directories(posweep_analysis SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_link_libraries(posweep_analysis PUBLIC posweep_support PRIVATE PkgConfig::utf8proc)
